//! Loads, stores and atomics, a warp at a time.

use super::race::Accessor;
use super::space::is_shared;
use super::{LaneResult, Machine};
use crate::error::{Code, Error, Result, require};
use crate::isa::{
    Access, Instruction, LANES, Op, Registers, Row, SHARED_WINDOW, Slot, Source, Space, Type,
    each_lane, row_of,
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

/// The value of up to 8 little-endian bytes.
#[inline(always)]
fn word(bytes: &[u8]) -> u64 {
    let mut value = [0; 8];
    value[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(value)
}

/// Up to 16 bytes in each lane, as their low and high words.
struct Payload([Row; 2]);

impl Payload {
    /// The operands side by side, the first lowest.
    #[inline(always)]
    fn pack(registers: &Registers, operands: &[Source], bits: u32) -> Self {
        let mut words = [[0; LANES]; 2];
        for (&operand, start) in operands.iter().zip((0..).step_by(bits as usize)) {
            let (word, operand) = (&mut words[start / 64], registers.read(operand));
            for (word, operand) in word.iter_mut().zip(operand) {
                *word |= (operand & u64::MAX >> (64 - bits)) << (start % 64);
            }
        }
        Self(words)
    }

    #[inline(always)]
    fn get(&self, lane: usize) -> u128 {
        u128::from(self.0[1][lane]) << 64 | u128::from(self.0[0][lane])
    }

    #[inline(always)]
    fn set(&mut self, lane: usize, bytes: &[u8]) {
        let (low, high) = bytes.split_at(bytes.len().min(8));
        (self.0[0][lane], self.0[1][lane]) = (word(low), word(high));
    }

    /// Splits each lane's bytes among the results.
    fn deliver(&self, registers: &mut Registers, results: &[Slot], element: Type, active: u32) {
        for (&result, start) in results.iter().zip((0..).step_by(element.bits as usize)) {
            let word = &self.0[start / 64];
            let row = row_of(|lane| element.extend(word[lane] >> (start % 64)));
            registers.write(result, &row, active);
        }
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
        let load = |base: u64| -> Result<&[u8]> {
            let (start, len) = (base.wrapping_add(access.offset) as usize, access.bytes());
            require!(
                start % len == 0,
                MisalignedAddress,
                "misaligned parameter at {start:#x}"
            );
            let bytes = self.launch.parameters.get(start..start.saturating_add(len));
            let beyond = || format!("out of bounds: offset {start:#x} in the parameters");
            bytes.ok_or_else(|| Code::IllegalAddress.because(beyond()))
        };
        let mut loaded = Payload([[0; LANES]; 2]);
        if let Source::Immediate(base) = instruction.sources[0] {
            loaded.set(
                0,
                load(base).map_err(|error| (active.trailing_zeros() as usize, error))?,
            );
            loaded.0.iter_mut().for_each(|row| *row = [row[0]; LANES]);
        } else {
            let bases = registers.read(instruction.sources[0]);
            for lane in each_lane(active) {
                loaded.set(lane, load(bases[lane]).map_err(|error| (lane, error))?);
            }
        }
        loaded.deliver(registers, &instruction.results, access.element, active);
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
        // Knowing the size and the direction makes the loop over lanes much shorter.
        macro_rules! sized {
            ($reads:literal, $writes:literal) => {
                match access.bytes() {
                    1 => Self::access_sized::<1, $reads, $writes>,
                    2 => Self::access_sized::<2, $reads, $writes>,
                    4 => Self::access_sized::<4, $reads, $writes>,
                    8 => Self::access_sized::<8, $reads, $writes>,
                    _ => Self::access_sized::<16, $reads, $writes>,
                }
            };
        }
        let sized = match instruction.op {
            Op::Load(_) => sized!(true, false),
            Op::Store(_) => sized!(false, true),
            _ => sized!(true, true),
        };
        sized(self, registers, instruction, access, warp, active)
    }

    fn access_sized<const N: usize, const READS: bool, const WRITES: bool>(
        &mut self,
        registers: &mut Registers,
        instruction: &Instruction,
        access: &Access,
        warp: usize,
        active: u32,
    ) -> LaneResult {
        let element = access.element;
        let bases = registers.read(instruction.sources[0]);
        // What each lane gives, and then what it gets.
        let mut values = Payload::pack(registers, &instruction.sources[1..], element.bits);
        // The lanes of an atomic take their turns in no fixed order.
        let first = if READS && WRITES {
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
                reads: READS,
                writes: WRITES,
            };
            let bytes = self
                .space
                .bytes::<N>(address, access.space, &accessor, &self.clock);
            let bytes =
                bytes.map_err(|error| (lane, describe(error, accessor.verb(), N, address)))?;
            let mut new = values.get(lane);
            if READS {
                values.set(lane, bytes);
            }
            if let (true, Op::Atomic(_, update)) = (READS && WRITES, &instruction.op) {
                let extend = |value: u128| element.extend(value as u64);
                let (old, c) = (values.get(lane), new >> element.bits);
                new = update(extend(old), extend(new), extend(c)).into();
            }
            if WRITES {
                bytes.copy_from_slice(&new.to_le_bytes()[..N]);
            }
            if !is_shared(address) {
                sectors.add(address);
            }
        }
        let moved = sectors.count as u64 * SECTOR_BYTES;
        self.cost.bytes_read += u64::from(READS) * moved;
        self.cost.bytes_written += u64::from(WRITES) * moved;
        values.deliver(registers, &instruction.results, element, active);
        Ok(())
    }
}

#[cold]
fn describe(error: Error, verb: &str, len: usize, address: u64) -> Error {
    let memory = if is_shared(address) {
        "shared"
    } else {
        "global"
    };
    error.at(format!(
        "{verb} of {len} bytes at {memory} address {address:#x}"
    ))
}
