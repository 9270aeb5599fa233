//! A slot in host memory. The CPU samples from it, and a GPU's slots start as copies of it.

use sampler_kernels::outcome::Outcome;
use sampler_kernels::plan::{self, Job};
use sampler_kernels::slot::{Feature, Header, Layout, Room, Slot, SlotMut, State};

use super::sequence::fit_mask;
use crate::error::{check_capacity, check_tokens};
use crate::{Error, Result, SamplingParams, Sequence, limits};

#[derive(Clone, Debug)]
pub(crate) struct HostSlot {
    pub params: SamplingParams,
    pub vocab: usize,
    pub header: Header,
    pub layout: Layout,
    pub words: Vec<u32>,
}

impl HostSlot {
    /// Builds a checked sequence, with only the tables that its parameters need.
    pub fn new(sequence: &Sequence, vocab: usize, history: usize) -> Self {
        Self::with_layout(
            sequence,
            vocab,
            least_layout(&sequence.params, vocab, history),
        )
    }

    /// Builds a checked sequence in a layout that has room for it.
    pub fn with_layout(sequence: &Sequence, vocab: usize, layout: Layout) -> Self {
        let params = &sequence.params;
        let state = State {
            sequence: sequence.index,
            step: sequence.step(),
            len: sequence.len() as u32,
            prompt_len: sequence.prompt.len() as u32,
            ..State::default()
        };
        let mut slot = Self {
            params: params.clone(),
            vocab,
            header: Header {
                settings: params.settings(vocab),
                state,
            },
            layout,
            words: vec![0; layout.words as usize],
        };
        slot.write(
            layout.history,
            sequence.prompt.iter().chain(&sequence.output).copied(),
        );
        slot.write(
            layout.decays + state.prompt_len,
            sequence.mu_shifts.iter().map(|shift| shift.to_bits()),
        );
        slot.write(layout.sequences, params.rules().sequences.iter().copied());
        slot.write(
            layout.dense_bias,
            params
                .fields()
                .embedding_bias
                .iter()
                .flatten()
                .map(|bias| bias.to_bits()),
        );
        slot.write_mask(sequence.mask());
        if let Some(ids) = &params.fields().allowed_token_ids {
            slot.allow_only(ids);
        }
        if slot.header.settings.has(Feature::Dry) {
            slot.write_dry(params);
        }
        for rule in &params.rules().entries {
            slot.view_mut()
                .update_entry(rule.token, |entry| *entry = *rule);
        }
        slot.view_mut().replay();
        slot
    }

    fn write(&mut self, start: u32, values: impl Iterator<Item = u32>) {
        (self.words.iter_mut().skip(start as usize))
            .zip(values)
            .for_each(|(word, value)| *word = value);
    }

    fn allow_only(&mut self, ids: &[u32]) {
        let (layout, words) = (&self.layout, &mut self.words);
        let (repeats, never_allowed) = (layout.repeats as usize, layout.never_allowed() as usize);
        let end = layout.touched as usize;
        // Every group is marked too, as those bits lie between the two tables.
        words[repeats..end].fill(u32::MAX);
        for &id in ids {
            words[never_allowed + id as usize / 32] &= !(1 << (id % 32));
        }
        words.copy_within(never_allowed..end, repeats);
    }

    fn write_dry(&mut self, params: &SamplingParams) {
        let (layout, tables) = (self.layout.dry(), &params.rules().dry);
        self.write(layout.rules, tables.rules.iter().copied());
        self.write(layout.breaker_tree, tables.breaker_tree.iter().copied());
        for run in &params.fields().dry_breaker_ids {
            if let [id] = run[..] {
                self.words[(layout.breakers + id / 32) as usize] |= 1 << (id % 32);
            }
        }
    }

    fn write_mask(&mut self, mask: Option<&[u32]>) {
        self.header.state.has_mask = mask.is_some().into();
        if let Some(mask) = mask {
            let padded = mask.iter().copied().chain(std::iter::repeat(0));
            self.write(self.layout.mask, padded.take(self.vocab.div_ceil(32)));
        }
    }

    pub fn view(&self) -> Slot<'_> {
        Slot::new(&self.header, &self.layout, &self.words)
    }

    fn view_mut(&mut self) -> SlotMut<'_> {
        SlotMut::new(&mut self.header, &self.layout, &mut self.words)
    }

    pub fn history(&self) -> &[u32] {
        &self.words[self.layout.history as usize..][..self.header.state.len as usize]
    }

    pub fn to_sequence(&self) -> Sequence {
        let mask = &self.words[self.layout.mask as usize..][..self.vocab.div_ceil(32)];
        let shifts = &self.words[self.layout.decays as usize..];
        to_sequence(
            &self.params,
            &self.header.state,
            self.history(),
            mask,
            shifts,
        )
    }

    pub fn push(&mut self, token: u32) -> Result<()> {
        check_tokens("token", [&token], self.vocab)?;
        check_capacity(
            "history",
            self.history().len() + 1,
            self.layout.max_len as usize,
        )?;
        self.view_mut().push(token);
        Ok(())
    }

    /// Gives the last token the shift of `mu` that its draw found.
    pub fn set_mu_shift(&mut self, shift: f32) {
        self.view_mut().set_mu_shift(shift);
    }

    pub fn roll_back(&mut self, count: usize) -> Result<()> {
        check_roll_back(count, self.header.output_len() as usize)?;
        self.view_mut().roll_back(count as u32);
        Ok(())
    }

    pub fn commit(&mut self, job: &Job, outcome: &Outcome) {
        plan::commit(&mut self.view_mut(), job, outcome);
    }

    pub fn set_mask(&mut self, mask: Option<&[u32]>) -> Result<()> {
        self.write_mask(mask.map(|mask| fit_mask(mask, self.vocab)).transpose()?);
        Ok(())
    }

    /// Takes parameters that have been checked against the vocabulary.
    pub fn set_params(&mut self, params: &SamplingParams) {
        if self.params.has_tables_of(params) {
            self.header.settings = params.settings(self.vocab);
            self.params = params.clone();
        } else {
            let mut sequence = Sequence {
                params: params.clone(),
                ..self.to_sequence()
            };
            sequence.fit_mu_shifts();
            *self = Self::new(&sequence, self.vocab, self.layout.max_len as usize);
        }
    }
}

fn least_layout(params: &SamplingParams, vocab: usize, history: usize) -> Layout {
    let (settings, rules) = (params.settings(vocab), params.rules());
    Layout::new(Room {
        vocab: vocab as u32,
        history: history as u32,
        // For each id a layout has an entry, two words of sequences and three of breakers. Repeated
        // ids need none of those.
        rule_ids: (rules.entries.len())
            .max(rules.sequences.len().div_ceil(2))
            .max(rules.dry.breaker_tree.len().div_ceil(3)) as u32,
        tracks_tokens: settings.tracks_tokens(),
        tracks_ngrams: settings.ngram_size != 0,
        has_decay: settings.has(Feature::TopPDecay) || settings.has(Feature::Mirostat),
        has_dense_bias: settings.has(Feature::DenseBias),
        has_allowed_ids: settings.has(Feature::AllowedIds),
        has_dry: settings.has(Feature::Dry),
    })
}

impl SamplingParams {
    /// The bytes that a slot of a [`CpuSampler`](crate::CpuSampler) takes for a sequence with these
    /// parameters and room for `history` tokens. Sizes past the [`limits`] count as the limits.
    pub fn slot_bytes(&self, vocab: usize, history: usize) -> usize {
        let (vocab, history) = (
            vocab.min(limits::MAX_VOCAB),
            history.min(limits::MAX_HISTORY),
        );
        least_layout(self, vocab, history).words as usize * size_of::<u32>()
    }
}

/// The sequence that a slot holds, from copies of its counters, history and mask. Under Mirostat,
/// `mu_shifts` has the bits of one for each position.
pub(crate) fn to_sequence(
    params: &SamplingParams,
    state: &State,
    history: &[u32],
    mask: &[u32],
    mu_shifts: &[u32],
) -> Sequence {
    let (prompt, output) = history.split_at(state.prompt_len as usize);
    let mu_shifts = match params.has_mirostat() {
        true => &mu_shifts[prompt.len()..history.len()],
        false => &[],
    };
    let mut sequence = Sequence {
        params: params.clone(),
        prompt: prompt.to_vec(),
        output: output.to_vec(),
        index: state.sequence,
        step: (state.step as usize != output.len()).then_some(state.step),
        mask: (state.has_mask != 0).then(|| mask.to_vec()),
        mu_shifts: mu_shifts.iter().map(|&bits| f32::from_bits(bits)).collect(),
    };
    sequence.fit_mu_shifts();
    sequence
}

pub(crate) fn check_roll_back(count: usize, available: usize) -> Result<()> {
    if count <= available {
        return Ok(());
    }
    Err(Error::invalid(
        "count",
        format_args!("is {count}, but only {available} tokens can be rolled back"),
    ))
}
