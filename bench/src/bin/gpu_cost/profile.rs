//! The shipped PTX, with how often each line ran.

use crate::count::Case;

const PTX: &str = include_str!("../../../../sampler-host/src/cuda/kernels-sm80.ptx");

/// Each line keeps its number. It starts with its warp instructions per row, and a line that
/// starts a straight run also gives the total of that run, so that sorting finds the hot ones.
pub fn annotate(case: &Case) -> String {
    let lines: Vec<(&str, u32)> = PTX.lines().zip(1..).collect();
    let count = |number| case.profile.get(number).copied();
    let per_row = |count: u64| format!("{:.2}", count as f64 / case.draws as f64);
    let is_label = |text: &str| text.starts_with('$') || text.contains(".entry");
    let mut annotated = String::new();
    for run in lines.chunk_by(|(before, _), (text, _)| !before.contains("bra") && !is_label(text)) {
        let total: u64 = run.iter().filter_map(|(_, number)| count(number)).sum();
        let mut total = (total > 0).then(|| per_row(total));
        for (text, number) in run {
            let (total, count) = (total.take(), count(number).map(per_row));
            let (total, count) = (total.unwrap_or_default(), count.unwrap_or_default());
            annotated += &format!("{total:>10} {count:>9} | {text}\n");
        }
    }
    annotated
}
