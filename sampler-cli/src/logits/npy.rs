//! NumPy's `.npy` format, versions 1 to 3.

use anyhow::{Context, Result, bail, ensure};

use super::source::{ByteOrder, Element, Source};
use super::{Logits, Shape};

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy itself refuses headers beyond 10,000 bytes.
const MAX_HEADER_BYTES: u32 = 1 << 16;

pub fn read(mut source: Source) -> Result<Logits> {
    let header = read_header(&mut source)?;
    let damaged = |key| format!("its .npy header is damaged at '{key}'");
    let descr = field(&header, "descr").with_context(|| damaged("descr"))?;
    let (element, order) = element_type(descr)?;
    let dims = field(&header, "shape")
        .and_then(dims)
        .with_context(|| damaged("shape"))?;
    let fortran_order = field(&header, "fortran_order")
        .and_then(boolean)
        .with_context(|| damaged("fortran_order"))?;

    let shape = Shape::new(&dims)?;
    let logits = Logits {
        values: source.values(element, order, shape.len())?,
        shape,
    };
    ensure!(
        source.is_exhausted()?,
        "more data follows its array of shape {dims:?}; stack several arrays into one"
    );
    if !fortran_order {
        return Ok(logits);
    }
    Ok(logits.rearranged(shape, |sequence, position, id| {
        (id * shape.positions + position) * shape.sequences + sequence
    }))
}

/// Returns the header, a Python dictionary, without its white space and with one kind of quote.
fn read_header(source: &mut Source) -> Result<String> {
    let [magic @ .., major, minor] = source.array::<{ MAGIC.len() + 2 }>()?;
    ensure!(magic == MAGIC, "it is not a .npy file");
    let len = match major {
        1 => u16::from_le_bytes(source.array()?).into(),
        2 | 3 => u32::from_le_bytes(source.array()?),
        _ => bail!("its .npy version is {major}.{minor}, and only 1 to 3 are known"),
    };
    ensure!(
        len <= MAX_HEADER_BYTES,
        "its .npy header is damaged: it claims to be {len} bytes long"
    );
    let mut header = String::from_utf8_lossy(&source.bytes(len.into())?).replace('"', "'");
    header.retain(|c| !c.is_whitespace());
    Ok(header)
}

/// The header from the value of `key` onwards.
fn field<'a>(header: &'a str, key: &str) -> Option<&'a str> {
    Some(header.split_once(&format!("'{key}':"))?.1)
}

fn boolean(value: &str) -> Option<bool> {
    match value.split([',', '}']).next()? {
        "True" => Some(true),
        "False" => Some(false),
        _ => None,
    }
}

fn dims(value: &str) -> Option<Vec<usize>> {
    let (tuple, _) = value.strip_prefix('(')?.split_once(')')?;
    // Python 2 wrote its long integers as `16L`.
    tuple
        .split_terminator(',')
        .map(|dim| dim.trim_end_matches('L').parse().ok())
        .collect()
}

fn element_type(value: &str) -> Result<(Element, ByteOrder)> {
    let Some((descr, _)) = value
        .strip_prefix('\'')
        .and_then(|rest| rest.split_once('\''))
    else {
        bail!("it holds records, but logits are float16, float32 or float64");
    };
    let order = if descr.starts_with('>') {
        ByteOrder::Big
    } else {
        ByteOrder::Little
    };
    let element = match descr.trim_start_matches(['<', '>', '=', '|']) {
        "f2" => Element::F16,
        "f4" => Element::F32,
        "f8" => Element::F64,
        "O" => bail!(
            "it holds Python objects as a pickle, which can run code when loaded; \
             save one array of floats"
        ),
        "V2" => {
            bail!(".npy does not record the type of its 2-byte items; save bfloat16 as safetensors")
        }
        _ => bail!("its dtype is {descr:?}, but logits are float16, float32 or float64"),
    };
    Ok((element, order))
}
