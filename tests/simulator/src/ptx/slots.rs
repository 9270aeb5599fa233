//! Packs tens of thousands of virtual registers into a register file that stays in the cache.
//!
//! Sharing a slot is sound under divergence, because a write changes only the active lanes.

use super::flow::Graph;
use crate::isa::{Instruction, Slot};

#[derive(Clone, Default)]
struct Usage {
    /// The first and last instruction at which the register may be live.
    interval: Option<(usize, usize)>,
    /// Blocks that read it before they write it.
    live_into: Vec<usize>,
    /// Blocks that write it, in ascending order.
    written_in: Vec<usize>,
}

impl Usage {
    fn cover(&mut self, pc: usize) {
        let (first, last) = self.interval.unwrap_or((pc, pc));
        self.interval = Some((first.min(pc), last.max(pc)));
    }
}

fn reads(instruction: &mut Instruction) -> impl Iterator<Item = &mut Slot> {
    let sources = instruction.sources.iter_mut().chain(&mut instruction.guard);
    sources.filter_map(|source| source.slot_mut())
}

/// Renames registers `0..registers` to slots, and returns the number of slots.
pub fn assign(code: &mut [Instruction], graph: &Graph, registers: usize) -> usize {
    let usages = liveness(code, graph, registers);
    let mut starting = vec![Vec::new(); code.len()];
    let mut ending = vec![Vec::new(); code.len()];
    for (register, usage) in usages.iter().enumerate() {
        if let Some((first, last)) = usage.interval {
            starting[first].push(register);
            ending[last].push(register);
        }
    }

    let mut slot_of = vec![0; usages.len()];
    let (mut free, mut count) = (Vec::new(), 0);
    for (pc, instruction) in code.iter_mut().enumerate() {
        for &register in &starting[pc] {
            slot_of[register] = free.pop().unwrap_or_else(|| {
                count += 1;
                count - 1
            });
        }
        let rename = |register: &mut Slot| *register = slot_of[*register as usize];
        reads(instruction).for_each(rename);
        instruction.results.iter_mut().for_each(rename);
        free.extend(ending[pc].iter().map(|&register| slot_of[register]));
    }
    count as usize
}

fn liveness(code: &mut [Instruction], graph: &Graph, registers: usize) -> Vec<Usage> {
    let mut usages = vec![Usage::default(); registers];
    for (block, range) in graph.blocks.iter().enumerate() {
        for pc in range.clone() {
            for &mut register in reads(&mut code[pc]) {
                let usage = &mut usages[register as usize];
                usage.cover(pc);
                if usage.written_in.last() != Some(&block) {
                    usage.live_into.push(block);
                }
            }
            for &register in &code[pc].results {
                let usage = &mut usages[register as usize];
                usage.cover(pc);
                // A guarded write may leave the old value in place.
                if code[pc].guard.is_none() {
                    usage.written_in.push(block);
                }
            }
        }
    }

    // Walk back from each read to the writes that reach it.
    let mut visited_for = vec![usize::MAX; graph.blocks.len()];
    for (register, usage) in usages.iter_mut().enumerate() {
        while let Some(block) = usage.live_into.pop() {
            if std::mem::replace(&mut visited_for[block], register) == register {
                continue;
            }
            usage.cover(graph.blocks[block].start);
            for &before in &graph.predecessors[block] {
                usage.cover(graph.blocks[before].end - 1);
                if usage.written_in.binary_search(&before).is_err() {
                    usage.live_into.push(before);
                }
            }
        }
    }
    usages
}
