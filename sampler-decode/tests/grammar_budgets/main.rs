//! Hostile grammars, regexes and schemas against their budgets.
//!
//! The measure here is the heap, which the product's own count of work knows nothing of. That takes
//! the process's allocator, so these tests have a binary to themselves.

#![cfg(feature = "guided")]

mod generated;
mod heap;
mod known;

use std::sync::LazyLock;

use sampler_decode::{
    Grammar, GrammarCompiler, GrammarLimits, GuidedDecoding, Piece, Result, Tokenizer,
};

const END: u32 = 256;

/// The bytes, an end, and every word of two or three letters of a small alphabet.
static COMPILER: LazyLock<GrammarCompiler> = LazyLock::new(|| {
    let letters = || "abx (),\"".chars();
    let pairs = || letters().flat_map(|a| letters().map(move |b| format!("{a}{b}")));
    let triples = pairs().flat_map(|pair| letters().map(move |c| format!("{pair}{c}")));
    let words = pairs().chain(triples).map(|word| Piece::text(&word));
    let bytes = (0..=u8::MAX).map(|byte| Piece::Bytes(vec![byte]));
    let pieces: Vec<_> = bytes
        .chain([Piece::Special("<end>".into())])
        .chain(words)
        .collect();
    GrammarCompiler::new(&Tokenizer::from_pieces(pieces.clone()), pieces.len()).unwrap()
});

/// The default limits, divided.
fn limits(divisor: u64) -> GrammarLimits {
    let default = GrammarLimits::default();
    default
        .compile_work(default.compile_work / divisor)
        .mask_work(default.mask_work / divisor)
        .state_bytes(default.state_bytes / divisor)
}

/// Compiles and follows a request, and checks that memory, work and any message stay in bounds.
fn serve(guide: &GuidedDecoding, divisor: u64, tokens: usize) -> Result<()> {
    let limits = limits(divisor);
    let compiler = COMPILER.clone().with_limits(limits);
    let (result, peak) = heap::peak_during(|| {
        let mut grammar = compiler.compile(guide, &[END])?;
        (0..tokens).try_for_each(|_| take_last_token(&mut grammar, &limits))
    });
    assert!(peak as u64 <= 256_000_000 / divisor, "it took {peak} bytes");
    if let Err(error) = &result {
        let message = error.to_string();
        assert!(message.chars().count() <= 300, "{message}");
        assert!(
            !message.contains("panic") && !message.contains("llguidance"),
            "{message}"
        );
    }
    result
}

/// The last token is among the longest, and keeps a text going.
fn take_last_token(grammar: &mut Grammar, limits: &GrammarLimits) -> Result<()> {
    let mask = grammar.mask();
    // This covers a mask and the token before it. The step that passes the limit is finished.
    let work = grammar.last_mask_work();
    assert!(work <= 2 * limits.mask_work, "a mask took {work}");
    let mask = mask?;
    let mut allowed =
        (0..mask.len() as u32 * 32).filter(|id| mask[*id as usize / 32] >> (id % 32) & 1 == 1);
    allowed
        .next_back()
        .map_or(Ok(()), |token| grammar.accept(token))
}

fn repeated(count: usize, part: impl Fn(usize) -> String) -> String {
    (0..count).map(part).collect()
}
