//! Text as editors and shells save it.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// Room for an `embedding_bias` over the largest vocabulary, with each number on an indented line.
const MAX_BYTES: u64 = 256 << 20;

/// The text of a prompt, a grammar or a template.
#[cfg(feature = "model")]
pub fn text(path: &Path) -> Result<String> {
    Ok(decode(&bytes(path)?)?.into_owned())
}

/// The bytes of a file of parameters or other text.
pub fn bytes(path: &Path) -> Result<Vec<u8>> {
    let file = File::open(path)?;
    ensure!(file.metadata()?.len() <= MAX_BYTES, too_large());
    bytes_of_stream(file)
}

/// The same from a pipe, which has no length to go by.
pub fn bytes_of_stream(stream: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, too_large());
    Ok(bytes)
}

fn too_large() -> String {
    format!("it is larger than {} MiB", MAX_BYTES >> 20)
}

/// Decodes UTF-8, or UTF-16 with a byte-order mark, and drops the mark.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    decode_with(bytes, |utf8| {
        Ok(str::from_utf8(utf8)
            .context("the text is not UTF-8")?
            .into())
    })
}

/// Like [`decode`], for text of which only the numbers matter. A spreadsheet may write the words
/// around them in any code page.
pub fn decode_lossily(bytes: &[u8]) -> Result<Cow<'_, str>> {
    decode_with(bytes, |utf8| Ok(String::from_utf8_lossy(utf8)))
}

fn decode_with(bytes: &[u8], utf8: fn(&[u8]) -> Result<Cow<'_, str>>) -> Result<Cow<'_, str>> {
    match bytes {
        // Windows PowerShell's `>` writes UTF-16.
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes).map(Cow::from),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes).map(Cow::from),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => utf8(rest),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String> {
    let (pairs, rest) = bytes.as_chunks();
    ensure!(rest.is_empty(), "the UTF-16 text is truncated");
    char::decode_utf16(pairs.iter().copied().map(unit))
        .collect::<Result<_, _>>()
        .context("the text is not UTF-16, though its byte-order mark says so")
}
