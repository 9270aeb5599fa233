//! The head of a record, by which ranks find out that a message is bad or that they disagree.

use super::record::head::*;
use super::{Draft, Gathered, List, Round, Setup, Team, mix};
use crate::NONE;
use crate::outcome::Status;
use crate::plan::{self, Job, Task};
use crate::rank::{Key, Span};
use crate::slot::Slot;

/// What is wrong with a rank's message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Cause {
    /// The gathered messages end before it does.
    Short,
    /// It is not what was sent.
    Damaged,
    /// It was made for another place among the gathered ones.
    Misplaced,
    /// Its rank has another [`Setup`].
    Setup,
    /// It is from another step.
    Stale,
    /// Its rank could not take the step.
    Refused,
    /// Its slice does not follow on from the last, or the slices stop short.
    Slice,
    /// Its rank skips the pair or cannot use it, and this one can, or the other way round.
    Pair,
    /// Its slot has other parameters.
    Params,
    /// Its slot stands elsewhere.
    Position,
}

/// A pair, a rank and a [`Cause`] in one word. Of several faults, ranks report the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Fault(pub u32);

impl Fault {
    /// No fault.
    pub const NONE: Self = Self(NONE);

    /// A fault in one record.
    #[inline(always)]
    pub const fn new(pair: u32, rank: u32, cause: Cause) -> Self {
        Self(pair << 16 | rank << 4 | cause as u32)
    }

    /// The pair, the rank, and the number of the cause.
    #[inline(always)]
    pub const fn parts(self) -> (u32, u32, u32) {
        (self.0 >> 16, self.0 >> 4 & 0xfff, self.0 & 0xf)
    }
}

/// What a rank says of itself in a pair's record, and expects the others to say.
#[derive(Clone, Copy, Debug)]
pub struct Head {
    /// The index of the pair.
    pub pair: u32,
    /// Counts the steps that the sampler has begun.
    pub serial: u32,
    /// [`Status::Ok`], or why the pair gets no token whatever its row holds.
    pub status: Status,
    params: u32,
    position: u32,
}

impl Head {
    /// The head of a pair that has no slot to draw for.
    #[inline(always)]
    pub fn without_slot(pair: u32, serial: u32, status: Status) -> Self {
        Self {
            pair,
            serial,
            status,
            params: 0,
            position: 0,
        }
    }

    /// The head of a pair whose slot has parameters with this digest.
    #[inline(always)]
    pub fn new(pair: u32, serial: u32, slot: Slot, params: u32) -> Self {
        let state = &slot.header.state;
        // With the last token, ranks that have parted notice at their next step.
        let last = state.len.checked_sub(1).map_or(NONE, |at| slot.token(at));
        let lengths = mix(mix(state.step, state.len.rotate_left(16)), state.prompt_len);
        let position = mix(mix(mix(lengths, state.sequence), state.has_mask), last);
        let checked = plan::check(slot, &Job::new(Task::Draw));
        Self {
            pair,
            serial,
            status: checked.err().unwrap_or(Status::Ok),
            params,
            position,
        }
    }

    /// Finishes a record whose body is written. With a `fault`, the receivers report that.
    #[inline(always)]
    pub fn seal(&self, team: &mut impl Team, setup: &Setup, fault: Fault, draft: Draft) {
        team.once(
            #[inline(always)]
            || {
                draft.set(PLACE, self.place(setup.rank));
                draft.set(SERIAL, self.serial);
                draft.set(SETUP, setup.digest());
                draft.set(START, setup.start);
                draft.set(END, setup.end);
                draft.set(STATUS, self.status as u32);
                draft.set(PARAMS, self.params);
                draft.set(POSITION, self.position);
                draft.set(FAULT, fault.0);
            },
        );
        team.sync();
        let checksum = checksum(team, draft.0.len() as u32, |word| draft.get(word));
        team.once(|| draft.set(CHECKSUM, checksum));
    }

    /// The first fault in the ranks' records. Without one, any words are safe to merge.
    #[inline(always)]
    pub fn check(&self, team: &mut impl Team, records: &Gathered) -> Fault {
        let fault = |rank, cause| Fault::new(self.pair, rank, cause);
        for rank in 0..records.ranks() {
            let record = records.record(rank);
            let found = checksum(team, record.len() as u32, |word| record[word as usize]);
            if found != record[CHECKSUM as usize] {
                return fault(rank, Cause::Damaged);
            }
            if record[PLACE as usize] != self.place(rank) {
                return fault(rank, Cause::Misplaced);
            }
        }
        if let Some(rank) = odd_one_out(records, SETUP, records.setup.digest()) {
            return fault(rank, Cause::Setup);
        }
        if let Some(rank) = odd_one_out(records, SERIAL, self.serial) {
            return fault(rank, Cause::Stale);
        }
        let mut end = 0;
        for rank in 0..records.ranks() {
            if records.get(rank, FAULT) != NONE {
                return Fault(records.get(rank, FAULT));
            }
            let (start, vocab) = (records.get(rank, START), records.setup.vocab);
            let follows = start == end;
            end = records.get(rank, END);
            let least_end = if rank + 1 == records.ranks() {
                vocab
            } else {
                start
            };
            if !(follows & (least_end..=vocab).contains(&end)) {
                return fault(rank, Cause::Slice);
            }
            if records.round == Round::Offers && !has_sound_lists(team, records, rank) {
                return fault(rank, Cause::Damaged);
            }
        }
        if let Some(rank) = odd_one_out(records, STATUS, self.status as u32) {
            fault(rank, Cause::Pair)
        } else if let Some(rank) = odd_one_out(records, PARAMS, self.params) {
            fault(rank, Cause::Params)
        } else if let Some(rank) = odd_one_out(records, POSITION, self.position) {
            fault(rank, Cause::Position)
        } else {
            Fault::NONE
        }
    }

    #[inline(always)]
    fn place(&self, rank: u32) -> u32 {
        self.pair << 16 | rank
    }
}

impl Setup {
    /// Of all that ranks must have in common.
    #[inline(always)]
    fn digest(&self) -> u32 {
        /// Changes with the meaning of any word, so that such releases refuse each other.
        const VERSION: u32 = 1;
        let shape = mix(mix(mix(VERSION, self.ranks), self.vocab), self.batch);
        mix(
            mix(mix(shape, self.candidates), self.logprobs),
            self.exchanges,
        )
    }
}

/// Of all words but the first. It changes if any one word does, and nearly always otherwise.
#[inline(always)]
fn checksum(team: &mut impl Team, len: u32, word: impl Fn(u32) -> u32) -> u32 {
    let mut sum = 0u32;
    team.share(
        len - 1,
        #[inline(always)]
        |index| sum = sum.wrapping_add(mix((index + 1).wrapping_mul(0x27D4_EB2F), word(index + 1))),
    );
    team.sum(sum)
}

/// The first rank whose word is not `own`. But if it is this rank that differs from several others,
/// then this one, so that all name the same.
#[inline(always)]
fn odd_one_out(records: &Gathered, word: u32, own: u32) -> Option<u32> {
    let (setup, mut first, mut count) = (records.setup, None, 0);
    for rank in 0..setup.ranks {
        if records.get(rank, word) != own {
            (first, count) = (first.or(Some(rank)), count + 1);
        }
    }
    let is_alone = (count > 1) & (count + 1 == setup.ranks) && records.get(setup.rank, word) == own;
    if is_alone { Some(setup.rank) } else { first }
}

/// Whether an offer's lists fit, ascend, and hold finite tokens of its slice. A checksum does not
/// prove that, and ids serve as indices.
#[inline(always)]
fn has_sound_lists(team: &mut impl Team, offers: &Gathered, rank: u32) -> bool {
    let slice = offers.get(rank, START)..offers.get(rank, END);
    let finite = Span::kept_by(Key::FINITE, f32::MAX);
    let mut flaws = 0;
    for index in 0..2 {
        let list = if index == 0 {
            List::Candidates
        } else {
            List::Top
        };
        if offers.get(rank, list.len_word()) > offers.setup.room(list) {
            return false;
        }
        let keys = offers.keys(rank, list);
        team.share(
            keys.count(),
            #[inline(always)]
            |place| {
                let key = keys.at(place);
                let ascends = place == 0 || keys.at(place - 1) < key;
                let is_token = finite.contains(key) && key == Key::new(key.logit(), key.id());
                flaws += u32::from(!(ascends & is_token & slice.contains(&key.id())));
            },
        );
    }
    team.sum(flaws) == 0
}
