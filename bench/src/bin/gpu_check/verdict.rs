//! What a program's ending shows. Nothing passes without evidence that it ran.

use sampler_simulator_control::SKIPPED as SKIPPED_TEST;

use crate::process::Ended;

/// The exit status of a program that lacks what it needs. Its last line says what.
pub const SKIPPED: i32 = 77;

/// What a program must print, besides ending well.
#[derive(Clone, Copy)]
pub enum Evidence {
    /// The test runner's own result line, with at least one test that ran.
    Tests,
    /// The same, and the harness's word that the CUDA back end was among those tested.
    TestsOnCuda,
    /// Any line. The last is a summary.
    Summary,
    /// A Markdown table with at least one row. The report shows all of the output.
    Table,
}

/// Each has a line of text for the report.
#[derive(Debug, PartialEq)]
pub enum Verdict {
    Passed(String),
    Skipped(String),
    Failed(String),
}

pub fn judge(ended: &Ended, evidence: Evidence) -> Verdict {
    let last_line = ended.stdout.trim().lines().last().unwrap_or_default();
    let is_test = matches!(evidence, Evidence::Tests | Evidence::TestsOnCuda);
    match ended.status {
        None => return Verdict::Failed("it was stopped at the part's deadline".into()),
        Some(_) if ended.code() == Some(SKIPPED) && !is_test => {
            return Verdict::Skipped(last_line.trim_start_matches("skipped: ").into());
        }
        Some(status) if !status.success() => return Verdict::Failed(status.to_string()),
        Some(_) => {}
    }
    let is_on_cuda = |line: &str| line.contains("Back ends under test") && line.contains("CUDA on");
    let table_lines = ended.stdout.lines().filter(|line| line.starts_with('|'));
    match evidence {
        Evidence::TestsOnCuda if !ended.stderr.lines().any(is_on_cuda) => {
            Verdict::Failed("it did not test the CUDA back end".into())
        }
        Evidence::Tests | Evidence::TestsOnCuda => judge_tests(ended),
        Evidence::Summary if !last_line.is_empty() => Verdict::Passed(last_line.into()),
        Evidence::Table if table_lines.count() > 2 => Verdict::Passed("see below".into()),
        Evidence::Summary | Evidence::Table => Verdict::Failed("it printed no result".into()),
    }
}

/// The tests that returned at once because they need the simulator.
pub fn skipped_tests(ended: &Ended) -> Vec<&str> {
    let lines = ended.stderr.lines();
    lines
        .filter_map(|line| line.strip_prefix(SKIPPED_TEST))
        .collect()
}

/// compute-sanitizer can end well when its target has died, so the exit status is not enough.
fn judge_tests(ended: &Ended) -> Verdict {
    let count = |line: &str| {
        line.strip_prefix("test result: ok. ")?
            .split(' ')
            .next()?
            .parse()
            .ok()
    };
    let Some(counted): Option<usize> = ended.stdout.lines().rev().find_map(count) else {
        return Verdict::Failed("the tests did not reach their result line".into());
    };
    let skipped = skipped_tests(ended).len();
    match (counted.saturating_sub(skipped), skipped) {
        (0, 0) => Verdict::Failed("no test ran".into()),
        (0, _) => Verdict::Skipped("all of its tests need the simulator".into()),
        (ran, 0) => Verdict::Passed(format!("{ran} tests")),
        (ran, _) => Verdict::Passed(format!(
            "{ran} tests; {skipped} more were skipped, since they need the simulator"
        )),
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::ExitStatus;

    use super::Evidence::*;
    use super::Verdict::*;
    use super::*;

    const THREE_PASSED: &str = "test result: ok. 3 passed; 0 failed\n=== ERROR SUMMARY: 0 errors\n";

    fn verdict(code: Option<i32>, stdout: &str, stderr: &str, evidence: Evidence) -> Verdict {
        let ended = Ended {
            status: code.map(|code| ExitStatus::from_raw(code << 8)),
            stdout: stdout.into(),
            stderr: stderr.into(),
        };
        judge(&ended, evidence)
    }

    #[test]
    fn what_did_not_run_does_not_pass() {
        let cpu_only = "Back ends under test: avx2, portable\n";
        for (code, stdout, stderr, evidence) in [
            (
                Some(0),
                "running 3 tests\n=== ERROR SUMMARY: 0 errors\n",
                "",
                Tests,
            ),
            (
                Some(0),
                "test result: FAILED. 2 passed; 1 failed\n",
                "",
                Tests,
            ),
            (Some(0), "test result: ok. 0 passed; 0 failed\n", "", Tests),
            (Some(1), THREE_PASSED, "", Tests),
            (Some(SKIPPED), THREE_PASSED, "", Tests),
            (None, THREE_PASSED, "", Tests),
            (Some(0), THREE_PASSED, cpu_only, TestsOnCuda),
            (Some(0), "", "a warning", Summary),
            (Some(0), "| a |\n|--|\n", "", Table),
        ] {
            let verdict = verdict(code, stdout, stderr, evidence);
            assert!(
                matches!(verdict, Failed(_)),
                "{code:?}, {stdout}: {verdict:?}"
            );
        }
    }

    #[test]
    fn skipped_tests_are_not_counted_as_passed() {
        let with_skips = |count| {
            verdict(
                Some(0),
                THREE_PASSED,
                &format!("{SKIPPED_TEST}a\n").repeat(count),
                Tests,
            )
        };
        assert_eq!(with_skips(0), Passed("3 tests".into()));
        assert!(matches!(with_skips(1), Passed(text) if text.starts_with("2 tests; 1 more")));
        assert!(matches!(with_skips(3), Skipped(_)));
        let script = verdict(Some(SKIPPED), "skipped: no torch\n", "", Table);
        assert_eq!(script, Skipped("no torch".into()));
    }
}
