//! Makes the masks of a batch's grammars: in parallel, and at a pace that each budget allows.
//!
//! A mask's cost is known only once it is made. So a request runs into debt, each step pays off
//! `mask_work_per_step` of that, and it gets no further mask while it owes a whole step's worth.

use rayon::prelude::*;

use super::completion::Completion;
use super::plan::Plan;
use super::request::{Outputs, Request};
use crate::Result;

impl Request {
    /// Whether one of its branches cannot draw yet.
    pub fn awaits_masks(&self) -> bool {
        (0..self.branches.len()).any(|branch| self.completion(branch).awaits_mask())
    }

    pub fn can_afford_a_mask(&self) -> bool {
        self.mask_debt < allowance(&self.plan)
    }

    fn make_masks(&mut self) -> Result<()> {
        let (plan, debt) = (&self.plan, &mut self.mask_debt);
        let follow = |completion: &mut Completion| match completion.awaits_mask()
            && *debt < allowance(plan)
        {
            true => completion.follow_grammar(plan, debt),
            false => Ok(()),
        };
        match &mut self.outputs {
            Outputs::Unstarted(_) => Ok(()),
            Outputs::Sampled(completions) => completions.iter_mut().try_for_each(follow),
            Outputs::Beams(search) => search.states_mut().try_for_each(follow),
        }
    }
}

/// Never 0, so that every request gets its masks in the end.
fn allowance(plan: &Plan) -> u64 {
    plan.budget.mask_work_per_step.max(1)
}

/// Pays off a step's worth of each debt, or more if every request would otherwise sit the step out.
pub(super) fn pay(requests: &mut [Request]) {
    let least_debt = requests.iter().map(|request| request.mask_debt).min();
    for request in requests {
        let payment = allowance(&request.plan).max(least_debt.unwrap_or(0));
        request.mask_debt = request.mask_debt.saturating_sub(payment);
    }
}

/// Makes the masks that are due and can be afforded. A request's own are made on one thread, since
/// they share a cache.
pub(super) fn make(requests: &mut [Request]) {
    let is_due = |request: &&mut Request| {
        request.plan.params.is_guided()
            && !request.has_failed()
            && request.can_afford_a_mask()
            && request.awaits_masks()
    };
    let make = |request: &mut Request| _ = request.attempt(Request::make_masks);
    let due: Vec<_> = requests.iter_mut().filter(is_due).collect();
    match due.len() {
        0 | 1 => due.into_iter().for_each(make),
        _ => due.into_par_iter().with_max_len(1).for_each(make),
    }
}
