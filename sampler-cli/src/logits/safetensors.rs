//! One tensor of a safetensors file.

use anyhow::{Context, Result, bail, ensure};
use safetensors::tensor::{Dtype, Metadata};

use super::source::{ByteOrder, Element, Source};
use super::{DEFAULT_TENSOR, Logits, Shape};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;
const MAX_NAMES_LISTED: usize = 8;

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
    let name = match (tensor, names.as_slice()) {
        (Some(name), _) => name,
        (None, [only]) => only,
        (None, _) => DEFAULT_TENSOR,
    };
    let Some(info) = metadata.info(name) else {
        ensure!(!names.is_empty(), "it holds no tensors");
        let listed = &names[..names.len().min(MAX_NAMES_LISTED)];
        let more = if listed.len() < names.len() {
            " and more"
        } else {
            ""
        };
        bail!("it has no tensor {name:?}; pick one with --tensor from {listed:?}{more}");
    };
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
