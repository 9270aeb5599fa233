//! Slots on the device, and what the host remembers of them.

mod growth;

use std::borrow::Cow;
use std::mem::offset_of;
use std::sync::Arc;

use sampler_kernels::NONE;
use sampler_kernels::launch::{Address, Change, Update};
use sampler_kernels::slot::{Column, Feature, Header, Settings, State};

use super::arrays::Arrays;
use super::queue::Open;
use crate::error::{check_capacity, check_tokens};
use crate::state::{HostSlot, Registry, check_roll_back, fit_mask, to_sequence};
use crate::{Draws, Pair, Result, RowError, SamplingParams, Sequence, SlotId};

/// What the host knows of a slot, to check calls without asking the device.
#[derive(Clone, Debug)]
pub(super) struct Mirror {
    params: SamplingParams,
    prompt_len: usize,
    /// The history's length, and the epoch in which that was true.
    len: (usize, u64),
}

#[derive(Debug)]
pub(super) struct DeviceSlots {
    arrays: Arc<Arrays>,
    pub registry: Registry<Mirror>,
    /// Counts the steps whose results the host has not seen. Each makes all lengths unknown, and
    /// the device then has to check pushes and roll-backs itself. `None` once the caller has
    /// captured a step, which it can replay unseen.
    epoch: Option<u64>,
    /// Whether any sequence has asked for the most likely tokens.
    pub reports_top: bool,
}

impl DeviceSlots {
    pub fn new(arrays: Arc<Arrays>, queue: &mut Open) -> Result<Self> {
        let slots = Self {
            registry: Registry::new(arrays.capacity.slots),
            arrays,
            epoch: Some(0),
            reports_top: false,
        };
        let id = slots.arrays.slots().count;
        let plain = Header {
            settings: Settings::PLAIN,
            state: State {
                id,
                ..State::default()
            },
        };
        // SAFETY: there is a header after the last slot's.
        unsafe { queue.upload(slots.header(SlotId(id)), &[plain])? };
        Ok(slots)
    }

    fn header(&self, slot: SlotId) -> Address<Header> {
        self.arrays.slots().headers.offset(slot.index())
    }

    /// A field of the slot's [`State`], by its byte offset.
    fn state(&self, slot: SlotId, field: usize) -> Address<u32> {
        self.header(slot)
            .cast::<u8>()
            .offset(offset_of!(Header, state) + field)
            .cast()
    }

    fn words(&self, slot: SlotId, start: u32) -> Address<u32> {
        self.arrays
            .slots()
            .words
            .offset(slot.index() * self.arrays.layout.words as usize + start as usize)
    }

    fn known_len(&self, mirror: &Mirror) -> Option<usize> {
        (Some(mirror.len.1) == self.epoch).then_some(mirror.len.0)
    }

    pub fn forget_lengths(&mut self, is_captured: bool) {
        self.epoch = self.epoch.filter(|_| !is_captured).map(|epoch| epoch + 1);
    }

    /// Notes that a slot is known to have recorded `tokens`, or to have lost them.
    pub fn note_growth(&mut self, slot: SlotId, tokens: isize) {
        if let Ok(mirror) = self.registry.get_mut(slot) {
            mirror.len.0 = mirror.len.0.wrapping_add_signed(tokens);
        }
    }

    /// Notes the token of each pair that has drawn one.
    pub fn note_draws(&mut self, pairs: &[Pair], draws: &Draws) {
        for (pair, draw) in pairs.iter().zip(draws) {
            if let (Some(slot), Ok(_)) = (pair.slot(), draw) {
                self.note_growth(slot, 1);
            }
        }
    }

    /// On a shard, tells the device which parameters a slot has.
    fn upload_digest(&self, queue: &mut Open, slot: SlotId, params: &SamplingParams) -> Result<()> {
        let Some(shard) = &self.arrays.shard else {
            return Ok(());
        };
        // SAFETY: there is a digest for each slot.
        unsafe {
            queue.upload(
                shard.digests.start().offset(slot.index()),
                &[params.digest()],
            )
        }
    }

    /// Uploads the tables that an image's parameters use. Whatever the others hold is never read.
    fn upload_tables(&mut self, queue: &mut Open, slot: SlotId, image: &HostSlot) -> Result<()> {
        let (layout, Header { settings, state }) = (&image.layout, &image.header);
        let (has_ngrams, has_dry) = (settings.ngram_size != 0, settings.has(Feature::Dry));
        let has_allowed_ids = settings.has(Feature::AllowedIds);
        let has_entries = settings.tracks_tokens()
            || has_dry
            || state.entries != 0
            || settings.filters.named_tokens != 0;
        let dry = layout.dry();
        let tables = [
            (
                settings.has(Feature::TopPDecay) || settings.has(Feature::Mirostat),
                layout.decays..layout.decays + state.len,
            ),
            (
                settings.has(Feature::DenseBias),
                layout.dense_bias..layout.ngrams,
            ),
            (has_dry, dry.rules..dry.end_of_positions(state.len)),
            (has_dry, dry.breaker_tree..layout.history),
            (has_ngrams, layout.ngrams..layout.never_allowed()),
            (has_allowed_ids, layout.repeats..layout.touched),
            (
                has_ngrams,
                layout.follower_lists..layout.followers + state.follower_words,
            ),
            (has_entries, layout.touched..layout.entries),
        ];
        let entries = Column::ALL
            .map(|column| layout.column(column))
            .map(|start| (true, start..start + state.entries));
        for (_, table) in tables.into_iter().chain(entries).filter(|table| table.0) {
            // SAFETY: the image has the layout of the slot's block.
            unsafe {
                queue.upload(
                    self.words(slot, table.start),
                    &image.words[table.start as usize..table.end as usize],
                )?
            };
        }
        self.reports_top |= image.params.top_logprobs() != 0;
        Ok(())
    }

    pub fn insert(&mut self, queue: &mut Open, sequence: &Sequence) -> Result<SlotId> {
        let mirror = self.write(queue, self.registry.vacancy()?, sequence)?;
        self.registry.insert(mirror)
    }

    /// Uploads a sequence to a place within the capacity that holds none.
    fn write(&mut self, queue: &mut Open, slot: SlotId, sequence: &Sequence) -> Result<Mirror> {
        let (capacity, layout) = (self.arrays.capacity, self.arrays.layout);
        capacity.admit(sequence)?;
        let mut image = HostSlot::with_layout(sequence, capacity.vocab, layout);
        image.header.state.id = slot.to_raw();
        self.upload_tables(queue, slot, &image)?;
        self.upload_digest(queue, slot, &image.params)?;
        let mask = whole_mask(sequence.mask(), capacity.vocab)?;
        // SAFETY: all of these fit the layout. The header goes last, since it puts the slot in use.
        unsafe {
            queue.upload(self.words(slot, layout.history), image.history())?;
            queue.upload(self.words(slot, layout.mask), &mask)?;
            queue.upload(self.header(slot), &[image.header])?;
        }
        let len = (sequence.len(), self.epoch.unwrap_or(0));
        Ok(Mirror {
            params: image.params,
            prompt_len: sequence.prompt.len(),
            len,
        })
    }

    pub fn remove(&mut self, queue: &mut Open, slot: SlotId) -> Result<()> {
        self.registry.get(slot)?;
        // SAFETY: the slot exists.
        unsafe { queue.upload(self.state(slot, offset_of!(State, id)), &[NONE])? };
        self.registry.remove(slot)
    }

    pub fn fork(&mut self, queue: &mut Open, slot: SlotId, index: u32) -> Result<SlotId> {
        let (mirror, copy) = (self.registry.get(slot)?.clone(), self.registry.vacancy()?);
        self.upload_digest(queue, copy, &mirror.params)?;
        // SAFETY: the two slots exist and differ. Until its id is written, no pair can name the copy.
        unsafe {
            queue.copy(
                self.words(copy, 0),
                self.words(slot, 0),
                self.arrays.layout.words as usize,
            )?;
            queue.copy(self.header(copy), self.header(slot), 1)?;
            queue.upload(self.state(copy, offset_of!(State, sequence)), &[index])?;
            queue.upload(self.state(copy, offset_of!(State, id)), &[copy.to_raw()])?;
        }
        self.registry.insert(mirror)
    }

    /// # Safety
    ///
    /// The slot must be in use, and the value checked.
    unsafe fn update(&self, queue: &Open, slot: SlotId, change: Change, value: u32) -> Result<()> {
        let update = Update {
            slots: self.arrays.slots(),
            slot: slot.to_raw(),
            change,
            value,
        };
        // SAFETY: the caller's promise.
        unsafe { self.arrays.update.launch(queue.stream(), [1, 1], update) }
    }

    pub fn push(&mut self, queue: &Open, slot: SlotId, token: u32) -> Result<()> {
        let (mirror, capacity) = (self.registry.get(slot)?, &self.arrays.capacity);
        check_tokens("token", [&token], capacity.vocab)?;
        check_capacity(
            "history",
            self.known_len(mirror).unwrap_or(mirror.prompt_len) + 1,
            capacity.history,
        )?;
        // SAFETY: both were checked above.
        unsafe { self.update(queue, slot, Change::Push, token)? };
        self.note_growth(slot, 1);
        Ok(())
    }

    pub fn roll_back(&mut self, queue: &Open, slot: SlotId, count: usize) -> Result<()> {
        let mirror = self.registry.get(slot)?;
        check_roll_back(
            count,
            self.known_len(mirror)
                .unwrap_or(self.arrays.capacity.history)
                - mirror.prompt_len,
        )?;
        // SAFETY: the slot was checked above, and the device checks the count.
        unsafe { self.update(queue, slot, Change::RollBack, count as u32)? };
        self.note_growth(slot, -count.cast_signed());
        Ok(())
    }

    pub fn set_params(
        &mut self,
        queue: &mut Open,
        slot: SlotId,
        params: &SamplingParams,
    ) -> Result<()> {
        let old = &self.registry.get(slot)?.params;
        let (keeps_tables, starts_mirostat) = (
            old.has_tables_of(params),
            params.has_mirostat() && !old.has_mirostat(),
        );
        self.arrays.capacity.admit_params(params)?;
        let (vocab, settings) = (self.arrays.capacity.vocab, self.header(slot).cast());
        // SAFETY: a header starts with its settings. New tables hold just the rules' entries.
        unsafe {
            if keeps_tables {
                queue.upload(settings, &[params.settings(vocab)])?;
            } else {
                let image = HostSlot::with_layout(
                    &Sequence::new(params.clone()),
                    vocab,
                    self.arrays.layout,
                );
                queue.all_or_poison(|queue| {
                    self.upload_tables(queue, slot, &image)?;
                    if starts_mirostat {
                        // The history's length may be unknown, so all of the empty table goes.
                        let (start, len) = (image.layout.decays, image.layout.max_len as usize);
                        queue.upload(
                            self.words(slot, start),
                            &image.words[start as usize..][..len],
                        )?;
                    }
                    queue.upload(settings, &[image.header.settings])?;
                    self.update(queue, slot, Change::Replay, image.header.state.entries)
                })?;
            }
        }
        queue.all_or_poison(|queue| self.upload_digest(queue, slot, params))?;
        self.reports_top |= params.top_logprobs() != 0;
        self.registry.get_mut(slot)?.params = params.clone();
        Ok(())
    }

    pub fn set_mask(&mut self, queue: &mut Open, slot: SlotId, mask: Option<&[u32]>) -> Result<()> {
        self.registry.get(slot)?;
        let words = whole_mask(mask, self.arrays.capacity.vocab)?;
        // SAFETY: the slot exists, and the words fit its mask.
        unsafe {
            queue.upload(self.words(slot, self.arrays.layout.mask), &words)?;
            queue.all_or_poison(|queue| {
                queue.upload(
                    self.state(slot, offset_of!(State, has_mask)),
                    &[mask.is_some().into()],
                )
            })
        }
    }

    pub fn save(&mut self, queue: &mut Open, slot: SlotId) -> Result<Sequence> {
        let (sequence, has_refused) = self.read(queue, slot)?;
        if has_refused {
            self.set_refused(queue, slot, false)?;
            return Err(RowError::RefusedUpdate.into());
        }
        Ok(sequence)
    }

    fn set_refused(&self, queue: &mut Open, slot: SlotId, has_refused: bool) -> Result<()> {
        self.registry.get(slot)?;
        let flag = self.state(slot, offset_of!(State, has_refused));
        // SAFETY: the slot exists.
        unsafe { queue.upload(flag, &[has_refused.into()]) }
    }

    /// The slot's sequence, and whether it has yet to report an update that it refused.
    fn read(&mut self, queue: &mut Open, slot: SlotId) -> Result<(Sequence, bool)> {
        let has_mirostat = self.registry.get(slot)?.params.has_mirostat();
        let (layout, mut state) = (&self.arrays.layout, [State::default()]);
        // SAFETY: the slot exists, and a state is plain integers.
        unsafe { queue.download(&mut state, self.state(slot, 0).cast())? };
        let (mut history, mut mask) = (
            vec![0; state[0].len as usize],
            vec![0; self.arrays.capacity.vocab.div_ceil(32)],
        );
        let mut shifts = vec![0; if has_mirostat { history.len() } else { 0 }];
        // SAFETY: all three lie within the slot's block.
        unsafe {
            queue.download(&mut shifts, self.words(slot, layout.decays))?;
            queue.download(&mut history, self.words(slot, layout.history))?;
            queue.download(&mut mask, self.words(slot, layout.mask))?;
        }
        let mirror = self.registry.get_mut(slot)?;
        mirror.len = (history.len(), self.epoch.unwrap_or(0));
        let sequence = to_sequence(&mirror.params, &state[0], &history, &mask, &shifts);
        Ok((sequence, state[0].has_refused != 0))
    }
}

/// A word for every 32 tokens of the vocabulary, or none without a mask.
fn whole_mask(mask: Option<&[u32]>, vocab: usize) -> Result<Cow<'_, [u32]>> {
    let Some(mask) = mask else {
        return Ok(Cow::default());
    };
    let mut words = Cow::from(fit_mask(mask, vocab)?);
    if words.len() < vocab.div_ceil(32) {
        words.to_mut().resize(vocab.div_ceil(32), 0);
    }
    Ok(words)
}
