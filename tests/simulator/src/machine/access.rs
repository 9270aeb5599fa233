//! Loads, stores and atomics, a warp at a time.

use super::race::Accessor;
use super::space::is_shared;
use super::{LaneResult, Machine};
use crate::error::{Code, Result, require};
use crate::isa::{
    Access, Instruction, LANES, Op, Registers, SHARED_WINDOW, Source, Space, each_lane,
};

const SECTOR_BYTES: u64 = 32;

/// The distinct sectors of one warp-level request.
#[derive(Default)]
struct Sectors {
    seen: [u64; LANES],
    count: usize,
    highest: u64,
}

impl Sectors {
    #[inline]
    fn add(&mut self, address: u64) {
        let sector = address / SECTOR_BYTES;
        // Addresses mostly ascend with the lane, which needs no search.
        if sector > self.highest
            || sector < self.highest && !self.seen[..self.count].contains(&sector)
        {
            self.seen[self.count] = sector;
            self.count += 1;
            self.highest = self.highest.max(sector);
        }
    }
}

/// The value of up to 16 little-endian bytes.
#[inline]
fn value_of(bytes: &[u8]) -> u128 {
    let mut value = [0; 16];
    value[..bytes.len()].copy_from_slice(bytes);
    u128::from_le_bytes(value)
}

/// Splits what each lane has loaded among the instruction's results.
fn deliver(
    registers: &mut Registers,
    instruction: &Instruction,
    access: &Access,
    loaded: &[u128; LANES],
    active: u32,
) {
    for (&result, position) in instruction.results.iter().zip(0..) {
        let element = |all: u128| (all >> (position * access.element.bits)) as u64;
        let row = loaded.map(|all| access.element.extend(element(all)));
        registers.write(result, &row, active);
    }
}

impl Machine<'_> {
    pub(super) fn load_parameter(
        &self,
        registers: &mut Registers,
        instruction: &Instruction,
        access: &Access,
        active: u32,
    ) -> LaneResult {
        let load = |base: u64| -> Result<u128> {
            let (start, len) = (base.wrapping_add(access.offset) as usize, access.bytes());
            require!(
                start % len == 0,
                MisalignedAddress,
                "misaligned parameter at {start:#x}"
            );
            let bytes = self.launch.parameters.get(start..start.saturating_add(len));
            let beyond = || format!("out of bounds: offset {start:#x} in the parameters");
            (bytes.map(value_of)).ok_or_else(|| Code::IllegalAddress.because(beyond()))
        };
        let mut loaded = [0; LANES];
        if let Source::Immediate(base) = instruction.sources[0] {
            loaded.fill(load(base).map_err(|error| (active.trailing_zeros() as usize, error))?);
        } else {
            let bases = registers.read(instruction.sources[0]);
            for lane in each_lane(active) {
                loaded[lane] = load(bases[lane]).map_err(|error| (lane, error))?;
            }
        }
        deliver(registers, instruction, access, &loaded, active);
        Ok(())
    }

    pub(super) fn access(
        &mut self,
        registers: &mut Registers,
        instruction: &Instruction,
        access: &Access,
        warp: usize,
        active: u32,
    ) -> LaneResult {
        let sized = match access.bytes() {
            1 => Self::access_sized::<1>,
            2 => Self::access_sized::<2>,
            4 => Self::access_sized::<4>,
            8 => Self::access_sized::<8>,
            _ => Self::access_sized::<16>,
        };
        sized(self, registers, instruction, access, warp, active)
    }

    fn access_sized<const N: usize>(
        &mut self,
        registers: &mut Registers,
        instruction: &Instruction,
        access: &Access,
        warp: usize,
        active: u32,
    ) -> LaneResult {
        let element = access.element;
        let bases = registers.read(instruction.sources[0]);
        // What each lane gives, lowest operand first, and then what it gets.
        let mut values = [0u128; LANES];
        for &source in instruction.sources[1..].iter().rev() {
            for (all, operand) in values.iter_mut().zip(registers.read(source)) {
                *all = *all << element.bits | u128::from(operand & u64::MAX >> (64 - element.bits));
            }
        }
        let (reads, writes) = match instruction.op {
            Op::Load(_) => (true, false),
            Op::Store(_) => (false, true),
            _ => (true, true),
        };
        // The lanes of an atomic take their turns in no fixed order.
        let first = if reads && writes {
            self.order.next() as u32 % 32
        } else {
            0
        };

        let mut sectors = Sectors::default();
        for turn in each_lane(active.rotate_right(first)) {
            let lane = (turn + first as usize) % LANES;
            let mut address = bases[lane].wrapping_add(access.offset);
            if access.space == Space::Shared {
                address = SHARED_WINDOW + u64::from(address as u32);
            }
            let accessor = Accessor {
                warp,
                lane,
                line: instruction.line,
                coherence: access.coherence,
                reads,
                writes,
            };
            let bytes = self
                .space
                .bytes::<N>(address, access.space, &accessor, &self.clock);
            let bytes = bytes.map_err(|error| {
                let memory = if is_shared(address) {
                    "shared"
                } else {
                    "global"
                };
                let verb = accessor.verb();
                (
                    lane,
                    error.at(format!(
                        "{verb} of {N} bytes at {memory} address {address:#x}"
                    )),
                )
            })?;
            let given = std::mem::replace(&mut values[lane], value_of(bytes));
            let new = match instruction.op {
                Op::Atomic(_, update) => {
                    let [old, b, c] = [values[lane], given, given >> element.bits];
                    let extend = |value: u128| element.extend(value as u64);
                    update(extend(old), extend(b), extend(c)).into()
                }
                _ => given,
            };
            if writes {
                bytes.copy_from_slice(&new.to_le_bytes()[..N]);
            }
            if !is_shared(address) {
                sectors.add(address);
            }
        }
        let moved = sectors.count as u64 * SECTOR_BYTES;
        self.cost.bytes_read += u64::from(reads) * moved;
        self.cost.bytes_written += u64::from(writes) * moved;
        deliver(registers, instruction, access, &values, active);
        Ok(())
    }
}
