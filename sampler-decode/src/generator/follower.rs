//! An output's place in its grammar and its reasoning.

use crate::guide::Cursor;
use crate::{Allowed, Result};

/// It moves on only when asked to, so that this slow work can be done for many requests in parallel.
#[derive(Clone)]
pub(super) struct Follower {
    cursor: Cursor,
    /// A token that the cursor has yet to take.
    pending: Option<u32>,
    /// What may come next, once that is known.
    allowed: Option<Allowed>,
}

impl Follower {
    /// Its first mask is made here, for all its clones.
    pub fn new(mut cursor: Cursor) -> Result<Self> {
        Ok(Self {
            allowed: Some(cursor.allowed(&mut 0)?),
            pending: None,
            cursor,
        })
    }

    /// It must have [caught up](Self::catch_up) with the token before.
    pub fn push(&mut self, token: u32) {
        (self.pending, self.allowed) = (Some(token), None);
    }

    /// What may come next, if it has caught up.
    pub fn allowed(&self) -> Option<&Allowed> {
        self.allowed.as_ref()
    }

    pub fn mask(&self) -> Option<&[u32]> {
        match self.allowed()? {
            Allowed::Among(mask) => Some(mask),
            Allowed::Any | Allowed::Forced(_) => None,
        }
    }

    pub fn forced(&self) -> Option<u32> {
        match self.allowed()? {
            Allowed::Forced(token) => Some(*token),
            Allowed::Any | Allowed::Among(_) => None,
        }
    }

    /// Works out what may come next, unless that is known, and adds the cost to `work`.
    pub fn catch_up(&mut self, work: &mut u64) -> Result<()> {
        self.take_pending()?;
        if self.allowed.is_none() {
            self.allowed = Some(self.cursor.allowed(work)?);
        }
        Ok(())
    }

    /// Whether the text is complete and nothing may follow, not even an end id.
    pub fn is_exhausted(&mut self, work: &mut u64) -> Result<bool> {
        self.take_pending()?;
        if !self.cursor.is_complete()? {
            return Ok(false);
        }
        self.catch_up(work)?;
        Ok((self.mask()).is_some_and(|mask| mask.iter().all(|&word| word == 0)))
    }

    fn take_pending(&mut self) -> Result<()> {
        (self.pending.take()).map_or(Ok(()), |token| self.cursor.accept(token))
    }
}
