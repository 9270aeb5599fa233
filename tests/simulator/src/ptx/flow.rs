//! The control-flow graph, and where lanes that diverge meet again.

use std::ops::Range;

use crate::isa::{Instruction, Op};

/// Basic blocks, and after them one empty block that every exit leads to.
pub struct Graph {
    pub blocks: Vec<Range<usize>>,
    pub predecessors: Vec<Vec<usize>>,
    successors: Vec<Vec<usize>>,
}

impl Graph {
    pub fn new(code: &[Instruction]) -> Self {
        let mut starts = vec![0];
        for (pc, instruction) in code.iter().enumerate() {
            if let Op::Branch(branch) = &instruction.op {
                starts.extend(&branch.targets);
            }
            if matches!(instruction.op, Op::Branch(_) | Op::Exit | Op::Trap) {
                starts.push(pc + 1);
            }
        }
        starts.sort_unstable();
        starts.dedup();
        let blocks: Vec<_> = starts.windows(2).map(|pair| pair[0]..pair[1]).collect();

        let exit = blocks.len();
        let block_at = |pc: &usize| starts.partition_point(|start| start < pc);
        let mut successors = vec![Vec::new(); exit + 1];
        let mut predecessors = vec![Vec::new(); exit + 1];
        for (index, block) in blocks.iter().enumerate() {
            let last = &code[block.end - 1];
            let guarded = last.guard.is_some();
            successors[index] = match &last.op {
                Op::Branch(branch) => {
                    let targets = branch.targets.iter().map(block_at);
                    targets.chain(guarded.then_some(index + 1)).collect()
                }
                Op::Exit if !guarded => vec![exit],
                // A trap leads nowhere, so a bounds check does not delay reconvergence.
                Op::Trap if !guarded => Vec::new(),
                _ => vec![index + 1],
            };
            for &successor in &successors[index] {
                predecessors[successor].push(index);
            }
        }
        Self {
            blocks,
            predecessors,
            successors,
        }
    }

    /// Gives each branch its immediate post-dominator.
    pub fn set_joins(&self, code: &mut [Instruction]) {
        for (block, join) in self.blocks.iter().zip(self.post_dominators()) {
            if let Op::Branch(branch) = &mut code[block.end - 1].op {
                branch.join = join.and_then(|join| Some(self.blocks.get(join)?.start));
            }
        }
    }

    /// Cooper, Harvey and Kennedy's dominator algorithm, on the reversed graph.
    fn post_dominators(&self) -> Vec<Option<usize>> {
        let exit = self.blocks.len();
        let order = self.postorder_from_exit();
        let mut rank = vec![0; exit + 1];
        for (position, &block) in order.iter().enumerate() {
            rank[block] = position;
        }
        let mut parent = vec![None; exit + 1];
        parent[exit] = Some(exit);
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in order.iter().rev().skip(1) {
                let known = self.successors[block].iter().copied();
                let common = known
                    .filter(|&s| parent[s].is_some())
                    .reduce(|mut a, mut b| {
                        while a != b {
                            let lower = if rank[a] < rank[b] { &mut a } else { &mut b };
                            *lower = parent[*lower].unwrap_or(exit);
                        }
                        a
                    });
                changed |= std::mem::replace(&mut parent[block], common) != common;
            }
        }
        parent
    }

    fn postorder_from_exit(&self) -> Vec<usize> {
        let exit = self.blocks.len();
        let mut seen = vec![false; exit + 1];
        let mut order = Vec::new();
        let mut stack = vec![(exit, self.predecessors[exit].iter())];
        while let Some((block, rest)) = stack.last_mut() {
            if let Some(&next) = rest.find(|&&next| !seen[next]) {
                seen[next] = true;
                stack.push((next, self.predecessors[next].iter()));
            } else {
                order.push(*block);
                stack.pop();
            }
        }
        order
    }
}
