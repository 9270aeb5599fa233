//! Checking the caller's buffers, so that no launch overruns one or races with itself.

use sampler_kernels::launch::Address;

use crate::cuda::buffer::RawSpan;
use crate::cuda::{Device, DeviceSpan, DeviceValue};
use crate::error::check_room;
use crate::lmdeploy::extents::Extent;
use crate::{Error, Result};

/// A buffer, and what a call does with it.
#[derive(Clone, Copy)]
pub(super) struct Use<'a> {
    pub span: RawSpan<'a>,
    pub element_bytes: usize,
    pub is_written: bool,
}

pub(super) fn reads<T: DeviceValue>(span: DeviceSpan<'_, T>) -> Use<'_> {
    Use {
        span: span.raw,
        element_bytes: size_of::<T>(),
        is_written: false,
    }
}

pub(super) fn writes<T: DeviceValue>(span: DeviceSpan<'_, T>) -> Use<'_> {
    Use {
        is_written: true,
        ..reads(span)
    }
}

/// The address of a buffer, or null for none.
pub(super) fn address<'a, T: DeviceValue>(
    span: impl Into<Option<DeviceSpan<'a, T>>>,
) -> Address<T> {
    Address::new(span.into().map_or(0, |span| span.address()))
}

/// Refuses a buffer that is too short or on another device, or is written and overlaps another.
pub(super) fn check<'a>(
    device: &Device,
    uses: impl Iterator<Item = (Extent, Option<Use<'a>>)> + Clone,
) -> Result<()> {
    let uses = uses.filter_map(|(extent, used)| Some((extent, used?)));
    let end = |(_, len): Extent, used: &Use| {
        let bytes = len.saturating_mul(used.element_bytes);
        used.span.address.saturating_add(bytes as u64)
    };
    for (place, (extent @ (field, needed), used)) in uses.clone().enumerate() {
        used.span.check_device(field, device)?;
        check_room(field, used.span.len, needed)?;
        for (earlier_extent @ (name, _), earlier) in uses.clone().take(place) {
            let overlaps = used.span.address.max(earlier.span.address)
                < end(extent, &used).min(end(earlier_extent, &earlier));
            if overlaps && (used.is_written || earlier.is_written) {
                return Err(Error::invalid(field, format_args!("overlaps `{name}`")));
            }
        }
    }
    Ok(())
}
