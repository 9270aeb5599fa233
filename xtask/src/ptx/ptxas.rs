//! What NVIDIA's assembler says that each kernel needs.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result};

use crate::{tools, workspace};

/// The resources of one kernel on one architecture.
#[derive(Debug, Default, PartialEq)]
pub struct Resources {
    pub name: String,
    /// Registers per thread.
    pub registers: u32,
    /// Static shared memory per block. A launch's dynamic shared memory comes on top.
    pub shared_bytes: u32,
    pub stack_bytes: u32,
    /// Spill stores and spill loads together.
    pub spill_bytes: u32,
}

impl Resources {
    pub fn uses_local_memory(&self) -> bool {
        self.stack_bytes > 0 || self.spill_bytes > 0
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: {} registers, {} B shared, {} B stack, {} B spilled",
            self.name, self.registers, self.shared_bytes, self.stack_bytes, self.spill_bytes
        )
    }
}

/// Assembles `ptx` for an architecture such as `sm_90`, and reports on each of its functions.
///
/// The machine code stays in `target/ptx/STEM.ARCHITECTURE.cubin`, for `nvdisasm`.
pub fn resources(ptx: &Path, architecture: &str) -> Result<Vec<Resources>> {
    let stem = ptx.file_stem().context("a PTX file has a name")?.display();
    let cubin = workspace::scratch("ptx")?.join(format!("{stem}.{architecture}.cubin"));
    let mut ptxas = tools::cuda_program("ptxas")?;
    ptxas.args(["--verbose", "--gpu-name", architecture, "--output-file"]);
    parse(&workspace::capture(ptxas.arg(cubin).arg(ptx))?.stderr)
}

fn parse(report: &str) -> Result<Vec<Resources>> {
    let mut functions: Vec<Resources> = Vec::new();
    for line in report.lines() {
        if let Some((_, name)) = line.split_once("Function properties for ") {
            functions.push(Resources {
                name: name.trim().to_owned(),
                ..Resources::default()
            });
        } else if let Some(function) = functions.last_mut() {
            let before = |unit: &str| -> Result<u32> {
                let Some((head, _)) = line.split_once(unit) else {
                    return Ok(0);
                };
                let figure = head.rsplit(' ').next().unwrap_or_default();
                figure.parse().with_context(|| format!("reading `{line}`"))
            };
            function.registers += before(" registers")?;
            function.shared_bytes += before(" bytes smem")?;
            function.stack_bytes += before(" bytes stack frame")?;
            function.spill_bytes += before(" bytes spill stores")? + before(" bytes spill loads")?;
        }
    }
    Ok(functions)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_kernel_of_a_report() {
        let report = "\
ptxas info    : 0 bytes gmem
ptxas info    : Compiling entry function 'scan' for 'sm_90'
ptxas info    : Function properties for scan
    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
ptxas info    : Used 32 registers, used 1 barriers, 128 bytes smem
ptxas info    : Function properties for draw
    16 bytes stack frame, 8 bytes spill stores, 4 bytes spill loads
ptxas info    : Used 64 registers, used 0 barriers, 16 bytes cumulative stack size
";
        let [scan, draw] = &parse(report).unwrap()[..] else {
            panic!("two kernels were reported");
        };
        assert_eq!((scan.registers, scan.shared_bytes), (32, 128));
        assert_eq!((draw.stack_bytes, draw.spill_bytes), (16, 12));
        assert!(!scan.uses_local_memory() && draw.uses_local_memory());
    }
}
