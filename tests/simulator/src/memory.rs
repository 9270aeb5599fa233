//! Device and pinned allocations, and the copies between them.

use std::alloc::{self, Layout};
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::slice;

use crate::error::{Code, Error, Result, require};

pub const PAGE_BYTES: usize = 4096;
pub const DEVICE_BYTES: u64 = 80 << 30;

/// Far from any host address, so that the host crashes if it follows a device pointer.
const DEVICE_BASE: u64 = 1 << 56;
/// Unmapped space between device allocations.
const GAP: u64 = 1 << 20;
/// All that `cuMemAlloc` promises, and so all that it gives.
const ALIGNMENT: u64 = 256;
/// What fresh pinned memory holds, so that nothing can rely on zeros.
const POISON: u8 = 0xcd;

/// The bit of [`Page::flags`] that says that a byte has been written.
pub const INITIALISED: u8 = 1;

pub struct Page {
    pub bytes: [u8; PAGE_BYTES],
    pub flags: [u8; PAGE_BYTES],
}

impl Page {
    /// A page that repeats `pattern`, or is uninitialised without one.
    pub fn new(pattern: Option<[u8; 4]>) -> Box<Self> {
        let bytes = pattern.unwrap_or([POISON; 4]);
        Box::new(Self {
            bytes: std::array::from_fn(|i| bytes[i % 4]),
            flags: [if pattern.is_some() { INITIALISED } else { 0 }; PAGE_BYTES],
        })
    }
}

/// Splits a span at page edges into page numbers, ranges in the page, and ranges in the span.
fn pieces(address: u64, len: usize) -> impl Iterator<Item = (u64, Range<usize>, Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let at = address + done as u64;
        let start = at as usize % PAGE_BYTES;
        let count = (PAGE_BYTES - start).min(len - done);
        done += count;
        let page = at / PAGE_BYTES as u64;
        (count > 0).then_some((page, start..start + count, done - count..done))
    })
}

/// Host memory at a fixed address. The program writes to it unseen, so it counts as initialised.
struct Pinned {
    address: usize,
    layout: Layout,
}

impl Pinned {
    fn new(len: usize) -> Option<Self> {
        let layout = Layout::from_size_align(len, PAGE_BYTES).ok()?;
        let layout = layout.pad_to_align();
        // SAFETY: `allocate` refuses a length of zero.
        let pointer = unsafe { alloc::alloc(layout) };
        if pointer.is_null() {
            return None;
        }
        // SAFETY: these bytes have just been allocated.
        unsafe { pointer.write_bytes(POISON, layout.size()) };
        let address = pointer.expose_provenance();
        Some(Self { address, layout })
    }

    fn bytes(&mut self, address: u64, len: usize) -> &mut [u8] {
        let address = address as usize;
        assert!(self.address <= address && address + len <= self.address + self.layout.size());
        // SAFETY: the span is inside this allocation. As with a card, the program must leave
        // alone the bytes that enqueued work uses.
        unsafe { slice::from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(address), len) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        let pointer = std::ptr::with_exposed_provenance_mut(self.address);
        // SAFETY: `new` allocated this pointer with this layout.
        unsafe { alloc::dealloc(pointer, self.layout) };
    }
}

enum Storage {
    /// Pages exist once touched. Until then they hold the last fill of the whole allocation.
    Device {
        pages: HashMap<u64, Box<Page>>,
        background: Option<[u8; 4]>,
    },
    Pinned(Pinned),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Device,
    Pinned,
}

pub struct Allocation {
    pub span: Range<u64>,
    storage: Storage,
}

impl Allocation {
    pub fn kind(&self) -> Kind {
        match self.storage {
            Storage::Device { .. } => Kind::Device,
            Storage::Pinned(_) => Kind::Pinned,
        }
    }

    /// Visits a span piece by piece: its range in the span, its bytes and their flags.
    fn visit(
        &mut self,
        address: u64,
        len: usize,
        mut visit: impl FnMut(Range<usize>, &mut [u8], &mut [u8]),
    ) {
        for (number, in_page, in_span) in pieces(address, len) {
            match &mut self.storage {
                Storage::Device { pages, background } => {
                    let page = pages.entry(number);
                    let Page { bytes, flags } =
                        &mut **page.or_insert_with(|| Page::new(*background));
                    visit(in_span, &mut bytes[in_page.clone()], &mut flags[in_page]);
                }
                Storage::Pinned(pinned) => {
                    let bytes = pinned.bytes(address + in_span.start as u64, in_span.len());
                    visit(in_span, bytes, &mut [INITIALISED; PAGE_BYTES][in_page]);
                }
            }
        }
    }

    /// Lends a page to a launch, which returns it with [`Self::put_back`].
    pub fn take_page(&mut self, number: u64) -> Box<Page> {
        match &mut self.storage {
            Storage::Device { pages, background } => pages
                .remove(&number)
                .unwrap_or_else(|| Page::new(*background)),
            Storage::Pinned(pinned) => {
                let mut page = Page::new(Some([0; 4]));
                let bytes = pinned.bytes(number * PAGE_BYTES as u64, PAGE_BYTES);
                page.bytes.copy_from_slice(bytes);
                page
            }
        }
    }

    /// Takes a page back. The flag `written` marks the bytes that changed.
    pub fn put_back(&mut self, number: u64, mut page: Box<Page>, written: u8) {
        match &mut self.storage {
            Storage::Device { pages, .. } => {
                page.flags.iter_mut().for_each(|flag| *flag &= INITIALISED);
                pages.insert(number, page);
            }
            Storage::Pinned(pinned) => {
                for i in (0..PAGE_BYTES).filter(|&i| page.flags[i] & written != 0) {
                    pinned.bytes(number * PAGE_BYTES as u64 + i as u64, 1)[0] = page.bytes[i];
                }
            }
        }
    }
}

#[derive(Default)]
pub struct Memory {
    live: BTreeMap<u64, Allocation>,
    /// Start and end of what has been freed. Device addresses are never used again.
    freed: BTreeMap<u64, u64>,
    device_space_used: u64,
}

impl Memory {
    pub fn free_bytes(&self) -> u64 {
        let on_device = self.live.values().filter(|a| a.kind() == Kind::Device);
        DEVICE_BYTES - on_device.map(|a| a.span.end - a.span.start).sum::<u64>()
    }

    pub fn allocate(&mut self, kind: Kind, len: usize) -> Result<u64> {
        require!(len > 0, InvalidValue, "an allocation of 0 bytes");
        if len as u64 > self.free_bytes() {
            return Err(Code::OutOfMemory.into());
        }
        let (start, storage) = match kind {
            Kind::Device => {
                let start = DEVICE_BASE + self.device_space_used + ALIGNMENT;
                self.device_space_used += (len as u64).next_multiple_of(GAP) + GAP;
                let (pages, background) = Default::default();
                (start, Storage::Device { pages, background })
            }
            Kind::Pinned => {
                let pinned = Pinned::new(len).ok_or(Code::OutOfMemory)?;
                (pinned.address as u64, Storage::Pinned(pinned))
            }
        };
        let span = start..start + len as u64;
        self.live.insert(start, Allocation { span, storage });
        Ok(start)
    }

    pub fn free(&mut self, kind: Kind, address: u64) -> Result {
        let allocation = self.live.get(&address).filter(|a| a.kind() == kind);
        let Some(allocation) = allocation else {
            let message = format!("freeing {address:#x}, which is no live {kind:?} allocation");
            return Err(Code::InvalidValue.because(message));
        };
        self.freed.insert(address, allocation.span.end);
        self.live.remove(&address);
        Ok(())
    }

    pub fn free_all(&mut self) {
        let live = std::mem::take(&mut self.live).into_values();
        self.freed.extend(live.map(|a| (a.span.start, a.span.end)));
    }

    /// The allocation that holds all of a span.
    pub fn find(&mut self, address: u64, len: usize) -> Result<&mut Allocation> {
        let end = address.saturating_add(len as u64);
        let below = self.live.range_mut(..=address).next_back().map(|(_, a)| a);
        let freed = self.freed.range(..=address).next_back();
        let cause = match below {
            Some(allocation) if end <= allocation.span.end => return Ok(allocation),
            _ if freed.is_some_and(|(_, &end)| address < end) => "use after free".to_owned(),
            Some(Allocation { span, .. }) if address < span.end + GAP / 2 => format!(
                "out of bounds: offset {} in an allocation of {} bytes",
                address - span.start,
                span.end - span.start
            ),
            _ => "out of bounds: outside every allocation".to_owned(),
        };
        Err(Code::IllegalAddress.because(cause))
    }

    pub fn write(&mut self, address: u64, data: &[u8]) -> Result {
        let allocation = self.find(address, data.len())?;
        allocation.visit(address, data.len(), |range, bytes, flags| {
            bytes.copy_from_slice(&data[range]);
            flags.fill(INITIALISED);
        });
        Ok(())
    }

    /// Reads for the host, which must not be given uninitialised bytes.
    pub fn read(&mut self, address: u64, len: usize) -> Result<Vec<u8>> {
        let (bytes, flags) = self.read_with_flags(address, len)?;
        match flags.iter().position(|&flag| flag == 0) {
            Some(offset) => Err(uninitialised().at(format!("byte {offset} from {address:#x}"))),
            None => Ok(bytes),
        }
    }

    fn read_with_flags(&mut self, address: u64, len: usize) -> Result<(Vec<u8>, Vec<u8>)> {
        let (mut all_bytes, mut all_flags) = (Vec::new(), Vec::new());
        self.find(address, len)?
            .visit(address, len, |_, bytes, flags| {
                all_bytes.extend_from_slice(bytes);
                all_flags.extend_from_slice(flags);
            });
        Ok((all_bytes, all_flags))
    }

    /// Within the device, bytes that were uninitialised stay so.
    pub fn copy(&mut self, to: u64, from: u64, len: usize) -> Result {
        if self.find(to, len)?.kind() == Kind::Pinned {
            let bytes = self.read(from, len)?;
            return self.write(to, &bytes);
        }
        let (all_bytes, all_flags) = self.read_with_flags(from, len)?;
        self.find(to, len)?.visit(to, len, |range, bytes, flags| {
            bytes.copy_from_slice(&all_bytes[range.clone()]);
            flags.copy_from_slice(&all_flags[range]);
        });
        Ok(())
    }

    /// Gives the byte at address `a` the value `pattern[a % 4]`.
    pub fn fill(&mut self, address: u64, len: usize, pattern: [u8; 4]) -> Result {
        let allocation = self.find(address, len)?;
        let whole = allocation.span == (address..address + len as u64);
        if let (true, Storage::Device { pages, background }) = (whole, &mut allocation.storage) {
            pages.clear();
            *background = Some(pattern);
            return Ok(());
        }
        allocation.visit(address, len, |range, bytes, flags| {
            for (byte, offset) in bytes.iter_mut().zip(range) {
                *byte = pattern[(address as usize + offset) % 4];
            }
            flags.fill(INITIALISED);
        });
        Ok(())
    }
}

pub fn uninitialised() -> Error {
    Code::LaunchFailed.because("uninitialised memory is read")
}
