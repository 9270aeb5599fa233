//! Stands in for guided decoding when the feature `guided` is off, by refusing it.

use crate::{Error, GuidedDecoding, Result, Tokenizer};

pub(crate) enum GrammarCompiler {}

#[derive(Clone)]
pub(crate) enum Grammar {}

impl GrammarCompiler {
    pub fn new(_: &Tokenizer, _: usize) -> Result<Self> {
        let problem = "needs the feature `guided` of sampler-decode";
        Err(Error::param("guided_decoding", problem))
    }

    pub fn compile(&self, _: &GuidedDecoding, _: &[u32]) -> Result<Grammar> {
        match *self {}
    }
}

impl Grammar {
    pub fn mask(&mut self) -> Result<Vec<u32>> {
        match *self {}
    }

    pub fn is_complete(&mut self) -> Result<bool> {
        match *self {}
    }

    pub fn accept(&mut self, _: u32) -> Result<()> {
        match *self {}
    }
}
