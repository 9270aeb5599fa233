//! Runs one launch: blocks one after another, and in a block each warp up to its next barrier.

mod access;
mod collective;
mod race;
mod space;
mod warp;

use std::sync::Arc;

use sampler_simulator_control::{Cost, LineCount};

use crate::error::{Code, Error, Result};
use crate::isa::{Instruction, LANES, Op, Reduction, Registers, Row};
use crate::memory::Memory;
use crate::order::Order;
use crate::ptx::Kernel;
use race::Clock;
use space::AddressSpace;
use warp::Warp;

#[derive(Clone)]
pub struct Launch {
    pub kernel: Arc<Kernel>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    pub parameters: Vec<u8>,
}

/// What a launch cost.
pub struct Report {
    pub kernel: Arc<Kernel>,
    pub cost: Cost,
    pub profile: Vec<LineCount>,
}

/// An error, and the lane that met it.
type LaneResult<T = ()> = std::result::Result<T, (usize, Error)>;

/// What the warps of a launch share.
struct Machine<'a> {
    launch: &'a Launch,
    space: AddressSpace<'a>,
    clock: Clock,
    order: Order,
    /// The coordinates of the block that is running.
    block: [u32; 3],
    cost: Cost,
    /// Issues of each instruction. Empty unless profiling.
    issues: Vec<u64>,
}

/// The coordinates of the `index`th point of a grid or a block, with x running fastest.
fn coordinates(index: u64, [x, y, _]: [u32; 3]) -> [u32; 3] {
    let (x, y) = (u64::from(x), u64::from(y));
    [index % x, index / x % y, index / x / y].map(|coordinate| coordinate as u32)
}

impl Launch {
    /// Runs to the end or the first fault. `file` is kept between launches to save allocating it.
    pub fn run(
        &self,
        memory: &mut Memory,
        file: &mut Vec<Row>,
        seed: u64,
        profile: bool,
    ) -> Result<Report> {
        let mut machine = Machine {
            launch: self,
            space: AddressSpace::new(memory, self),
            clock: Clock::default(),
            order: Order(seed),
            block: [0; 3],
            cost: Cost {
                grid: self.grid,
                block: self.block,
                dynamic_shared_bytes: self.dynamic_shared_bytes,
                ..Cost::default()
            },
            issues: vec![0; if profile { self.kernel.code.len() } else { 0 }],
        };
        let threads = self.block.iter().product::<u32>() as usize;
        let mut warps: Vec<Warp> = (0..threads.div_ceil(LANES))
            .map(|index| Warp::new(index, threads))
            .collect();
        let rows = warps.len() * self.kernel.slots;
        file.resize(file.len().max(rows), [0xcdcd_cdcd_cdcd_cdcd; LANES]);

        let mut blocks: Vec<u64> = (0..self.grid.map(u64::from).iter().product()).collect();
        machine.order.shuffle(&mut blocks);
        for block in blocks {
            machine.block = coordinates(block, self.grid);
            machine.run_block(&mut warps, file)?;
        }
        Ok(Report {
            kernel: Arc::clone(&self.kernel),
            cost: machine.cost,
            profile: by_line(&self.kernel.code, &machine.issues),
        })
    }
}

fn by_line(code: &[Instruction], issues: &[u64]) -> Vec<LineCount> {
    let mut lines: Vec<LineCount> = Vec::new();
    for (&Instruction { line, .. }, &count) in code.iter().zip(issues) {
        match lines.last_mut() {
            Some(last) if last.line == line => last.count += count,
            _ if count > 0 => lines.push(LineCount { line, count }),
            _ => {}
        }
    }
    lines
}

impl Machine<'_> {
    fn registers<'f>(&self, file: &'f mut [Row], warp: &Warp) -> Registers<'f> {
        let slots = self.launch.kernel.slots;
        Registers(&mut file[warp.index * slots..][..slots])
    }

    fn run_block(&mut self, warps: &mut [Warp], file: &mut [Row]) -> Result {
        self.space.start_block();
        self.clock.start_block(self.block);
        warps.iter_mut().for_each(Warp::restart);
        let mut barriers = 0;
        loop {
            self.order.shuffle(warps);
            for warp in warps.iter_mut() {
                let mut registers = self.registers(file, warp);
                warp.run(self, &mut registers)?;
            }
            let Some(pc) = self.common_barrier(warps)? else {
                break;
            };
            self.reduce(pc, warps, file);
            self.clock.sync_block();
            barriers += 1;
        }
        for warp in warps {
            self.cost.warp_instructions += warp.issued;
            // Ties go to more barriers, so that the order of blocks cannot change the figure.
            let cost = &mut self.cost;
            (cost.longest_warp_instructions, cost.longest_warp_barriers) =
                (cost.longest_warp_instructions, cost.longest_warp_barriers)
                    .max((warp.issued, barriers));
        }
        Ok(())
    }

    /// The barrier at which all warps wait, or `None` if all have exited.
    fn common_barrier(&self, warps: &[Warp]) -> Result<Option<usize>> {
        let Some((waiting, pc)) = warps.iter().find_map(|w| Some((w, w.barrier?))) else {
            return Ok(None);
        };
        let Some(absent) = warps.iter().find(|warp| warp.barrier != Some(pc)) else {
            return Ok(Some(pc));
        };
        let fate = match absent.barrier {
            Some(other) => format!("waits at line {}", self.launch.kernel.code[other].line),
            None => "has exited".to_owned(),
        };
        let message = format!("divergent barrier: warp {} {fate}", absent.index);
        Err(self.locate(Code::LaunchFailed.because(message), pc, waiting.index, 0))
    }

    /// Completes a `bar.red`.
    fn reduce(&self, pc: usize, warps: &[Warp], file: &mut [Row]) {
        let instruction = &self.launch.kernel.code[pc];
        let Op::Barrier(Some(reduction)) = instruction.op else {
            return;
        };
        let votes = warps.iter().map(|warp| {
            (self.registers(file, warp).mask(instruction.sources[1]) & warp.lanes).count_ones()
        });
        let count: u32 = votes.sum();
        let result = match reduction {
            Reduction::And => u64::from(count == self.launch.block.iter().product()),
            Reduction::Or => u64::from(count > 0),
            Reduction::Count => u64::from(count),
        };
        for warp in warps {
            let mut registers = self.registers(file, warp);
            registers.write(instruction.results[0], &[result; LANES], warp.lanes);
        }
    }

    fn locate(&self, error: Error, pc: usize, warp: usize, lane: usize) -> Error {
        let kernel = &self.launch.kernel;
        error.at(format!(
            "kernel {}, PTX line {}, block {:?}, thread {}",
            kernel.name,
            kernel.code[pc].line,
            self.block,
            warp * LANES + lane
        ))
    }
}
