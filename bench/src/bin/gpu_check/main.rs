//! `gpu-check`: runs the folder that it lies in, which `cargo xtask gpu-check` gathers.
//!
//! It does not link the driver, so that it can say what is wrong when there is none.

mod bundle;
mod report;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use sampler_bench::GPU_VOCAB;

use bundle::Bundle;
use report::{Report, Shown};

/// Tests the kernels on a card, times them, and writes a report. Without a card it runs on the
/// simulator, and reports no times.
#[derive(Parser)]
struct Args {
    /// Do not use compute-sanitizer, which makes the tests much slower
    #[arg(long)]
    no_sanitizer: bool,
    /// Where to write the report [default: report.md beside this program]
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

/// The slower tools of compute-sanitizer check only the golden tokens, which cover every filter.
const GOLDEN_TOOLS: [&str; 2] = ["racecheck", "synccheck"];

fn main() -> ExitCode {
    sampler_bench::finish(run(&Args::parse()))
}

fn run(args: &Args) -> Result<()> {
    let bundle = Bundle::open()?;
    let path = args
        .report
        .clone()
        .unwrap_or_else(|| bundle.path("report.md"));
    let mut report = Report::create(&path)?;
    let sanitizer = bundle::sanitizer().filter(|_| bundle.has_card() && !args.no_sanitizer);
    report.write(&format!(
        "# GPU check\n\n- Device: {}\n- Commit: {}\n- compute-sanitizer: {}\n\n## Tests\n",
        bundle.device(),
        bundle.commit()?,
        if sanitizer.is_some() {
            "used"
        } else {
            "not used"
        },
    ))?;

    for name in bundle.tests()? {
        let tools = match (&sanitizer, name.as_str()) {
            (None, _) => vec![None],
            (Some(_), "golden") => ["memcheck"]
                .into_iter()
                .chain(GOLDEN_TOOLS)
                .map(Some)
                .collect(),
            (Some(_), _) => vec![Some("memcheck")],
        };
        let program = bundle.path(&format!("tests/{name}"));
        for tool in tools {
            let mut test = bundle.command(sanitizer.as_ref().unwrap_or(&program));
            if let Some(tool) = tool {
                test.args(["--tool", tool, "--error-exitcode", "1"]);
                // Some tests have the driver refuse a call, and some never call it.
                test.args(["--report-api-errors", "no", "--require-cuda-init", "no"]);
                test.arg(&program);
            }
            let title = tool.map_or(name.clone(), |tool| format!("{name}, under {tool}"));
            report.step(&title, &mut test, Shown::Summary)?;
        }
    }
    let mut torch = bundle.python("torch_cuda_check.py");
    torch.arg(bundle.path("bin/sampler"));
    report.step("The model of torch.multinomial", &mut torch, Shown::Summary)?;

    report.write("\n## Times\n")?;
    let rows = path.with_extension("rows.f32");
    let mut ours = bundle.command(bundle.path("bin/gpu-time"));
    if bundle.has_card() {
        report.step(
            "This library",
            ours.arg("--save-rows").arg(&rows),
            Shown::Whole,
        )?;
        let mut peers = bundle.python("time_peers.py");
        report.step(
            "Peers",
            peers.arg(&rows).arg(GPU_VOCAB.to_string()),
            Shown::Whole,
        )?;
        // It is missing if the timing failed, which the report already says.
        std::fs::remove_file(rows).ok();
    } else {
        report.step("The timing code", &mut ours, Shown::Whole)?;
    }

    let failures = report.failures();
    report.write(&match (failures, bundle.has_card()) {
        (0, true) => "\n## Result\n\nNothing failed.".into(),
        (0, false) => "\n## Result\n\nNothing failed on the simulator. No card was checked, and nothing was timed.".into(),
        _ => format!("\n## Result\n\nFailed parts: {failures}."),
    })?;
    eprintln!("\nThe report is {}", path.display());
    ensure!(failures == 0, "the check failed");
    Ok(())
}
