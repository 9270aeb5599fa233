//! Shuffles, votes, matches, reductions and `bar.warp.sync`.

use super::{LaneResult, Machine};
use crate::error::Code;
use crate::isa::{Collective, Instruction, LANES, Registers, Row, Shuffle, each_lane, row_of};

fn member_masks(registers: &Registers, instruction: &Instruction) -> Row {
    registers.read(instruction.sources[instruction.sources.len() - 1])
}

/// Whether all lanes hold these low 32 bits.
fn all_are(row: &Row, bits: u32) -> bool {
    row.iter()
        .fold(0, |odd, value| odd | value ^ u64::from(bits)) as u32
        == 0
}

/// Every lane that the active lanes' member masks name.
pub fn members(registers: &Registers, instruction: &Instruction, active: u32) -> LaneResult<u32> {
    let masks = member_masks(registers, instruction);
    if all_are(&masks, u32::MAX) {
        return Ok(u32::MAX);
    }
    each_lane(active).try_fold(0, |all, lane| {
        let mask = masks[lane] as u32;
        if mask >> lane & 1 == 0 {
            let message = format!("the lane is not in its own member mask {mask:#010x}");
            return Err((lane, Code::LaunchFailed.because(message)));
        }
        Ok(all | mask)
    })
}

impl Machine<'_> {
    /// Runs a collective that all its members have reached.
    pub(super) fn collective(
        &mut self,
        registers: &mut Registers,
        instruction: &Instruction,
        kind: Collective,
        warp: usize,
        active: u32,
    ) -> LaneResult {
        let Instruction {
            results, sources, ..
        } = instruction;
        let masks = member_masks(registers, instruction);
        let groups = row_of(|lane| masks[lane] & u64::from(active));
        if !all_are(&groups, active) {
            check_agreement(&groups, active)?;
        }
        let votes = || u64::from(registers.mask(sources[0]));
        let per_group =
            |votes, of: fn(u64, u64) -> u64| row_of(|l| of(votes & groups[l], groups[l]));

        let row = match kind {
            Collective::Sync => {
                self.clock.sync_warp(warp, &groups, active);
                return Ok(());
            }
            Collective::All => per_group(votes(), |yes, group| (yes == group).into()),
            Collective::Any => per_group(votes(), |yes, _| (yes != 0).into()),
            Collective::Ballot => per_group(votes(), |yes, _| yes),
            Collective::MatchAny(ty) => {
                let values = registers.read(sources[0]).map(|value| ty.extend(value));
                row_of(|lane| {
                    let group = each_lane(groups[lane] as u32);
                    group
                        .filter(|&l| values[l] == values[lane])
                        .map(|l| 1 << l)
                        .sum()
                })
            }
            Collective::Reduce(join) => {
                let values = registers.read(sources[0]);
                let of = |group: u64| {
                    let words = each_lane(group as u32).map(|lane| values[lane] as u32);
                    words.reduce(join).unwrap_or(0).into()
                };
                let of_all = of(active.into());
                row_of(|lane| {
                    if groups[lane] == u64::from(active) {
                        of_all
                    } else {
                        of(groups[lane])
                    }
                })
            }
            Collective::Shuffle(mode) => {
                let (b, c) = (registers.read(sources[1]), registers.read(sources[2]));
                let (from, in_range) = source_lanes(mode, &b, &c);
                let absent = |lane: usize| (groups[lane] >> from[lane] & 1) ^ 1;
                let strays = (0..LANES).fold(0, |all, lane| all | absent(lane) << lane);
                if let Some(lane) = each_lane(strays as u32 & active).next() {
                    let message =
                        format!("a shuffle reads lane {}, which takes no part", from[lane]);
                    return Err((lane, Code::LaunchFailed.because(message)));
                }
                let values = registers.read(sources[0]);
                if let Some(&predicate) = results.get(1) {
                    registers.write(predicate, &in_range, active);
                }
                row_of(|lane| values[from[lane] as usize % LANES])
            }
        };
        registers.write(results[0], &row, active);
        Ok(())
    }
}

/// All the lanes that a mask names must give that same mask.
fn check_agreement(groups: &Row, active: u32) -> LaneResult {
    let disagrees =
        |&lane: &usize| each_lane(groups[lane] as u32).any(|l| groups[l] != groups[lane]);
    match each_lane(active).find(disagrees) {
        Some(lane) => Err((lane, Code::LaunchFailed.because("member masks disagree"))),
        None => Ok(()),
    }
}

/// The lane that `shfl.sync` reads, and whether that was in range. If not, a lane reads itself.
fn source_lanes(mode: Shuffle, b: &Row, c: &Row) -> (Row, Row) {
    let (mut from, mut in_range) = ([0; LANES], [0; LANES]);
    for i in 0..LANES {
        let (lane, b, c) = (i as i64, b[i] as i64 & 31, c[i] as i64);
        let (clamp, segment_bits) = (c & 31, c >> 8 & 31);
        let segment = lane & segment_bits;
        let limit = segment | clamp & !segment_bits;
        let at_most = |source| (source, source <= limit);
        let (source, valid) = match mode {
            Shuffle::Up => (lane - b, lane - b >= limit),
            Shuffle::Down => at_most(lane + b),
            Shuffle::Butterfly => at_most(lane ^ b),
            Shuffle::Index => at_most(segment | b & !segment_bits),
        };
        from[i] = if valid { source } else { lane } as u64;
        in_range[i] = valid.into();
    }
    (from, in_range)
}
