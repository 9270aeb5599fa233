//! A file or pipe whose header is not trusted: memory grows only with the bytes that arrive.

use std::fs::File;
use std::io::{self, Cursor, IsTerminal, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use half::{bf16, f16};

use super::Values;

/// Enough of a file to tell its format.
const HEAD_BYTES: u64 = 32;
const CHUNK_ELEMENTS: usize = 1 << 14;

#[derive(Clone, Copy)]
pub enum Element {
    F16,
    Bf16,
    F32,
    F64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ByteOrder {
    Little,
    Big,
}

pub trait Seekable: Read + Seek {}

impl<T: Read + Seek> Seekable for T {}

pub struct Source<'a> {
    reader: io::Chain<Cursor<Vec<u8>>, Box<dyn Read + 'a>>,
    /// A regular file, for formats that are not read from start to end.
    file: Option<File>,
    /// Known for a regular file, which can then be refused before it is read.
    len: Option<u64>,
    position: u64,
    keeps_f64: bool,
}

impl<'a> Source<'a> {
    pub fn file(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        ensure!(!metadata.is_dir(), "it is a folder");
        if !metadata.is_file() {
            return Self::new(file, None);
        }
        let source = Self::new(file.try_clone()?, Some(metadata.len()))?;
        Ok(Self {
            file: Some(file),
            ..source
        })
    }

    pub fn stdin() -> Result<Self> {
        ensure!(
            !io::stdin().is_terminal(),
            "it is a terminal; pipe the logits in"
        );
        Self::new(io::stdin(), None)
    }

    pub fn new(mut reader: impl Read + 'a, len: Option<u64>) -> Result<Self> {
        let mut head = Vec::new();
        reader.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        let reader = Cursor::new(head).chain(Box::new(reader) as Box<dyn Read>);
        Ok(Self {
            reader,
            file: None,
            len,
            position: 0,
            keeps_f64: false,
        })
    }

    /// Sets whether `f64` values stay so. By default they are narrowed.
    pub fn keeping_f64(self, keeps_f64: bool) -> Self {
        Self { keeps_f64, ..self }
    }

    pub fn keeps_f64(&self) -> bool {
        self.keeps_f64
    }

    /// All of the bytes, of which none may have been read. A pipe's are held in memory.
    pub fn into_seekable(self) -> Result<Box<dyn Seekable>> {
        Ok(match self.file {
            Some(file) => Box::new(file),
            None => Box::new(Cursor::new(self.rest()?)),
        })
    }

    /// The first bytes, which are still to be read.
    pub fn head(&self) -> &[u8] {
        self.reader.get_ref().0.get_ref()
    }

    /// Reads exactly `count` bytes.
    pub fn bytes(&mut self, count: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy(count, self.position.saturating_add(count), &mut bytes)?;
        Ok(bytes)
    }

    /// Reads exactly `N` bytes.
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.copy(
            N as u64,
            self.position + N as u64,
            &mut bytes.as_mut_slice(),
        )?;
        Ok(bytes)
    }

    /// Passes over exactly `count` bytes.
    pub fn skip(&mut self, count: u64) -> Result<()> {
        self.copy(count, self.position.saturating_add(count), &mut io::sink())
    }

    /// Reads all that is left.
    pub fn rest(mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.reader.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Whether nothing is left.
    pub fn is_exhausted(&mut self) -> Result<bool> {
        Ok(io::copy(&mut self.reader.by_ref().take(1), &mut io::sink())? == 0)
    }

    /// Reads exactly `count` numbers.
    pub fn values(&mut self, element: Element, order: ByteOrder, count: usize) -> Result<Values> {
        let narrow = |bytes| f64::from_le_bytes(bytes) as f32;
        Ok(match element {
            Element::F16 => Values::F16(self.numbers(order, count, f16::from_le_bytes)?),
            Element::Bf16 => Values::Bf16(self.numbers(order, count, bf16::from_le_bytes)?),
            Element::F32 => Values::F32(self.numbers(order, count, f32::from_le_bytes)?),
            Element::F64 if self.keeps_f64 => {
                Values::F64(self.numbers(order, count, f64::from_le_bytes)?)
            }
            Element::F64 => Values::F32(self.numbers(order, count, narrow)?),
        })
    }

    fn numbers<T, const N: usize>(
        &mut self,
        order: ByteOrder,
        count: usize,
        from_le_bytes: impl Fn([u8; N]) -> T,
    ) -> Result<Vec<T>> {
        let end = (count as u64)
            .saturating_mul(N as u64)
            .saturating_add(self.position);
        let (mut numbers, mut chunk) = (Vec::new(), Vec::new());
        while numbers.len() < count {
            let wanted = CHUNK_ELEMENTS.min(count - numbers.len());
            chunk.clear();
            self.copy((wanted * N) as u64, end, &mut chunk)?;
            numbers
                .try_reserve(wanted)
                .context("the logits do not fit in memory")?;
            numbers.extend(chunk.as_chunks::<N>().0.iter().copied().map(|mut bytes| {
                if order == ByteOrder::Big {
                    bytes.reverse();
                }
                from_le_bytes(bytes)
            }));
        }
        Ok(numbers)
    }

    /// Copies `count` bytes of a part that is meant to reach as far as offset `end`.
    fn copy(&mut self, count: u64, end: u64, into: &mut impl io::Write) -> Result<()> {
        let truncated = |len| {
            format!("it is truncated: its header claims at least {end} bytes, but it holds {len}")
        };
        if let Some(len) = self.len {
            ensure!(end <= len, truncated(len));
        }
        let copied = io::copy(&mut self.reader.by_ref().take(count), into)?;
        self.position += copied;
        ensure!(copied == count, truncated(self.position));
        Ok(())
    }
}
