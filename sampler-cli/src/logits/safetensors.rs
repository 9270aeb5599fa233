//! One tensor of a safetensors file.

use anyhow::{Context, Result, bail, ensure};
use safetensors::tensor::{Dtype, Metadata};

use super::source::{ByteOrder, Element, Source};
use super::{Logits, Shape, choose_tensor};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

pub fn read(mut source: Source, tensor: Option<&str>) -> Result<Logits> {
    let len = u64::from_le_bytes(source.array()?);
    ensure!(
        len <= MAX_HEADER_BYTES,
        "its safetensors header is damaged: it claims to be {len} bytes long"
    );
    // Parsing also checks that each tensor's offsets agree with its shape.
    let metadata: Metadata =
        serde_json::from_slice(&source.bytes(len)?).context("its safetensors header is damaged")?;

    let names = metadata.offset_keys();
    let name = choose_tensor(&Vec::from_iter(names.iter().map(String::as_str)), tensor)?;
    let info = metadata.info(name).context("its header is damaged")?;
    let element = match info.dtype {
        Dtype::F16 => Element::F16,
        Dtype::BF16 => Element::Bf16,
        Dtype::F32 => Element::F32,
        Dtype::F64 => Element::F64,
        other => bail!("tensor {name:?} is {other}, but logits are F16, BF16, F32 or F64"),
    };
    let shape = Shape::new(&info.shape)?;

    let (start, end) = info.data_offsets;
    source.skip(start as u64)?;
    let values = source.values(element, ByteOrder::Little, shape.len())?;
    source.skip((metadata.data_len() - end) as u64)?;
    Ok(Logits { values, shape })
}
