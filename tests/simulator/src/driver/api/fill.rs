//! Memory fills, which never wait.

use super::{NULL_STREAM, Rows};
use crate::driver::queue::Work;
use crate::driver::{Call, Handle, call};
use crate::error::{Code, require};

/// Repeats `element`, of 1, 2 or 4 bytes.
fn fill(rows: Rows, element: &[u8], stream: Handle) -> Code {
    call(Call::Use, |driver| {
        let stream = driver.stream(stream)?;
        driver.thread().calls.fills += 1;
        if rows.bytes() == 0 {
            return Ok(());
        }
        rows.check(driver)?;
        let aligned = rows
            .starts()
            .all(|to| to.is_multiple_of(element.len() as u64));
        require!(
            aligned,
            InvalidValue,
            "a misaligned fill at {:#x}",
            rows.start
        );
        let (len, pattern) = (
            rows.width,
            std::array::from_fn(|i| element[i % element.len()]),
        );
        (rows.starts()).try_for_each(|to| driver.submit(stream, Work::Fill { to, len, pattern }))
    })
}

/// Exports the fills of one element type. Their widths count elements.
macro_rules! fills {
    ($($ty:ty: $now:ident, $later:ident, $rows_now:ident, $rows_later:ident;)+) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $now(start: u64, value: $ty, width: usize) -> Code {
            $later(start, value, width, NULL_STREAM)
        }

        #[unsafe(no_mangle)]
        extern "C" fn $later(start: u64, value: $ty, width: usize, stream: Handle) -> Code {
            $rows_later(start, usize::MAX, value, width, 1, stream)
        }

        #[unsafe(no_mangle)]
        extern "C" fn $rows_now(
            start: u64, pitch: usize, value: $ty, width: usize, count: usize,
        ) -> Code {
            $rows_later(start, pitch, value, width, count, NULL_STREAM)
        }

        #[unsafe(no_mangle)]
        extern "C" fn $rows_later(
            start: u64, pitch: usize, value: $ty, width: usize, count: usize, stream: Handle,
        ) -> Code {
            let width = width.saturating_mul(size_of::<$ty>());
            fill(Rows { start, width, pitch, count }, &value.to_le_bytes(), stream)
        }
    )+};
}

fills! {
    u8: cuMemsetD8_v2, cuMemsetD8Async, cuMemsetD2D8_v2, cuMemsetD2D8Async;
    u16: cuMemsetD16_v2, cuMemsetD16Async, cuMemsetD2D16_v2, cuMemsetD2D16Async;
    u32: cuMemsetD32_v2, cuMemsetD32Async, cuMemsetD2D32_v2, cuMemsetD2D32Async;
}
