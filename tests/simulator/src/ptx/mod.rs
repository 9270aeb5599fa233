//! Turns PTX text into kernels that are ready to run.

mod decode;
mod flow;
mod lex;
mod parse;
mod slots;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use crate::error::{Code, Error, Result, require};
use crate::isa::{Instruction, SHARED_WINDOW, TABLE_WINDOW};
use parse::{Entry, Home, Variable};

/// Each variable has a stretch of addresses to itself, so that an overrun reaches no neighbour.
const VARIABLE_STRIDE: u64 = 1 << 22;

/// Shared memory that a kernel gets without asking for more.
pub const DEFAULT_SHARED_BYTES: u64 = 48 << 10;

pub struct Program {
    /// The PTX version, as (major, minor).
    pub version: (u32, u32),
    /// The compute capability of `.target`, such as 75.
    pub target: u32,
    pub kernels: Vec<Arc<Kernel>>,
}

pub struct Kernel {
    pub name: String,
    pub code: Vec<Instruction>,
    /// Rows in a warp's register file.
    pub slots: usize,
    /// Where each parameter lies in the block of parameters.
    pub parameters: Vec<Range<usize>>,
    /// The static variables that the code names.
    pub regions: Vec<Region>,
    /// The generic address at which every `.extern .shared` array starts.
    pub dynamic_shared: u64,
    pub static_shared_bytes: u64,
    pub max_threads: Option<u32>,
    pub required_block: Option<[u32; 3]>,
}

/// A shared array or a read-only table, at generic addresses.
#[derive(Clone)]
pub struct Region {
    pub name: String,
    pub span: Range<u64>,
    /// `None` for shared memory.
    pub contents: Option<Vec<u8>>,
}

impl Region {
    /// Whether `address` lies in this region's stretch, in bounds or not.
    pub fn is_near(&self, address: u64) -> bool {
        address.abs_diff(self.span.start) < VARIABLE_STRIDE / 2
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Code::InvalidPtx.because(message)
}

impl Program {
    pub fn load(text: &str) -> Result<Self> {
        let module = parse::module(text)?;
        let kernels = module.entries.iter().map(|entry| {
            let kernel = Kernel::new(entry, &module.variables);
            kernel.map(Arc::new).map_err(|error| error.at(entry.name))
        });
        Ok(Self {
            version: module.version,
            target: module.target,
            kernels: kernels.collect::<Result<_>>()?,
        })
    }
}

impl Kernel {
    fn new(entry: &Entry, module_variables: &[Variable]) -> Result<Self> {
        let variables = || module_variables.iter().chain(&entry.variables);
        // A variable is aligned as it asks to be and no better.
        let dynamic = variables().filter(|v| v.home == Home::DynamicShared);
        let dynamic_shared = VARIABLE_STRIDE + dynamic.map(|v| v.align).max().unwrap_or(1) as u64;

        let named = entry.symbols();
        let mut addresses = HashMap::new();
        let mut parameters: Vec<Range<usize>> = Vec::new();
        let mut regions = Vec::new();
        let mut static_shared_bytes = 0;
        for variable in variables() {
            let start = (regions.len() as u64 + 2) * VARIABLE_STRIDE + variable.align as u64;
            let mut place = |window: u64, contents| {
                regions.push(Region {
                    name: variable.name.to_owned(),
                    span: window + start..window + start + variable.size as u64,
                    contents,
                });
            };
            let address = match variable.home {
                Home::Parameter => {
                    let end = parameters.last().map_or(0, |last| last.end);
                    let offset = end.next_multiple_of(variable.align);
                    parameters.push(offset..offset + variable.size);
                    offset as u64
                }
                _ if !named.contains(variable.name) => continue,
                Home::DynamicShared => dynamic_shared,
                Home::Shared => {
                    static_shared_bytes += variable.size as u64;
                    place(SHARED_WINDOW, None);
                    start
                }
                Home::Table => {
                    place(TABLE_WINDOW, Some(variable.contents.clone()));
                    TABLE_WINDOW + start
                }
            };
            addresses.insert(variable.name, address);
        }
        let parameter_bytes = parameters.last().map_or(0, |last| last.end);
        require!(
            parameter_bytes <= 4096 && static_shared_bytes <= DEFAULT_SHARED_BYTES,
            InvalidPtx,
            "{parameter_bytes} bytes of parameters or {static_shared_bytes} of static shared \
             memory are past the limit"
        );

        let mut code = decode::entry(entry, &addresses)?;
        let graph = flow::Graph::new(&code);
        graph.set_joins(&mut code);
        Ok(Self {
            name: entry.name.to_owned(),
            slots: slots::assign(&mut code, &graph, entry.registers as usize),
            code,
            parameters,
            regions,
            dynamic_shared: SHARED_WINDOW + dynamic_shared,
            static_shared_bytes,
            max_threads: entry.max_block.map(|block| block.iter().product()),
            required_block: entry.required_block,
        })
    }
}
