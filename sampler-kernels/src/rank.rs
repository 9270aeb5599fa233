//! The ranking of tokens: by logit, descending, with ties to the lower id.

use crate::{GROUP, MAX_VOCAB};

/// An id fills the top of a key's low word, so that a radix pass over keys wastes no digit.
const ID_SHIFT: u32 = 32 - MAX_VOCAB.ilog2();

/// A logit's bits, arranged so that integers compare as the logits do, with -0.0 equal to 0.0.
#[inline(always)]
const fn to_ordered(logit: f32) -> u32 {
    let bits = logit.to_bits() as i32;
    // The magnitude is negated if the sign is set, which leaves no gap where -0.0 would be.
    let sign = bits >> 31;
    ((bits & i32::MAX ^ sign) - sign) as u32 ^ 1 << 31
}

#[inline(always)]
const fn from_ordered(ordered: u32) -> f32 {
    let signed = ordered ^ 1 << 31;
    f32::from_bits((signed as i32).unsigned_abs() | signed & 1 << 31)
}

/// A place in the ranking: a greater key ranks earlier.
///
/// A key is also a *cut*, which keeps the tokens whose keys are at least as great.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Key(pub u64);

impl Key {
    /// The cut that keeps every token that is not banned.
    pub const FINITE: Self = Self::last_at(f32::MIN);

    /// A place ahead of every token.
    pub const ABOVE_ALL: Self = Self(u64::MAX);

    /// The key of a token.
    #[inline(always)]
    pub const fn new(logit: f32, id: u32) -> Self {
        Self((to_ordered(logit) as u64) << 32 | !(id << ID_SHIFT) as u64)
    }

    /// The cut that keeps the tokens with at least this logit.
    #[inline(always)]
    pub const fn last_at(logit: f32) -> Self {
        Self((to_ordered(logit) as u64) << 32)
    }

    /// The best token of a group with this maximum is kept by this cut.
    #[inline(always)]
    pub const fn group_floor(max: f32, group: u32) -> Self {
        Self::new(max, group * GROUP + (GROUP - 1))
    }

    /// The logit.
    #[inline(always)]
    pub const fn logit(self) -> f32 {
        from_ordered((self.0 >> 32) as u32)
    }

    /// An integer that compares as the logit does. A token's is never `i32::MIN`.
    #[inline(always)]
    pub const fn ordered_logit(self) -> i32 {
        (self.0 >> 32) as i32 ^ i32::MIN
    }

    /// The id. For a cut, the highest id that it keeps at its own logit.
    #[inline(always)]
    pub const fn id(self) -> u32 {
        !(self.0 as u32) >> ID_SHIFT
    }

    /// The cut that keeps the tokens ranked ahead of this one.
    #[inline(always)]
    pub const fn ahead(self) -> Self {
        Self(self.0 + 1)
    }

    /// The least logit with which token `id` passes this cut.
    #[inline(always)]
    pub const fn least_logit(self, id: u32) -> f32 {
        from_ordered((self.0 >> 32) as u32 + (id > self.id()) as u32)
    }

    /// The least logit with which any token of `group` passes this cut.
    #[inline(always)]
    pub fn least_logit_in(self, group: u32) -> f32 {
        // The first test only lets a compiler drop the second, for a cut that is made from a logit.
        let is_behind = (self.id() != MAX_VOCAB - 1) & (group > self.id() / GROUP);
        core::hint::select_unpredictable(is_behind, self.above(), self.logit())
    }

    /// The next logit above this key's.
    #[inline(always)]
    pub const fn above(self) -> f32 {
        from_ordered((self.0 >> 32) as u32 + 1)
    }

    /// A key about halfway up to `high`: in logit where the logits differ, otherwise in id.
    #[inline(always)]
    pub fn halfway_to(self, high: Self) -> Self {
        let by_logit = Self::last_at(self.logit() * 0.5 + high.logit() * 0.5);
        if self < by_logit && by_logit <= high {
            by_logit
        } else {
            Self(self.0 + (high.0 - self.0).div_ceil(2))
        }
    }
}

/// The keys from `low` to `high`, both included.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    /// The last place.
    pub low: Key,
    /// The first place.
    pub high: Key,
}

impl Span {
    /// How many bins one pass of radix selection divides a span into.
    pub const BINS: u32 = 1024;

    /// What `cut` keeps of a row whose largest logit is `max`.
    #[inline(always)]
    pub fn kept_by(cut: Key, max: f32) -> Self {
        Self {
            low: cut,
            high: Key::new(max, 0),
        }
    }

    /// Whether `key` lies within.
    #[inline(always)]
    pub fn contains(self, key: Key) -> bool {
        self.low <= key && key <= self.high
    }

    #[inline(always)]
    fn bin_shift(self) -> u32 {
        (64 - (self.high.0 - self.low.0).leading_zeros()).saturating_sub(Self::BINS.ilog2())
    }

    /// The bin of a key within the span. Bin 0 ranks first.
    #[inline(always)]
    pub fn bin_of(self, key: Key) -> u32 {
        ((self.high.0 - key.0) >> self.bin_shift()) as u32
    }

    /// The keys of a bin that holds a token.
    #[inline(always)]
    pub fn bin(self, bin: u32) -> Self {
        let high = self.high.0 - (u64::from(bin) << self.bin_shift());
        let low = high.saturating_sub((1 << self.bin_shift()) - 1);
        Self {
            low: Key(low).max(self.low),
            high: Key(high),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOGITS: [f32; 8] = [f32::MIN, -1.0, -1e-45, -0.0, 0.0, 1e-45, 1.0, f32::MAX];
    const IDS: [u32; 3] = [0, 1, MAX_VOCAB - 1];

    fn tokens() -> impl Iterator<Item = (f32, u32)> {
        LOGITS
            .into_iter()
            .flat_map(|logit| IDS.map(|id| (logit, id)))
    }

    #[test]
    fn keys_and_cuts_follow_the_ranking() {
        for (logit, id) in tokens() {
            let key = Key::new(logit, id);
            assert_eq!((key.logit(), key.id()), (logit, id));
            for (other, other_id) in tokens() {
                let is_ahead = other > logit || (other == logit && other_id < id);
                assert_eq!(Key::new(other, other_id) > key, is_ahead);
                assert_eq!(other >= key.ahead().least_logit(other_id), is_ahead);
            }
        }
    }

    #[test]
    fn a_key_lies_in_its_own_bin() {
        let span = Span::kept_by(Key::FINITE, f32::MAX);
        for (logit, id) in tokens() {
            let key = Key::new(logit, id);
            assert!(span.bin_of(key) < Span::BINS);
            assert!(span.bin(span.bin_of(key)).contains(key));
        }
    }
}
