//! Whether ten times the vocabulary, or the batch, costs about ten times the time.

use anyhow::Result;
use sampler_bench::{Group, Model, Rows, Setting, Table, Workload, rounded};
use sampler_host::{InstructionSet, Threads};
use serde_json::json;

use crate::clock::Race;
use crate::ours::Ours;
use crate::target::{Target, figure};
use crate::{Args, REAL_VOCAB, read};

const FACTOR: usize = 10;
/// Over the factor, or over the bare read's growth if the larger input falls out of a cache.
const ALLOWANCE: f64 = 1.25;

#[derive(Clone, Copy, PartialEq)]
enum Who {
    /// On the small input, 0, or the large one, 1.
    Ours(usize),
    Read(usize),
}

/// Gives the number of missed targets.
pub fn run(args: &Args, settings: &[Setting], models: &[Model]) -> Result<usize> {
    let columns = [
        ("Setting", 21),
        ("Ten times the", 0),
        ("Before", 9),
        ("After", 9),
        ("Growth", 16),
        ("Read's growth", 0),
    ];
    let title = "Microseconds a call in f32, from one row of 50,257 tokens to one padded to \
                 502,570, and from 16 rows to 160.";
    let table = (!args.json).then(|| Table::start(title, &columns));
    let [real, long] = [1, FACTOR].map(|factor| Rows::new(models, factor * REAL_VOCAB));
    let count = real.count();
    let set = InstructionSet::default();
    let mut misses = 0;
    let is_wanted = |s: &&Setting| s.group == Group::Common || !args.settings.is_empty();
    for &setting in settings.iter().filter(is_wanted) {
        let mut cases = vec![("vocab", &long, count, [1, 1])];
        if setting.group == Group::Common {
            cases.push(("batch", &real, FACTOR * count, [count, FACTOR * count]));
        }
        let small = Workload::<f32>::new(setting, &real, count);
        for (grown, rows, count, batches) in cases {
            let large = Workload::<f32>::new(setting, rows, count);
            let mut race = Race::new();
            for (size, workload) in [&small, &large].into_iter().enumerate() {
                let ours = Ours::new(workload, batches[size], Threads::None, set)?;
                race.enter(Who::Ours(size), workload.count(), ours);
                read::enter(&mut race, Who::Read(size), workload, set, None);
            }
            let times = race.run(args.rounds.div_ceil(2).max(3))?;
            let calls = |who: fn(usize) -> Who| {
                [0, 1].map(|size| times.get(who(size)) * batches[size] as f64)
            };
            let ([before, after], [read_before, read_after]) = (calls(Who::Ours), calls(Who::Read));
            let (growth, read_growth) = (after / before, read_after / read_before);
            let target = Target::AtMost(ALLOWANCE * read_growth.max(FACTOR as f64));
            let missed = (!target.admits(growth)).then_some("growth");
            misses += usize::from(missed.is_some());
            match &table {
                Some(table) => table.row([
                    setting.name.to_owned(),
                    grown.to_owned(),
                    figure(before),
                    figure(after),
                    target.cell(growth),
                    figure(read_growth),
                ]),
                None => println!(
                    "{}",
                    json!({
                        "setting": format!("{}@{FACTOR}x-{grown}", setting.name),
                        "vocab": large.vocab,
                        "rows": large.label,
                        "dtype": "f32",
                        "batch": batches[1],
                        "ours_us": rounded(times.get(Who::Ours(1))),
                        "read_us": rounded(times.get(Who::Read(1))),
                        "peers_us": {},
                        "growth": rounded(growth),
                        "read_growth": rounded(read_growth),
                        "missed": missed.as_slice(),
                    })
                ),
            }
        }
    }
    Ok(misses)
}
