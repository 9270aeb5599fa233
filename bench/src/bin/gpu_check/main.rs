//! `gpu-check`: runs the folder that it lies in, which `cargo xtask gpu-check` gathers.
//!
//! It does not link the driver, so that it can say what is wrong when there is none.

mod bundle;
mod parts;
mod process;
mod report;
mod verdict;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use clap::{Parser, ValueEnum};

use bundle::{Bundle, Device};
use parts::{Job, Part, Plan, Planner};
use report::{Report, escaped};
use verdict::{Evidence, Verdict};

/// Tests the kernels on a card, times them, and writes a report. On a machine without a card it
/// runs on the simulator, and reports no times.
#[derive(Parser)]
struct Args {
    /// Run only these parts. With --require-card, one that cannot run is then a failure
    #[arg(long, value_name = "PART", value_delimiter = ',')]
    only: Vec<Part>,
    /// In the parts `tests` and `sanitizer`, run only these test programs, such as `cuda`
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    test: Vec<String>,
    /// Fail if there is no card, or if it gives no times
    #[arg(long)]
    require_card: bool,
    /// Where to write the report. The log is FILE.log [default: report.md beside this program]
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Give each part this long, in place of its own deadline
    #[arg(long, value_name = "SECONDS")]
    deadline: Option<u32>,
    /// Leave out the part `sanitizer`
    #[arg(long, conflicts_with = "only")]
    no_sanitizer: bool,
}

impl Args {
    fn includes(&self, part: Part) -> bool {
        let is_left_out = self.no_sanitizer && part == Part::Sanitizer;
        !is_left_out && (self.only.is_empty() || self.only.contains(&part))
    }

    /// Whether a skip in this part is a failure.
    fn requires(&self, part: Part) -> bool {
        self.require_card && (part == Part::Timings || self.only.contains(&part))
    }
}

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
    report.say("# GPU check\n")?;
    let outcome = check(args, bundle, &mut report);
    report.say(&match &outcome {
        Ok(summary) => format!("\n## Result\n\n{summary}"),
        Err(error) => format!(
            "\n## Result\n\n**FAILED**: {}",
            escaped(&format!("{error:#}"))
        ),
    })?;
    eprintln!(
        "\nThe report is {}, and the log {}",
        path.display(),
        report.log_path.display()
    );
    outcome.map(drop)
}

/// Runs the chosen parts, and sums them up.
fn check(args: &Args, mut bundle: Bundle, report: &mut Report) -> Result<String> {
    bundle.choose_device()?;
    let device = match &bundle.device {
        Device::Card(name) => escaped(name),
        Device::Simulator(reason) if args.require_card => {
            bail!("a card is required, and only the simulator is at hand: {reason}")
        }
        Device::Simulator(reason) => format!("the simulator ({})", escaped(reason)),
    };
    report.say(&format!(
        "- Device: {device}\n- Commit: {}",
        bundle.commit()?
    ))?;

    let planner = Planner::new(&bundle, &args.test)?;
    let (mut passed, mut skipped, mut failed, mut has_run) = (vec![], vec![], vec![], false);
    for &part in Part::value_variants()
        .iter()
        .filter(|&&part| args.includes(part))
    {
        let verdicts = run_part(args, &planner, part, report)?;
        let has = |kind: fn(&Verdict) -> bool| verdicts.iter().any(kind);
        let is_skipped = has(|verdict| matches!(verdict, Verdict::Skipped(_)));
        let is_failed = has(|verdict| matches!(verdict, Verdict::Failed(_)));
        has_run |= has(|verdict| matches!(verdict, Verdict::Passed(_)));
        match (is_failed || is_skipped && args.requires(part), is_skipped) {
            (true, _) => failed.push(part.title()),
            (false, true) => skipped.push(part.title()),
            (false, false) => passed.push(part.title()),
        }
    }
    let lists = [
        ("Parts that failed", &failed),
        ("Passed", &passed),
        ("Skipped, wholly or in part", &skipped),
    ];
    let sentences = lists.iter().filter(|(_, parts)| !parts.is_empty());
    let mut sentences: Vec<String> = sentences
        .map(|(name, parts)| format!("{name}: {}.", parts.join(", ")))
        .collect();
    if !bundle.has_card() {
        sentences.push("No card was checked, and nothing was timed.".into());
    }
    let summary = sentences.join(" ");
    ensure!(failed.is_empty(), "{summary}");
    ensure!(has_run, "nothing passed. {summary}");
    Ok(summary)
}

fn run_part(
    args: &Args,
    planner: &Planner,
    part: Part,
    report: &mut Report,
) -> Result<Vec<Verdict>> {
    let (started, seconds) = (
        Instant::now(),
        args.deadline.map_or(planner.deadline(part), u64::from),
    );
    let deadline = started + Duration::from_secs(seconds);
    report.say(&format!("\n## {}\n", part.title()))?;
    let verdict = match planner.plan(part, deadline, &mut report.log) {
        Ok(Plan::Run(jobs)) if jobs.is_empty() => Verdict::Skipped("it has no program".into()),
        Ok(Plan::Run(jobs)) => {
            let verdicts = jobs.into_iter().map(|job| run_job(job, deadline, report));
            let verdicts = verdicts.collect::<Result<_>>()?;
            report.say(&format!(
                "\nThis part took {} s of its {seconds}.",
                started.elapsed().as_secs()
            ))?;
            return Ok(verdicts);
        }
        Ok(Plan::Skip(reason)) => Verdict::Skipped(reason),
        Err(error) => Verdict::Failed(format!("{error:#}")),
    };
    report.say(&line("All of it", &verdict))?;
    Ok(vec![verdict])
}

fn run_job(mut job: Job, deadline: Instant, report: &mut Report) -> Result<Verdict> {
    writeln!(report.log, "\n$ {:?}", job.command)?;
    let ended = if Instant::now() < deadline {
        process::run(&mut job.command, deadline, &mut report.log)
            .map_err(|error| format!("it did not start: {error}"))
    } else {
        Err("the part's deadline passed before its turn".into())
    };
    let verdict = match &ended {
        Ok(ended) => verdict::judge(ended, job.evidence),
        Err(reason) => Verdict::Failed(reason.clone()),
    };
    writeln!(report.log)?;
    report.say(&line(&job.title, &verdict))?;
    let Ok(ended) = ended else { return Ok(verdict) };
    let (is_failed, is_table) = (
        matches!(verdict, Verdict::Failed(_)),
        matches!(job.evidence, Evidence::Table),
    );
    if is_failed {
        report.quote(if is_table { "" } else { &ended.stdout })?;
        report.quote(&ended.stderr)?;
    }
    // The rows of a table that was cut short are still worth having.
    if is_table && !matches!(verdict, Verdict::Skipped(_)) {
        report.add(&format!("\n{}\n", ended.stdout.trim()))?;
    }
    for name in verdict::skipped_tests(&ended) {
        report.add(&format!("  - skipped: {}", escaped(name)))?;
    }
    Ok(verdict)
}

fn line(title: &str, verdict: &Verdict) -> String {
    let (word, text) = match verdict {
        Verdict::Passed(text) => ("passed", text),
        Verdict::Skipped(text) => ("skipped", text),
        Verdict::Failed(text) => ("**FAILED**", text),
    };
    format!("- {title}: {word} ({})", escaped(text))
}
