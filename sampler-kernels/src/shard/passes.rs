//! What a back end supplies, beyond the passes of the plan.

use super::{Gathered, List, Ranking};
use crate::mass::Mass;
use crate::plan::Row;

/// The threads that work on one pair: a block, or a lone thread. All must make the same calls.
pub trait Team {
    /// Has some one thread do the work of each index below `len`.
    fn share(&self, len: u32, work: impl FnMut(u32));

    /// Waits for all, so that each sees what the others wrote.
    fn sync(&self);

    /// The wrapping sum of the threads' values. It waits for all.
    fn sum(&mut self, value: u32) -> u32;

    /// The same for masses.
    fn sum_mass(&mut self, mass: Mass) -> Mass;

    /// Has one thread do the work.
    #[inline(always)]
    fn once(&self, mut work: impl FnMut()) {
        self.share(
            1,
            #[inline(always)]
            |_| work(),
        );
    }
}

/// A slice, seen as a whole row in which the other ranks' tokens are banned. So ids, groups and
/// noise are the whole row's.
pub trait Slice {
    /// The plan's passes.
    type Row: Row;
    /// The threads that make them.
    type Team: Team;

    /// The row.
    fn row(&self) -> &Self::Row;

    /// The row, for the passes that use its scratch.
    fn row_mut(&mut self) -> &mut Self::Row;

    /// The team.
    fn team(&self) -> &Self::Team;

    /// The team, for its sums.
    fn team_mut(&mut self) -> &mut Self::Team;

    /// Turns to the edited logits or to the model's own, and finds their maxima. Returns the
    /// largest, or +inf if a logit is invalid.
    fn show(&mut self, ranking: Ranking) -> f32;

    /// The model's own logit for a token of the slice, in a step that reports raw logprobs.
    fn raw_logit(&self, id: u32) -> f32;

    /// A group's maximum.
    fn group_max(&self, group: u32) -> f32;

    /// Replaces the row's maximum.
    fn set_max(&mut self, max: f32);

    /// Replaces the maxima of `len` groups, in order. `change` gives a group and its new maximum.
    fn set_group_maxima(&mut self, len: u32, change: impl Fn(&Self::Row, u32) -> (u32, f32));

    /// Puts the best `wanted` keys of all ranks' lists in the row's list, in order, from `start` on.
    /// There are at least that many, and the list has room for them.
    fn list_best(&mut self, offers: &Gathered, list: List, wanted: u32, start: u32);

    /// Copies `len` listed keys from `start` on to the front of the list. `len` is at most `start`.
    fn copy_listed(&mut self, start: u32, len: u32);
}
