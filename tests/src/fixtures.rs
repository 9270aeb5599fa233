//! The files under `tests/fixtures`, or under `SAMPLER_FIXTURES` for tests that run elsewhere.

use std::path::PathBuf;

use serde_json::Value;

/// A file's bytes.
pub fn read(name: &str) -> Vec<u8> {
    let in_checkout = || concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures").into();
    let folder = std::env::var_os("SAMPLER_FIXTURES").map_or_else(in_checkout, PathBuf::from);
    let path = folder.join(name);
    std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// A JSON file.
pub fn json(name: &str) -> Value {
    serde_json::from_slice(&read(name)).expect("the fixture is JSON")
}

/// The rows of `logits/gpt2.npy` or `logits/smollm2-135m-instruct.npy`.
pub fn logits(name: &str) -> Vec<Vec<f32>> {
    const HEADER_BYTES: usize = 128;
    const ROWS: usize = 16;
    let bytes = read(name);
    let (words, _) = bytes[HEADER_BYTES..].as_chunks();
    let widen = |row: &[[u8; 4]]| row.iter().copied().map(f32::from_le_bytes).collect();
    words.chunks_exact(words.len() / ROWS).map(widen).collect()
}
