//! The memory that one launch sees, and the checks on each access to it.

use std::collections::HashMap;
use std::ops::Range;

use super::Launch;
use super::race::{Accessor, Clock, Shadow};
use crate::error::{Code, Error, Result, require};
use crate::isa::{Coherence, SHARED_WINDOW, Space, TABLE_WINDOW};
use crate::memory::{INITIALISED, Memory, PAGE_BYTES, Page, uninitialised};
use crate::ptx::Region;

// Flags of a byte that last for one launch.
const WRITTEN: u8 = 2;
const READ_AS_CONSTANT: u8 = 4;

const RECENT_PAGES: usize = 251;

pub fn is_shared(address: u64) -> bool {
    (SHARED_WINDOW..TABLE_WINDOW).contains(&address)
}

#[derive(Clone, Copy, PartialEq)]
enum Backing {
    Allocation,
    Shared,
    Table,
}

/// A page that the launch has touched.
struct OpenPage {
    number: u64,
    backing: Backing,
    /// The span of the allocation or variable that the page is part of.
    bounds: Range<u64>,
    page: Box<Page>,
    shadow: Shadow,
}

pub struct AddressSpace<'a> {
    memory: &'a mut Memory,
    regions: Vec<Region>,
    pages: Vec<OpenPage>,
    by_number: HashMap<u64, usize>,
    /// A direct-mapped cache of `by_number`.
    recent: [(u64, usize); RECENT_PAGES],
    shared_pages: Vec<usize>,
}

impl<'a> AddressSpace<'a> {
    pub fn new(memory: &'a mut Memory, launch: &Launch) -> Self {
        let start = launch.kernel.dynamic_shared;
        let mut regions = launch.kernel.regions.clone();
        regions.push(Region {
            name: "dynamic shared memory".to_owned(),
            span: start..start + u64::from(launch.dynamic_shared_bytes),
            contents: None,
        });
        Self {
            memory,
            regions,
            pages: Vec::new(),
            by_number: HashMap::new(),
            recent: [(u64::MAX, 0); RECENT_PAGES],
            shared_pages: Vec::new(),
        }
    }

    /// Gives the next block fresh shared memory.
    pub fn start_block(&mut self) {
        for &index in &self.shared_pages {
            self.pages[index].page.flags.fill(0);
            self.pages[index].shadow.clear();
        }
    }

    /// Checks and records an access, and returns its bytes.
    #[inline(always)]
    pub fn bytes<const N: usize>(
        &mut self,
        address: u64,
        space: Space,
        accessor: &Accessor,
        clock: &Clock,
    ) -> Result<&mut [u8]> {
        require!(
            address.is_multiple_of(N as u64),
            MisalignedAddress,
            "misaligned"
        );
        require!(
            space != Space::Global || !is_shared(address),
            IllegalAddress,
            "a global access to shared memory"
        );
        let number = address / PAGE_BYTES as u64;
        let index = match self.recent[number as usize % RECENT_PAGES] {
            (recent, index) if recent == number => index,
            _ => self.open(address, N)?,
        };
        let bounds = &self.pages[index].bounds;
        if address < bounds.start || address + N as u64 > bounds.end {
            return Err(self.out_of_bounds(address, N));
        }

        let open = &mut self.pages[index];
        let offset = address as usize % PAGE_BYTES;
        let flags = &mut open.page.flags[offset..offset + N];
        let (any, all) = (flags.iter()).fold((0, !0), |(any, all), flag| (any | flag, all & flag));
        let mut marks = 0;
        if accessor.writes {
            require!(
                open.backing != Backing::Table,
                IllegalAddress,
                "tables are read-only"
            );
            marks = INITIALISED | WRITTEN;
        }
        if accessor.coherence == Coherence::ReadOnly {
            marks = READ_AS_CONSTANT;
        } else if open.backing != Backing::Table {
            open.shadow.record::<N>(offset, accessor, clock)?;
        }
        require!(
            !(any | marks) & (WRITTEN | READ_AS_CONSTANT) != 0,
            LaunchFailed,
            "the launch both writes this memory and reads it through `ld.global.nc`"
        );
        if accessor.reads && all & INITIALISED == 0 {
            return Err(uninitialised());
        }
        flags.iter_mut().for_each(|flag| *flag |= marks);
        Ok(&mut open.page.bytes[offset..offset + N])
    }

    #[cold]
    fn open(&mut self, address: u64, len: usize) -> Result<usize> {
        let number = address / PAGE_BYTES as u64;
        let index = match self.by_number.get(&number) {
            Some(&index) => index,
            None => {
                let (backing, bounds, page) = self.fetch(address, len)?;
                if backing == Backing::Shared {
                    self.shared_pages.push(self.pages.len());
                }
                self.by_number.insert(number, self.pages.len());
                self.pages.push(OpenPage {
                    number,
                    backing,
                    bounds,
                    page,
                    shadow: Shadow::default(),
                });
                self.pages.len() - 1
            }
        };
        self.recent[number as usize % RECENT_PAGES] = (number, index);
        Ok(index)
    }

    fn fetch(&mut self, address: u64, len: usize) -> Result<(Backing, Range<u64>, Box<Page>)> {
        let number = address / PAGE_BYTES as u64;
        let Some(region) = self.regions.iter().find(|region| region.is_near(address)) else {
            let allocation = self.memory.find(address, len)?;
            let page = allocation.take_page(number);
            return Ok((Backing::Allocation, allocation.span.clone(), page));
        };
        let Some(contents) = &region.contents else {
            return Ok((Backing::Shared, region.span.clone(), Page::new(None)));
        };
        let mut page = Page::new(Some([0; 4]));
        for (byte, at) in page.bytes.iter_mut().zip(number * PAGE_BYTES as u64..) {
            let offset = at.wrapping_sub(region.span.start) as usize;
            *byte = contents.get(offset).copied().unwrap_or(0);
        }
        Ok((Backing::Table, region.span.clone(), page))
    }

    #[cold]
    fn out_of_bounds(&mut self, address: u64, len: usize) -> Error {
        let Some(Region { name, span, .. }) = self.regions.iter().find(|r| r.is_near(address))
        else {
            let found = self.memory.find(address, len);
            return found.err().expect("allocations share no page");
        };
        let (offset, size) = (
            address.wrapping_sub(span.start) as i64,
            span.end - span.start,
        );
        Code::IllegalAddress.because(format!(
            "out of bounds: offset {offset} in {name} of {size} bytes"
        ))
    }
}

impl Drop for AddressSpace<'_> {
    fn drop(&mut self) {
        for open in self.pages.drain(..) {
            if open.backing == Backing::Allocation {
                let allocation = self.memory.find(open.bounds.start, 1);
                let allocation = allocation.expect("nothing is freed during a launch");
                allocation.put_back(open.number, open.page, WRITTEN);
            }
        }
    }
}
