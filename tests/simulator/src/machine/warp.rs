//! One warp: issuing instructions, diverging and reconverging.
//!
//! Lanes that part at a branch meet again at its immediate post-dominator. They can also meet
//! earlier: those that reach a barrier or a collective first are parked until the others come.

use super::{LaneResult, Machine, collective, coordinates};
use crate::error::{Code, Result};
use crate::isa::{Branch, Instruction, LANES, Op, Registers, Row, Special, each_lane, row_of};

/// Far more than any real warp issues: past it, the kernel counts as hung.
const WATCHDOG_INSTRUCTIONS: u64 = 1 << 27;

/// Lanes that run together from `pc` until `join`.
#[derive(Clone, Copy)]
struct Path {
    pc: usize,
    lanes: u32,
    join: usize,
}

/// The join of paths that meet only by exiting.
const NEVER: usize = usize::MAX;

pub struct Warp {
    pub index: usize,
    /// The lanes that exist: all, except at the end of an odd-sized block.
    pub lanes: u32,
    pub issued: u64,
    /// The barrier at which the whole warp waits.
    pub barrier: Option<usize>,
    /// The last runs. Below it are the arms still to run, and the paths that they will rejoin.
    paths: Vec<Path>,
    /// Instructions, and the lanes that wait there for the rest of their mask.
    parked: Vec<(usize, u32)>,
}

impl Warp {
    pub fn new(index: usize, threads: usize) -> Self {
        Self {
            index,
            lanes: u32::MAX >> (LANES - LANES.min(threads - index * LANES)),
            issued: 0,
            barrier: None,
            paths: Vec::new(),
            parked: Vec::new(),
        }
    }

    pub fn restart(&mut self) {
        self.issued = 0;
        self.paths = vec![Path {
            pc: 0,
            lanes: self.lanes,
            join: NEVER,
        }];
    }

    /// Runs until the warp has reached a barrier or has exited.
    pub fn run(&mut self, machine: &mut Machine, registers: &mut Registers) -> Result {
        let code = &machine.launch.kernel.code;
        self.barrier = None;
        while let (None, Some(path)) = (self.barrier, self.paths.last_mut()) {
            let Path { pc, lanes, join } = *path;
            if lanes == 0 || pc == join {
                self.paths.pop();
                continue;
            }
            path.pc += 1;
            self.issued += 1;
            if let Some(issues) = machine.issues.get_mut(pc) {
                *issues += 1;
            }
            if let Err((lane, error)) = self.issue(machine, registers, &code[pc], pc, lanes) {
                return Err(machine.locate(error, pc, self.index, lane));
            }
        }
        let Some(&(pc, lanes)) = self.parked.first() else {
            return Ok(());
        };
        let what = match code[pc].op {
            Op::Barrier(_) => "barrier",
            _ => "collective",
        };
        let message = format!("divergent {what}: only lanes {lanes:#010x} of the warp reach it");
        let lane = lanes.trailing_zeros() as usize;
        Err(machine.locate(Code::LaunchFailed.because(message), pc, self.index, lane))
    }

    #[inline]
    fn issue(
        &mut self,
        machine: &mut Machine,
        registers: &mut Registers,
        instruction: &Instruction,
        pc: usize,
        lanes: u32,
    ) -> LaneResult {
        let Instruction {
            results, sources, ..
        } = instruction;
        let active = (instruction.guard).map_or(lanes, |guard| lanes & registers.mask(guard));
        match &instruction.op {
            _ if active == 0 => {}
            Op::Compute(compute) => {
                let row = (compute.run)(registers, sources);
                registers.write(results[0], &row, active);
            }
            Op::Carrying(both) => {
                let rows = both.map(|compute| (compute.run)(registers, sources));
                for (&result, row) in results.iter().zip(&rows) {
                    registers.write(result, row, active);
                }
            }
            Op::Combined(compare, join) => {
                let holds = (compare.run)(registers, &sources[..2]);
                let other = registers.read(sources[2]);
                // A second result joins the comparison's complement.
                for (&result, flip) in results.iter().zip(0..) {
                    let row = row_of(|lane| join(holds[lane] ^ flip, other[lane]));
                    registers.write(result, &row, active);
                }
            }
            Op::Pack(bits) => {
                let mut whole = [0; LANES];
                for &source in sources.iter().rev() {
                    for (whole, part) in whole.iter_mut().zip(registers.read(source)) {
                        *whole = *whole << bits | part & ((1 << bits) - 1);
                    }
                }
                registers.write(results[0], &whole, active);
            }
            Op::Unpack(bits) => {
                let whole = registers.read(sources[0]);
                for (&result, position) in results.iter().zip(0..) {
                    let part = row_of(|lane| whole[lane] >> (position * bits));
                    registers.write(result, &part, active);
                }
            }
            Op::Special(special) => {
                registers.write(results[0], &self.special(machine, *special), active);
            }
            Op::LoadParameter(access) => {
                machine.load_parameter(registers, instruction, access, active)?;
            }
            Op::Load(access) | Op::Store(access) | Op::Atomic(access, _) => {
                machine.access(registers, instruction, access, self.index, active)?;
            }
            Op::Collective(kind) => {
                let members = collective::members(registers, instruction, active)? & self.lanes;
                if let Some(active) = self.gather(pc, active, members) {
                    machine.collective(registers, instruction, *kind, self.index, active)?;
                }
            }
            Op::Barrier(_) => self.barrier = self.gather(pc, active, self.lanes).map(|_| pc),
            Op::Branch(branch) => self.branch(registers, instruction, branch, active)?,
            Op::Exit => self.retire(active),
            Op::Trap => return Err(fault(active, Code::LaunchFailed, "trap, as from a panic")),
        }
        Ok(())
    }

    fn special(&self, machine: &Machine, special: Special) -> Row {
        let launch = machine.launch;
        let thread = |lane| (self.index * LANES + lane) as u64;
        let everywhere = |value: u32| [value.into(); LANES];
        match special {
            Special::Thread(0) if launch.block[1..] == [1, 1] => row_of(thread),
            Special::Thread(axis) => row_of(|l| coordinates(thread(l), launch.block)[axis].into()),
            Special::BlockSize(axis) => everywhere(launch.block[axis]),
            Special::Block(axis) => everywhere(machine.block[axis]),
            Special::GridSize(axis) => everywhere(launch.grid[axis]),
            Special::Lane(of_lane) => row_of(|lane| of_lane(lane as u32).into()),
        }
    }

    fn branch(
        &mut self,
        registers: &Registers,
        instruction: &Instruction,
        branch: &Branch,
        taken: u32,
    ) -> LaneResult {
        if self.issued > WATCHDOG_INSTRUCTIONS {
            return Err(fault(
                taken,
                Code::LaunchTimeout,
                "the warp seems to loop for ever",
            ));
        }
        let top = self.paths.len() - 1;
        let path = self.paths[top];
        if taken == path.lanes && instruction.sources.is_empty() {
            self.paths[top].pc = branch.targets[0];
            return Ok(());
        }
        if branch.uniform {
            return Err(fault(
                taken,
                Code::LaunchFailed,
                "lanes diverge at a `bra.uni`",
            ));
        }

        let join = branch.join.unwrap_or(NEVER);
        self.paths[top].pc = join;
        if join == path.join {
            // The path below already waits there. This keeps the stack flat in a loop.
            self.paths.pop();
        }
        let first_arm = self.paths.len();
        let mut send = |pc, lanes| match self.paths[first_arm..].iter_mut().find(|p| p.pc == pc) {
            Some(arm) => arm.lanes |= lanes,
            None => self.paths.push(Path { pc, lanes, join }),
        };
        send(path.pc, path.lanes & !taken);
        let Some(&index) = instruction.sources.first() else {
            send(branch.targets[0], taken);
            return Ok(());
        };
        let indices = registers.read(index);
        for lane in each_lane(taken) {
            let Some(&target) = branch.targets.get(indices[lane] as u32 as usize) else {
                return Err(fault(
                    1 << lane,
                    Code::LaunchFailed,
                    "`brx.idx` is past its table",
                ));
            };
            send(target, 1 << lane);
        }
        Ok(())
    }

    fn retire(&mut self, lanes: u32) {
        self.paths.iter_mut().for_each(|path| path.lanes &= !lanes);
    }

    /// All lanes at `pc`, once they include `members`. Until then the arrivals are parked.
    fn gather(&mut self, pc: usize, arriving: u32, members: u32) -> Option<u32> {
        let earlier = self.parked.iter().position(|&(at, _)| at == pc);
        let present = arriving | earlier.map_or(0, |i| self.parked.swap_remove(i).1);
        if members & !present != 0 {
            self.retire(arriving);
            self.parked.push((pc, present));
            return None;
        }
        // The parked lanes go on with the arrivals, through every join that those have ahead.
        for path in self
            .paths
            .iter_mut()
            .filter(|path| path.lanes & arriving != 0)
        {
            path.lanes |= present;
        }
        Some(present)
    }
}

/// A fault of the lowest of `lanes`.
fn fault(lanes: u32, code: Code, message: &str) -> (usize, crate::error::Error) {
    (lanes.trailing_zeros() as usize, code.because(message))
}
