//! The targets, and the counts beside them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use sampler_bench::{GPU_VOCAB, Group, Table, rounded};
use sampler_simulator_control::Cost;
use serde_json::{Value, json};

use crate::count::{Case, Kernel};
use crate::kernel::Compiled;

/// Times the row's own bytes, at every step.
const MOST_BYTES: f64 = 1.3;
const LEAST_LOADS_IN_FLIGHT: u32 = 2;

/// Whether a figure for a case's bytes misses the target. The common settings and a mask have it.
fn misses_bytes(case: &Case, bytes_over_row: f64) -> bool {
    let has_target = case.setting.group == Group::Common || case.setting.name == "mask";
    has_target && bytes_over_row > MOST_BYTES
}

/// The names in JSON of the figures that miss their targets.
fn missed(case: &Case) -> Vec<&'static str> {
    let figures = [
        ("bytes_over_row", case.bytes_over_row()),
        ("worst_bytes_over_row", case.worst_bytes_over_row()),
    ];
    let missed = figures
        .into_iter()
        .filter(|&(_, bytes)| misses_bytes(case, bytes));
    missed.map(|(name, _)| name).collect()
}

fn bold_if(is_missed: bool, figure: String) -> String {
    if is_missed {
        format!("**{figure}**")
    } else {
        figure
    }
}

/// A number with commas between its thousands.
fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// Prints cases as they arrive: as Markdown, or else as lines of JSON.
pub struct Report {
    is_json: bool,
    /// It starts with the first case.
    table: Option<Table>,
    compiled: Vec<Compiled>,
    /// A launch of each kernel that has run.
    launches: BTreeMap<String, Cost>,
    misses: usize,
}

impl Report {
    pub fn new(is_json: bool, compiled: Vec<Compiled>) -> Self {
        Self {
            is_json,
            table: None,
            compiled,
            launches: BTreeMap::new(),
            misses: 0,
        }
    }

    pub fn add(&mut self, case: &Case) {
        self.misses += missed(case).len();
        let launches = case.kernels.iter().map(|k| (k.name.clone(), k.worst));
        self.launches.extend(launches);
        if self.is_json {
            return println!("{}", self.line(case));
        }
        let table = self.table.get_or_insert_with(|| {
            let title = format!(
                "A step over {} logits in {}, at batch {}:",
                grouped(GPU_VOCAB as u64),
                case.dtype.name(),
                case.batch
            );
            let columns = [
                ("Setting", 23),
                ("Steps", 0),
                ("Longest warps, median", 0),
                ("Longest warps, worst", 0),
                ("Barriers, worst", 0),
                ("Bytes, mean", 0),
                ("Bytes, worst", 0),
            ];
            Table::start(&title, &columns)
        });
        let worst = case.worst_path().instructions.iter().copied().map(grouped);
        let bytes = |figure| bold_if(misses_bytes(case, figure), format!("{figure:.2}"));
        table.row([
            format!("`{}`", case.setting.name),
            grouped(case.paths.len() as u64),
            grouped(case.median_path()),
            worst.collect::<Vec<_>>().join(" + "),
            case.most_barriers().to_string(),
            bytes(case.bytes_over_row()),
            bytes(case.worst_bytes_over_row()),
        ]);
    }

    fn line(&self, case: &Case) -> Value {
        let kernel = |kernel: &Kernel| {
            let launch = &kernel.worst;
            let compiled = self.compiled.iter().find(|c| c.name == kernel.name);
            json!({
                "name": kernel.name,
                "blocks": launch.grid.iter().product::<u32>(),
                "threads": launch.block.iter().product::<u32>(),
                "bytes_over_floor": rounded(case.over_floor(kernel.bytes)),
                "instructions_per_logit": rounded(case.per_logit(kernel.warp_instructions)),
                "longest_warp_instructions": launch.longest_warp_instructions,
                "longest_warp_barriers": launch.longest_warp_barriers,
                "sm_90": compiled.map(|compiled| json!({
                    "registers": compiled.registers,
                    "shared_bytes": compiled.shared_bytes(launch),
                    "local_bytes": compiled.local_bytes,
                    "occupancy": rounded(compiled.occupancy(launch)),
                    "wide_loads_in_flight": compiled.wide_loads_in_flight,
                })),
            })
        };
        json!({
            "setting": case.setting.name,
            "rows": case.label,
            "vocab": case.vocab,
            "dtype": case.dtype.name(),
            "batch": case.batch,
            "launches": case.launches,
            "scan_blocks": case.scan_blocks(),
            "bytes_over_floor": rounded(case.bytes_over_floor()),
            "instructions_per_logit": rounded(case.instructions_per_logit()),
            "steps": case.paths.len(),
            "bytes_over_row": rounded(case.bytes_over_row()),
            "worst_bytes_over_row": rounded(case.worst_bytes_over_row()),
            "mean_path_instructions": case.mean_path(),
            "median_path_instructions": case.median_path(),
            "worst_path_instructions": case.worst_path().length(),
            "worst_path_barriers": case.worst_path().barriers,
            "most_barriers": case.most_barriers(),
            "worst_row": worst_row(case),
            "kernels": case.kernels.iter().map(kernel).collect::<Vec<_>>(),
            "missed": missed(case),
        })
    }

    /// Prints the kernels' resources, and gives the number of missed targets.
    pub fn finish(mut self) -> usize {
        let columns = [
            ("Kernel", 8),
            ("Blocks", 0),
            ("Threads", 0),
            ("Registers", 0),
            ("Shared bytes", 0),
            ("Blocks on an SM", 0),
            ("Local bytes", 0),
            ("128-bit loads in flight", 0),
        ];
        let is_shown = !self.is_json && !self.compiled.is_empty();
        let title = "The kernels of those steps, as `ptxas` compiles them for sm_90:";
        let table = is_shown.then(|| Table::start(title, &columns));
        // `scan` has the most blocks, and so comes first.
        let blocks = |launch: &Cost| launch.grid.iter().product::<u32>();
        self.compiled
            .sort_by_key(|kernel| Reverse(self.launches.get(&kernel.name).map(blocks)));
        for kernel in &self.compiled {
            let is_local = kernel.local_bytes > 0;
            let is_serial =
                kernel.name == "scan" && kernel.wide_loads_in_flight < LEAST_LOADS_IN_FLIGHT;
            self.misses += usize::from(is_local) + usize::from(is_serial);
            let (Some(table), Some(launch)) = (&table, self.launches.get(&kernel.name)) else {
                continue;
            };
            table.row([
                format!("`{}`", kernel.name),
                grouped(blocks(launch).into()),
                launch.block.iter().product::<u32>().to_string(),
                kernel.registers.to_string(),
                grouped(kernel.shared_bytes(launch).into()),
                kernel.resident_blocks(launch).to_string(),
                bold_if(is_local, kernel.local_bytes.to_string()),
                bold_if(is_serial, kernel.wide_loads_in_flight.to_string()),
            ]);
        }
        eprintln!("\nMissed targets: {}", self.misses);
        self.misses
    }
}

/// Only a batch of one shows which row it was.
fn worst_row(case: &Case) -> Option<usize> {
    (case.batch == 1).then_some(case.worst_path().row)
}

#[cfg(test)]
mod tests {
    #[test]
    fn thousands_keep_their_zeros() {
        assert_eq!(
            [0, 999, 1000, 12_003_040].map(super::grouped),
            ["0", "999", "1,000", "12,003,040"]
        );
    }
}
