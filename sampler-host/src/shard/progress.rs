//! Where a rank stands within a step.
//!
//! A rank that left a step early would leave the others waiting in their all-gather. So a bad call
//! still sends its messages, which then carry a fault, and its error is held until the merge.

use std::panic::AssertUnwindSafe;

use sampler_kernels::shard::{Cause, Fault, Round, Setup};

use super::Shard;
use crate::error::check_length;
use crate::{Capacity, Error, Result};

/// The error of a shard's call on a sampler that is none.
pub(crate) fn no_shard() -> Error {
    Error::invalid("shard", "is not set in the sampler's capacity")
}

#[derive(Debug)]
pub(crate) struct Progress {
    /// Logits in a slice with its padding.
    padded_width: usize,
    pub setup: Setup,
    /// What this rank knows to be wrong with the step, before it reads any message.
    pub fault: Fault,
    /// The exchange that is under way.
    sent: Option<Round>,
    /// An error can box anything, which would cost the sampler its unwind safety. This one is only moved.
    held: AssertUnwindSafe<Option<Error>>,
}

impl Progress {
    pub fn new(shard: Shard, capacity: &Capacity) -> Self {
        Self {
            padded_width: shard.end - shard.start,
            setup: shard.setup(capacity),
            fault: Fault::NONE,
            sent: None,
            held: AssertUnwindSafe(None),
        }
    }

    /// Refuses logits that are not as wide as the slice, with or without its padding.
    pub fn check_width(&self, width: usize) -> Result<()> {
        let tokens = (self.setup.end - self.setup.start) as usize;
        if tokens == 0 || tokens == width {
            return Ok(());
        }
        check_length("logits", width, self.padded_width)
    }

    /// Makes every call but an offer out of turn.
    #[cfg(any(feature = "cuda", feature = "cuda-dynamic"))]
    pub fn give_up(&mut self) {
        self.sent = None;
    }

    /// Starts a step, and gives up any that is under way.
    pub fn offer(&mut self) {
        (self.fault, self.sent, *self.held) = (Fault::NONE, Some(Round::Offers), None);
    }

    /// Takes in `len` words of offers, to answer them.
    pub fn answer(&mut self, len: usize) -> Result<()> {
        self.check_turn("answer", Round::Offers, self.setup.has_answers())?;
        self.receive(Round::Offers, len);
        self.sent = Some(Round::Answers);
        Ok(())
    }

    /// Takes in the step's last `len` words, and says of which exchange they are.
    pub fn merge(&mut self, len: usize) -> Result<Round> {
        let round = if self.setup.has_answers() {
            Round::Answers
        } else {
            Round::Offers
        };
        self.check_turn("merge", round, true)?;
        self.receive(round, len);
        self.sent = None;
        Ok(round)
    }

    fn check_turn(&self, call: &'static str, follows: Round, is_used: bool) -> Result<()> {
        if is_used && self.sent == Some(follows) {
            return Ok(());
        }
        let order = if self.setup.has_answers() {
            "is out of turn: with two exchanges, a step is `offer`, `answer`, `merge`"
        } else {
            "is out of turn: with one exchange, a step is `offer`, `merge`"
        };
        Err(Error::invalid(call, order))
    }

    fn receive(&mut self, round: Round, len: usize) {
        let (each, ranks) = (self.setup.message_words(round), self.setup.ranks as usize);
        if len / each < ranks {
            let short = Fault::new(0, (len / each) as u32, Cause::Short);
            self.fault = self.fault.min(short);
        } else {
            self.hold(check_length("gathered", len, each * ranks));
        }
    }

    /// What a check of this rank's own arguments gave, if it passed. Otherwise the step is refused.
    pub fn hold<T>(&mut self, checked: Result<T>) -> Option<T> {
        let refuse = |error| {
            self.held.get_or_insert(error);
            self.fault = Fault::new(0, self.setup.rank, Cause::Refused);
        };
        checked.map_err(refuse).ok()
    }

    /// The error that was held, if any.
    pub fn release(&mut self) -> Result<()> {
        self.held.take().map_or(Ok(()), Err)
    }
}
