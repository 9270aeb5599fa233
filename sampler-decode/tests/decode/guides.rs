//! Helpers for the tests of `Guide`, on a vocabulary whose tokens run across markers and tags.

use sampler_decode::{Allowed, Guide, GuideCompiler, Piece, Result, Tokenizer};
use serde_json::Value;

use crate::params;
use crate::toy::END;

const SPECIALS: [&str; 5] = ["<end>", "<turn>", "[CALL]", "[ARGS]", "<eom>"];
const WORDS: &str = "a|b|f|g|t|x|y|1|2|<|>|/|=| |\n|{|}|\"|.|[|]|<f|<f=|a<f|<f=x|=a>|=b>1|a>|1<|12|</|</f|\
    f>|f>a|><|><f=|><f=x|>\n|>1|>x|<t>|</t>|</t>1|t>|1</f>x|ab|a<|<f=a>1</f>";

pub fn tokenizer() -> Tokenizer {
    let specials = SPECIALS.map(|name| Piece::Special(name.into()));
    let halves = [vec![0xe2, 0x82], vec![0xac]].map(Piece::Bytes);
    let words = WORDS.split('|').map(Piece::text);
    Tokenizer::from_pieces(specials.into_iter().chain(words).chain(halves))
}

/// The tokens, and one id of padding.
pub fn vocab() -> usize {
    tokenizer().len() + 1
}

/// The ids of tokens that are written with `|` between them.
pub fn ids(tokens: &str) -> Vec<u32> {
    let id = |token| match tokenizer().encode(token, false).unwrap()[..] {
        [id] => id,
        _ => panic!("{token:?} is no token"),
    };
    tokens.split_terminator('|').map(id).collect()
}

pub fn compile(request: &Value, prompt: &str) -> Result<Guide> {
    let compiler = GuideCompiler::new(&tokenizer(), vocab());
    compiler.compile(&params(request.clone()), &ids(prompt), &[END])
}

/// The guide of a request after some tokens, each of which its mask must have allowed.
#[track_caller]
pub fn after(request: &Value, prompt: &str, tokens: &str) -> Guide {
    let mut guide = compile(request, prompt).unwrap();
    for token in ids(tokens) {
        assert!(allowed(&mut guide).contains(&token), "{token} in {tokens}");
        guide.accept(token).unwrap();
    }
    guide
}

/// The tokens that may come next. They must be just those that `accept` takes.
#[track_caller]
pub fn allowed(guide: &mut Guide) -> Vec<u32> {
    let all = || 0..vocab() as u32;
    let allowed: Vec<_> = match guide.allowed().unwrap() {
        Allowed::Any => all().collect(),
        Allowed::Forced(token) => vec![token],
        Allowed::Among(mask) => all()
            .filter(|&id| mask[id as usize / 32] >> (id % 32) & 1 == 1)
            .collect(),
    };
    let taken = all().filter(|&token| guide.clone().accept(token).is_ok());
    assert_eq!(allowed, taken.collect::<Vec<_>>());
    allowed
}

#[track_caller]
pub fn assert_only(guide: &mut Guide, tokens: &str) {
    let mut expected = ids(tokens);
    expected.sort_unstable();
    assert_eq!(allowed(guide), expected);
}

/// Checks that every token but these, and no padding, may come next.
#[cfg(feature = "guided")]
#[track_caller]
pub fn assert_all_but(guide: &mut Guide, tokens: &str) {
    let (allowed, mut expected) = (allowed(guide), ids(tokens));
    expected.push(vocab() as u32 - 1);
    expected.sort_unstable();
    let banned = (0..vocab() as u32).filter(|token| !allowed.contains(token));
    assert_eq!(banned.collect::<Vec<_>>(), expected);
}
