//! The targets, and the counts beside them.

use std::collections::BTreeMap;

use sampler_bench::{GPU_VOCAB, Group, MISSED, Table, marked, rounded};
use sampler_simulator_control::Cost;
use serde_json::{Value, json};

use crate::count::{Case, Kernel};
use crate::kernel::Compiled;

const LEAST_SCAN_BLOCKS: u32 = 32;
const LEAST_LOADS_IN_FLIGHT: u32 = 2;

/// The targets that a case misses.
#[derive(Default)]
struct Missed {
    launches: Option<usize>,
    scan_blocks: Option<u32>,
    bytes_over_floor: Option<f64>,
    instructions_per_logit: Option<f64>,
}

impl Missed {
    fn of(case: &Case) -> Self {
        let setting = &case.setting;
        if setting.group != Group::Common {
            return Self::default();
        }
        let has_logprobs = setting.logprobs.is_some();
        let needs_whole_mass = has_logprobs || (setting.top_p.is_some() && setting.top_k.is_none());
        let (bytes, instructions) = if needs_whole_mass {
            (2.2, 25.0)
        } else {
            (1.25, 10.0)
        };
        Self {
            launches: Some(2 + usize::from(has_logprobs)).filter(|&most| case.launches > most),
            scan_blocks: Some(LEAST_SCAN_BLOCKS).filter(|&least| case.scan_blocks() < least),
            bytes_over_floor: Some(bytes).filter(|&most| case.bytes_over_floor() > most),
            instructions_per_logit: Some(instructions)
                .filter(|&most| case.instructions_per_logit() > most),
        }
    }

    fn names(&self) -> Vec<&'static str> {
        let all = [
            self.launches.map(|_| "launches"),
            self.scan_blocks.map(|_| "scan_blocks"),
            self.bytes_over_floor.map(|_| "bytes_over_floor"),
            self.instructions_per_logit
                .map(|_| "instructions_per_logit"),
        ];
        all.into_iter().flatten().collect()
    }
}

/// Prints cases as they arrive: as a table, or else as lines of JSON.
pub struct Report {
    table: Option<Table>,
    compiled: Vec<Compiled>,
    /// A launch of each kernel that has run.
    launches: BTreeMap<String, Cost>,
    misses: usize,
}

impl Report {
    pub fn start(is_json: bool, compiled: Vec<Compiled>) -> Self {
        let title = format!(
            "Counted cost of a step over {GPU_VOCAB} tokens: costs, never times. Real rows are \
             padded from their own tails.\nBytes and instructions are means over rows, with each \
             launch's share. A path is the longest warp of each launch, one after another.\n\
             {MISSED}(x) marks a figure that misses its target of x."
        );
        let columns = [
            ("setting", 21),
            ("rows", 9),
            ("type", 4),
            ("batch", 0),
            ("launches", 0),
            ("scan blocks", 0),
            ("bytes/floor", 15),
            ("by launch", 12),
            ("instr/logit", 14),
            ("by launch", 12),
            ("mean path", 0),
            ("worst path", 13),
            ("barriers", 0),
            ("worst row", 0),
        ];
        Self {
            table: (!is_json).then(|| Table::start(&title, &columns)),
            compiled,
            launches: BTreeMap::new(),
            misses: 0,
        }
    }

    pub fn add(&mut self, case: &Case) {
        let missed = Missed::of(case);
        self.misses += missed.names().len();
        let launches = case.kernels.iter().map(|k| (k.name.clone(), k.worst));
        self.launches.extend(launches);
        let Some(table) = &self.table else {
            return println!("{}", self.line(case, &missed));
        };
        let split = |figure: &dyn Fn(&Kernel) -> String| {
            case.kernels
                .iter()
                .map(figure)
                .collect::<Vec<_>>()
                .join("+")
        };
        table.row([
            case.setting.name.to_owned(),
            case.label.to_owned(),
            case.dtype.name().to_owned(),
            case.batch.to_string(),
            marked(case.launches.to_string(), missed.launches),
            marked(case.scan_blocks().to_string(), missed.scan_blocks),
            marked(
                format!("{:.2}", case.bytes_over_floor()),
                missed.bytes_over_floor,
            ),
            split(&|kernel| format!("{:.2}", case.over_floor(kernel.bytes))),
            marked(
                format!("{:.2}", case.instructions_per_logit()),
                missed.instructions_per_logit,
            ),
            split(&|kernel| format!("{:.2}", case.per_logit(kernel.warp_instructions))),
            (case.path_instructions / case.steps as u64).to_string(),
            split(&|kernel| kernel.worst.longest_warp_instructions.to_string()),
            case.worst.barriers.to_string(),
            worst_row(case).map_or_else(String::new, |row| row.to_string()),
        ]);
    }

    fn line(&self, case: &Case, missed: &Missed) -> Value {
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
            "mean_path_instructions": case.path_instructions / case.steps as u64,
            "worst_path_instructions": case.worst.instructions,
            "worst_path_barriers": case.worst.barriers,
            "worst_row": worst_row(case),
            "kernels": case.kernels.iter().map(kernel).collect::<Vec<_>>(),
            "missed": missed.names(),
        })
    }

    /// Prints the kernels' resources, and gives the number of missed targets.
    pub fn finish(mut self) -> usize {
        let columns = [
            ("kernel", 8),
            ("registers", 0),
            ("threads", 0),
            ("shared bytes", 0),
            ("occupancy", 0),
            ("local bytes", 0),
            ("128-bit loads in flight", 0),
        ];
        let is_shown = self.table.is_some() && !self.compiled.is_empty();
        let title = "The kernels as compiled for sm_90. Those that no step launched have no shape.";
        let table = is_shown.then(|| Table::start(title, &columns));
        for kernel in &self.compiled {
            let local = Some(0).filter(|_| kernel.local_bytes > 0);
            let loads = Some(LEAST_LOADS_IN_FLIGHT)
                .filter(|&least| kernel.name == "scan" && kernel.wide_loads_in_flight < least);
            self.misses += local.iter().chain(&loads).count();
            let Some(table) = &table else { continue };
            let launch = self.launches.get(&kernel.name);
            let shaped = |figure: &dyn Fn(&Cost) -> String| launch.map(figure).unwrap_or_default();
            table.row([
                kernel.name.clone(),
                kernel.registers.to_string(),
                shaped(&|launch| launch.block.iter().product::<u32>().to_string()),
                shaped(&|launch| kernel.shared_bytes(launch).to_string()),
                shaped(&|launch| format!("{:.0}%", kernel.occupancy(launch) * 100.0)),
                marked(kernel.local_bytes.to_string(), local),
                marked(kernel.wide_loads_in_flight.to_string(), loads),
            ]);
        }
        eprintln!("\nMissed targets: {}", self.misses);
        self.misses
    }
}

/// Only a batch of one shows which row it was.
fn worst_row(case: &Case) -> Option<usize> {
    (case.batch == 1).then_some(case.worst.row)
}
