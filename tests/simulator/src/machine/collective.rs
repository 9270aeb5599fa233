//! Shuffles, votes, matches and `bar.warp.sync`.

use super::{LaneResult, Machine};
use crate::error::Code;
use crate::isa::{Collective, Instruction, LANES, Registers, Row, Shuffle, each_lane};

/// Every lane that the active lanes' member masks name.
pub fn members(masks: &Row, active: u32) -> LaneResult<u32> {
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
        let masks = registers.read(sources[sources.len() - 1]);
        let groups = masks.map(|mask| mask as u32 & active);
        if groups != [active; LANES] {
            check_agreement(&groups, active)?;
        }

        let row = match kind {
            Collective::Sync => {
                self.clock.sync_warp(warp, &groups, active);
                return Ok(());
            }
            Collective::All | Collective::Any | Collective::Ballot => {
                let votes = registers.mask(sources[0]);
                groups.map(|group| match kind {
                    Collective::All => u64::from(votes & group == group),
                    Collective::Any => u64::from(votes & group != 0),
                    _ => u64::from(votes & group),
                })
            }
            Collective::MatchAny(ty) => {
                let values = registers.read(sources[0]).map(|value| ty.extend(value));
                std::array::from_fn(|lane| {
                    let equal = each_lane(groups[lane]).filter(|&l| values[l] == values[lane]);
                    equal.map(|l| 1 << l).sum()
                })
            }
            Collective::Shuffle(mode) => {
                let [values, b, c] = [0, 1, 2].map(|i| registers.read(sources[i]));
                let (mut row, mut in_range) = ([0; LANES], [0; LANES]);
                for lane in each_lane(active) {
                    let source = source_lane(mode, lane as i32, b[lane] as i32, c[lane] as i32);
                    in_range[lane] = source.is_some().into();
                    let source = source.unwrap_or(lane);
                    if groups[lane] >> source & 1 == 0 {
                        let message = format!("a shuffle reads lane {source}, which takes no part");
                        return Err((lane, Code::LaunchFailed.because(message)));
                    }
                    row[lane] = values[source];
                }
                if let Some(&predicate) = results.get(1) {
                    registers.write(predicate, &in_range, active);
                }
                row
            }
        };
        registers.write(results[0], &row, active);
        Ok(())
    }
}

/// All the lanes that a mask names must give that same mask.
fn check_agreement(groups: &[u32; LANES], active: u32) -> LaneResult {
    let disagrees = |&lane: &usize| each_lane(groups[lane]).any(|l| groups[l] != groups[lane]);
    match each_lane(active).find(disagrees) {
        Some(lane) => Err((lane, Code::LaunchFailed.because("member masks disagree"))),
        None => Ok(()),
    }
}

/// The lane that `shfl.sync` reads, or `None` if that is outside the lane's segment.
fn source_lane(mode: Shuffle, lane: i32, b: i32, c: i32) -> Option<usize> {
    let (b, clamp, segment_bits) = (b & 31, c & 31, c >> 8 & 31);
    let segment = lane & segment_bits;
    let limit = segment | clamp & !segment_bits;
    let source = match mode {
        Shuffle::Up => return (lane - b >= limit).then(|| (lane - b) as usize),
        Shuffle::Down => lane + b,
        Shuffle::Butterfly => lane ^ b,
        Shuffle::Index => segment | b & !segment_bits,
    };
    (source <= limit).then_some(source as usize)
}
