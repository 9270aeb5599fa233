//! A model's tokens, indexed for making masks.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use llguidance::ParserFactory;
use llguidance::derivre::Regex;
use llguidance::earley::SlicedBiasComputer;
use llguidance::toktrie::{ApproximateTokEnv, SimpleVob, TokEnv, TokRxInfo, TokTrie};

use crate::{Error, Piece, Result, Tokenizer};

/// Starts the name of a special token in llguidance's table. No UTF-8 text holds it.
const MARKER: u8 = TokTrie::SPECIAL_TOKEN_MARKER;

pub(super) struct Vocabulary {
    /// The model's, which may differ from the number of tokens that have a piece.
    pub size: u32,
    /// llguidance's table. It has one more token, at `size`, which stands for every end id:
    /// llguidance fixes the end token with the vocabulary, but ours vary by request.
    pub table: TokEnv,
    /// The tokens that have a piece. The rest are padding.
    pub real: SimpleVob,
    /// The tokens that spell text.
    pub text: TokTrie,
    /// The same tokens, split among the slices and `unsliced`.
    pub slices: Vec<Slice>,
    pub unsliced: TokTrie,
    pub tokenizer: Tokenizer,
    tags: OnceLock<HashMap<Vec<u8>, u32>>,
    factory: OnceLock<Result<ParserFactory>>,
}

/// The tokens that match a regex, such as those that may stand inside any JSON string. Where a
/// grammar allows every match of the regex, a mask takes them all without looking at one.
pub(super) struct Slice {
    pub regex: String,
    pub tokens: SimpleVob,
    /// Those of them that no earlier slice has.
    pub own: TokTrie,
}

impl Vocabulary {
    pub fn new(tokenizer: &Tokenizer, size: u32) -> Result<Self> {
        let special = |name: &str| [&[MARKER], name.as_bytes()].concat();
        let mut words: Vec<_> = (0..size)
            .map(|id| match tokenizer.piece(id) {
                Some(Piece::Bytes(bytes)) => bytes.clone(),
                Some(Piece::Special(name)) => special(name),
                None => Vec::new(),
            })
            .collect();
        words.push(special("<end of the grammar>"));
        let trie = TokTrie::from(&TokRxInfo::new(size + 1, size), &words);
        let select = |keep: &mut dyn FnMut(u32) -> bool| {
            let mut tokens = trie.alloc_token_set();
            (0..size).for_each(|id| tokens.set(id as usize, keep(id)));
            tokens
        };
        let mut left = select(&mut |id| is_text(trie.token(id)));
        let text = trie.filter(&left);
        let mut slices = Vec::new();
        for regex in SlicedBiasComputer::general_slices() {
            let mut automaton = Regex::new(&regex).map_err(unusable)?;
            let mut matches = |bytes| is_text(bytes) && automaton.is_match_bytes(bytes);
            let tokens = select(&mut |id| matches(trie.token(id)));
            let mut own = tokens.clone();
            own.and(&left);
            left.sub(&tokens);
            let own = trie.filter(&own);
            slices.push(Slice { regex, tokens, own });
        }
        Ok(Self {
            size,
            real: select(&mut |id| tokenizer.piece(id).is_some()),
            text,
            slices,
            unsliced: trie.filter(&left),
            table: Arc::new(ApproximateTokEnv::new(trie)),
            tokenizer: tokenizer.clone(),
            tags: OnceLock::new(),
            factory: OnceLock::new(),
        })
    }

    pub fn empty_set(&self) -> SimpleVob {
        self.table.tok_trie().alloc_token_set()
    }

    /// What a token spells, unless it is special or padding.
    pub fn text_of(&self, token: u32) -> Option<&[u8]> {
        Some(self.table.tok_trie().token(token)).filter(|bytes| is_text(bytes))
    }

    /// What a token spells, or the name of a special one.
    pub fn bytes_of(&self, token: u32) -> &[u8] {
        self.tokenizer.bytes(token).unwrap_or_default()
    }

    /// The token whose whole text or name this is.
    pub fn token_of(&self, text: &str) -> Option<u32> {
        (0..self.size).find(|&token| self.bytes_of(token) == text.as_bytes())
    }

    /// The token written `<...>`, be it special or not.
    pub fn tag(&self, name: &str) -> Option<u32> {
        let tags = self.tags.get_or_init(|| {
            let pieces = (0..self.size).filter_map(|id| Some((self.tokenizer.piece(id)?, id)));
            let tags = pieces.filter(|(piece, _)| piece.as_bytes().starts_with(b"<"));
            tags.map(|(piece, id)| (piece.as_bytes().to_vec(), id))
                .collect()
        });
        tags.get(name.as_bytes()).copied()
    }

    /// Makes llguidance's own parsers. It indexes the tokens again, so it waits for a first use.
    pub fn factory(&self) -> Result<&ParserFactory> {
        let factory = self.factory.get_or_init(|| {
            let mut factory = ParserFactory::new_simple(&self.table).map_err(unusable)?;
            let limits = factory.quiet().limits_mut();
            limits.verbose_errors = false;
            limits.step_max_items = 50_000_000;
            limits.max_items_in_row = 100_000;
            limits.initial_lexer_fuel = 10_000_000;
            limits.step_lexer_fuel = 10_000_000;
            Ok(factory)
        });
        factory.as_ref().map_err(Error::clone)
    }
}

fn is_text(bytes: &[u8]) -> bool {
    !bytes.is_empty() && !bytes.contains(&MARKER)
}

fn unusable(cause: impl ToString) -> Error {
    Error::Tokenizer(cause.to_string())
}
