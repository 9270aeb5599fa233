//! `cargo xtask gpu-cost`: assembles the shipped PTX, then runs `bench/`'s counting program.

mod sass;

use std::fs;

use anyhow::Result;
use serde_json::{Value, json};

use crate::driver::Driver;
use crate::ptx::{SHIPPED_SM80, ptxas};
use crate::tools;
use crate::workspace::{self, capture, cargo};

pub fn run(args: &[&str]) -> Result<()> {
    let mut program = cargo();
    program.args(["run", "--quiet", "--package", "sampler-bench"]);
    program.args(["--features", "cuda", "--bin", "gpu-cost", "--"]);
    program.args(args);
    if !args
        .iter()
        .any(|arg| ["--no-ptxas", "--help", "-h"].contains(arg))
    {
        program.arg("--compiled").arg(compiled()?);
    }
    Driver::Simulator.apply(&mut program)?;
    workspace::run(&mut program)
}

/// What each kernel needs on sm_90, as JSON. `ptxas` is slow, so the answer is kept with its PTX.
fn compiled() -> Result<String> {
    let (path, folder) = (
        workspace::root().join(SHIPPED_SM80),
        workspace::scratch("ptx")?,
    );
    let (ptx, kept) = (
        fs::read_to_string(&path)?,
        folder.join("kernels-sm80.sm_90.cost"),
    );
    if let Some(answer) = fs::read_to_string(&kept)
        .unwrap_or_default()
        .strip_prefix(&ptx)
        && answer.starts_with('[')
    {
        return Ok(answer.to_owned());
    }

    let kernels = ptxas::resources(&path, "sm_90")?;
    let mut nvdisasm = tools::cuda_program("nvdisasm")?;
    nvdisasm.arg("--print-code");
    let listing = capture(nvdisasm.arg(folder.join("kernels-sm80.sm_90.cubin")))?.stdout;
    fs::write(folder.join("kernels-sm80.sm_90.sass"), &listing)?;
    let describe = |kernel: &ptxas::Resources| {
        json!({
            "name": kernel.name,
            "registers": kernel.registers,
            "shared_bytes": kernel.shared_bytes,
            "local_bytes": kernel.stack_bytes.max(kernel.spill_bytes),
            "wide_loads_in_flight": sass::wide_loads_in_flight(&listing, &kernel.name),
        })
    };
    let answer = kernels.iter().map(describe).collect::<Value>().to_string();
    fs::write(kept, ptx + &answer)?;
    Ok(answer)
}
