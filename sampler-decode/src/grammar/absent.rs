//! Stands in for guided decoding when the feature `guided` is off, by refusing it.

mod limits;
mod unenforced;

pub use limits::GrammarLimits;
pub use unenforced::Unenforced;

use crate::{Error, GuidedDecoding, Result, Tokenizer, Trigger};

#[derive(Clone)]
pub(crate) enum GrammarCompiler {}

#[derive(Clone)]
pub(crate) enum Grammar {}

#[allow(dead_code, reason = "it mirrors the whole interface")]
impl GrammarCompiler {
    pub fn new(_: &Tokenizer, _: usize) -> Result<Self> {
        let problem = "needs the feature `guided` of sampler-decode";
        Err(Error::param("guided_decoding", problem))
    }

    pub fn with_limits(self, _: GrammarLimits) -> Self {
        match self {}
    }

    pub fn compile_request(
        &self,
        _: &GuidedDecoding,
        _: &[Trigger],
        _: &[u32],
        _: u64,
    ) -> Result<Grammar> {
        match *self {}
    }
}

#[allow(dead_code, reason = "it mirrors the whole interface")]
impl Grammar {
    pub fn unenforced(&self) -> &[Unenforced] {
        match *self {}
    }

    pub fn last_mask_work(&self) -> u64 {
        match *self {}
    }

    pub fn mask(&mut self) -> Result<Vec<u32>> {
        match *self {}
    }

    pub fn is_complete(&mut self) -> Result<bool> {
        match *self {}
    }

    pub fn is_free(&self) -> bool {
        match *self {}
    }

    pub fn try_accept(&mut self, _: u32) -> Result<bool> {
        match *self {}
    }
}
