//! What a sequence does to a logit before tokens are ranked.
//!
//! The order is: dense bias, sparse bias, the caller's processors, repetition, frequency, presence,
//! DRY, then bans and the masks. Each operation rounds to f32. Overflow is clamped; -inf stays.

use crate::GROUP;
use crate::outcome::Kept;
use crate::slot::{Entry, Feature, Rule, Slot};

/// The logit of a token that cannot be drawn.
pub const BANNED: f32 = f32::NEG_INFINITY;

/// Whether a model or a processor may give this value: anything but NaN and +inf.
#[inline(always)]
pub fn is_valid(logit: f32) -> bool {
    logit < f32::INFINITY
}

#[inline(always)]
fn finite(logit: f32) -> f32 {
    logit.clamp(f32::MIN, f32::MAX)
}

/// Adds a bias, which may itself be a ban.
#[inline(always)]
pub fn add_bias(logit: f32, bias: f32) -> f32 {
    if (logit == BANNED) | (bias == BANNED) {
        BANNED
    } else {
        finite(logit + bias)
    }
}

/// What is done to a token that the history holds.
#[derive(Clone, Copy)]
struct Penalties {
    repetition: f32,
    frequency: f32,
    presence: f32,
}

impl Penalties {
    /// Penalises by an entry's counts. It has no branch, so that loops vectorise.
    #[inline(always)]
    fn apply(self, logit: f32, seen: u32, counted: u32) -> f32 {
        use core::hint::select_unpredictable as select;
        let scaled = finite(select(
            logit > 0.0,
            logit / self.repetition,
            logit * self.repetition,
        ));
        let scaled = select(seen != 0, scaled, logit);
        let lowered =
            finite(finite(scaled - counted as i32 as f32 * self.frequency) - self.presence);
        select(
            logit == BANNED,
            BANNED,
            select(counted != 0, lowered, scaled),
        )
    }
}

/// The points at which a row leaves the sampler as f32, for the caller to see or change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum EditPoint {
    /// Biased, and ready for the processors.
    BeforeProcessors,
    /// As the processors left it, but with the earlier bans and faults put back.
    AfterProcessors,
    /// With every edit.
    Edited,
}

/// A slot's edits, as they apply to one row.
#[derive(Clone, Copy)]
pub struct Edits<'a> {
    /// The sequence.
    pub slot: Slot<'a>,
    /// The row has been through the processors, so it has its bias already.
    pub is_processed: bool,
    /// `min_tokens` is banning the end and stop ids.
    pub holds_end: bool,
}

impl<'a> Edits<'a> {
    /// The edits of the slot's next step.
    #[inline(always)]
    pub fn new(slot: Slot<'a>, is_processed: bool) -> Self {
        Self {
            slot,
            is_processed,
            holds_end: slot.header.is_short_of_min_tokens(),
        }
    }

    /// The edits under which a model's row was found to keep `kept`.
    #[inline(always)]
    pub fn described(slot: Slot<'a>, kept: &Kept) -> Self {
        Self {
            holds_end: kept.holds_end != 0,
            ..Self::new(slot, false)
        }
    }

    /// Whether a dense bias has to be added.
    #[inline(always)]
    pub fn has_dense_bias(&self) -> bool {
        !self.is_processed && self.slot.header.settings.has(Feature::DenseBias)
    }

    /// Whether the caller has set a mask, which may ban tokens in any group.
    #[inline(always)]
    pub fn has_callers_mask(&self) -> bool {
        self.slot.header.state.has_mask != 0
    }

    /// Whether the slot keeps a second mask, for the n-gram ban and the list of allowed tokens.
    #[inline(always)]
    pub fn has_own_mask(&self) -> bool {
        let settings = &self.slot.header.settings;
        settings.has(Feature::NgramBan) | settings.has(Feature::AllowedIds)
    }

    /// Whether the masks are likely to ban tokens in most groups. The n-gram ban alone does not.
    #[inline(always)]
    pub fn has_dense_mask(&self) -> bool {
        self.has_callers_mask() | self.slot.header.settings.has(Feature::AllowedIds)
    }

    /// Whether either mask applies.
    #[inline(always)]
    pub fn has_mask(&self) -> bool {
        self.has_callers_mask() | self.has_own_mask()
    }

    /// Whether the slot has any [`Entry`].
    #[inline(always)]
    pub fn has_entries(&self) -> bool {
        self.slot.header.state.entries != 0
    }

    /// Whether any logit may change.
    #[inline(always)]
    pub fn has_any(&self) -> bool {
        self.has_dense_bias() | self.has_mask() | self.has_entries()
    }

    /// A bit for each member of a group that both masks allow.
    #[inline(always)]
    pub fn allowed_in(&self, group: u32) -> u64 {
        let mut allowed = u64::MAX;
        if self.has_callers_mask() {
            allowed = self.slot.mask_of_group(group);
        }
        if self.has_own_mask() {
            allowed &= !self.slot.repeats_of_group(group);
        }
        allowed
    }

    /// A bit for each of 32 groups, from `32 * index` on, whose members may not all be
    /// [allowed](Self::allowed_in).
    #[inline(always)]
    pub fn masked_groups(&self, index: u32) -> u32 {
        if self.has_callers_mask() {
            u32::MAX
        } else if self.has_own_mask() {
            self.slot.repeat_groups_word(index)
        } else {
            0
        }
    }

    /// A bit for each member of a group that has an entry.
    #[inline(always)]
    pub fn entries_in(&self, group: u32) -> u64 {
        if self.has_entries() {
            self.slot.touched_of_group(group)
        } else {
            0
        }
    }

    /// A bit for each member of a group that is allowed and has no entry.
    #[inline(always)]
    pub fn ordinary_in(&self, group: u32) -> u64 {
        self.allowed_in(group) & !self.entries_in(group)
    }

    /// A bit for each of 32 groups, from `32 * index` on, whose members may not all be
    /// [ordinary](Self::ordinary_in).
    #[inline(always)]
    pub fn unusual_groups(&self, index: u32) -> u32 {
        let mut groups = self.masked_groups(index);
        if self.has_entries() & !self.has_callers_mask() {
            groups |= self.slot.touched_groups_word(index);
        }
        groups
    }

    /// The first edit: the dense bias.
    #[inline(always)]
    pub fn apply_dense_bias(&self, logit: f32, id: u32) -> f32 {
        if self.has_dense_bias() {
            add_bias(logit, self.slot.dense_bias(id))
        } else {
            logit
        }
    }

    /// The edits that an entry holds, which are all between the dense bias and the masks.
    ///
    /// For an entry without rules this has no branch, so that a loop over such entries vectorises.
    #[inline(always)]
    pub fn apply_entry(&self, logit: f32, entry: &Entry) -> f32 {
        let mut logit = logit;
        if entry.rules != 0 {
            if self.slot.bans(entry, self.holds_end) {
                return BANNED;
            }
            if !self.is_processed {
                logit = add_bias(logit, entry.bias);
            }
        }
        logit = self.penalties().apply(logit, entry.seen, entry.counted);
        if entry.has(Rule::ContinuesRun) {
            logit = add_bias(logit, self.slot.dry_bias(entry.dry_exponent));
        }
        logit
    }

    /// The last edit: the masks.
    #[inline(always)]
    pub fn apply_masks(&self, logit: f32, id: u32) -> f32 {
        if self.allowed_in(id / GROUP) >> (id % GROUP) & 1 != 0 {
            logit
        } else {
            BANNED
        }
    }

    /// The three penalties.
    #[inline(always)]
    fn penalties(&self) -> Penalties {
        let settings = &self.slot.header.settings;
        Penalties {
            repetition: settings.repetition_penalty,
            frequency: settings.frequency_penalty,
            presence: settings.presence_penalty,
        }
    }

    /// Every edit of one token.
    #[inline(always)]
    pub fn apply(&self, logit: f32, id: u32) -> f32 {
        self.apply_with(logit, id, self.entry_of(id))
    }

    #[inline(always)]
    fn entry_of(&self, id: u32) -> Option<Entry> {
        if self.has_entries() && self.slot.has_entry(id) {
            Some(self.slot.entry_of(id))
        } else {
            None
        }
    }

    /// The same, for a caller who can supply the token's entry.
    #[inline(always)]
    pub fn apply_with(&self, logit: f32, id: u32, entry: Option<Entry>) -> f32 {
        let mut logit = self.apply_dense_bias(logit, id);
        if let Some(entry) = entry {
            logit = self.apply_entry(logit, &entry);
        }
        self.apply_masks(logit, id)
    }

    /// A token's value at `point`, from the model's logit. NaN stands for an invalid one.
    #[inline(always)]
    pub fn value_at(
        &self,
        point: EditPoint,
        logit: f32,
        id: u32,
        processed: impl FnOnce() -> f32,
    ) -> f32 {
        if !is_valid(logit) {
            return f32::NAN;
        }
        if point == EditPoint::Edited {
            return self.apply(logit, id);
        }
        let mut biased = self.apply_dense_bias(logit, id);
        if let Some(entry) = self.entry_of(id) {
            biased = add_bias(biased, entry.bias);
        }
        if point == EditPoint::BeforeProcessors {
            return biased;
        }
        let processed = processed();
        if biased == BANNED && is_valid(processed) {
            BANNED
        } else {
            processed
        }
    }
}
