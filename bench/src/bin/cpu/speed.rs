//! One row a call on one thread, beside the peers and the bare read.

use anyhow::{Context, Result};
use sampler_bench::{Dtype, Element, Group, Rows, Setting, Workload, rounded};
use sampler_host::{InstructionSet, Threads, bf16};
use serde_json::{Map, Value, json};

use crate::clock::Race;
use crate::ours::Ours;
use crate::speed_table::SpeedTable;
use crate::target::Target;
use crate::{Args, REAL_VOCAB, read};

pub const PEERS: [&str; 2] = ["llama.cpp", "candle"];

#[derive(Clone, Copy, PartialEq)]
enum Who {
    /// On the named instruction set.
    Ours(&'static str),
    /// Our greedy draw from real rows in f32, on the best set.
    Greedy,
    Read(&'static str),
    Peer(&'static str),
}

/// The times of one setting, vocabulary, type and instruction set.
pub struct Line {
    pub setting: Setting,
    pub vocab: usize,
    pub label: &'static str,
    pub dtype: Dtype,
    pub set: &'static str,
    pub ours: f64,
    /// Our call at the 99.9th percentile. Only a setting's first line has it.
    pub tail: Option<f64>,
    greedy: f64,
    pub read: f64,
    /// In the order of [`PEERS`].
    pub peers: [Option<f64>; 2],
    /// For a line of bf16, our time in f32.
    ours_in_f32: Option<f64>,
}

/// A ratio of two times in one line.
#[derive(Clone, Copy)]
pub struct Ratio {
    /// What the JSON calls it when it misses.
    name: &'static str,
    pub value: Option<f64>,
    pub target: Option<Target>,
}

impl Ratio {
    fn misses(&self) -> bool {
        let both = self.value.zip(self.target);
        both.is_some_and(|(value, target)| !target.admits(value))
    }
}

pub fn run(args: &Args, settings: &[Setting], rows: &[Rows]) -> Result<Vec<Line>> {
    let mut lines = Vec::new();
    for rows in rows {
        let table = (!args.json).then(|| SpeedTable::start(args, rows));
        let greedy = Workload::<f32>::new(Setting::GREEDY, rows, rows.count());
        for &setting in settings {
            let timed = time(args, setting, rows, &greedy)
                .with_context(|| format!("{} at {}", setting.name, rows.vocab))?;
            match &table {
                Some(table) => table.row(&timed),
                None => timed.iter().for_each(|line| println!("{}", line.json())),
            }
            lines.extend(timed);
        }
    }
    Ok(lines)
}

/// The instruction sets that are timed, best first. Portable code counts only where it is alone.
pub fn instruction_sets() -> Vec<InstructionSet> {
    let mut sets: Vec<InstructionSet> = InstructionSet::available().collect();
    sets.truncate((sets.len() - 1).max(1));
    sets
}

/// Both types and all instruction sets share one race, so that they can be compared too.
fn time(args: &Args, setting: Setting, rows: &Rows, greedy: &Workload<f32>) -> Result<Vec<Line>> {
    let mut sets = instruction_sets();
    if setting.group != Group::Common {
        sets.truncate(1);
    }
    let dtypes = args
        .dtype
        .map_or(vec![Dtype::F32, Dtype::Bf16], |dtype| vec![dtype]);

    let wide = Workload::<f32>::new(setting, rows, rows.count());
    let narrow = Workload::<bf16>::new(setting, rows, rows.count());
    let mut race = Race::new();
    let baseline = Ours::new(greedy, 1, Threads::None, sets[0])?;
    race.enter((Dtype::F32, Who::Greedy), greedy.count(), baseline);
    for dtype in &dtypes {
        match dtype {
            Dtype::F32 => enter(&mut race, &wide, &sets)?,
            Dtype::Bf16 => enter(&mut race, &narrow, &sets)?,
        }
        #[cfg(feature = "peers")]
        if !args.no_peers && setting.has_peers() {
            let keys = PEERS.map(|peer| (*dtype, Who::Peer(peer)));
            match dtype {
                Dtype::F32 => crate::peers::enter(&mut race, keys, &wide)?,
                Dtype::Bf16 => crate::peers::enter(&mut race, keys, &narrow)?,
            }
        }
    }
    let times = race.run(args.rounds)?;
    let tail = match dtypes[0] {
        Dtype::F32 => Ours::new(&wide, 1, Threads::None, sets[0])?.tail()?,
        Dtype::Bf16 => Ours::new(&narrow, 1, Threads::None, sets[0])?.tail()?,
    };

    let line = |set, dtype| Line {
        setting,
        vocab: rows.vocab,
        label: wide.label,
        dtype,
        set,
        ours: times.get((dtype, Who::Ours(set))),
        tail: (set == sets[0].name() && dtype == dtypes[0]).then_some(tail),
        greedy: times.get((Dtype::F32, Who::Greedy)),
        read: times.get((dtype, Who::Read(set))),
        peers: PEERS.map(|peer| times.find((dtype, Who::Peer(peer)))),
        ours_in_f32: times
            .find((Dtype::F32, Who::Ours(set)))
            .filter(|_| dtype == Dtype::Bf16),
    };
    let lines = |set: &InstructionSet| {
        let name = set.name();
        dtypes.iter().map(move |&dtype| line(name, dtype))
    };
    Ok(sets.iter().flat_map(lines).collect())
}

fn enter<'a, T: Element>(
    race: &mut Race<'a, (Dtype, Who)>,
    workload: &'a Workload<T>,
    sets: &[InstructionSet],
) -> Result<()> {
    for &set in sets {
        let ours = Ours::new(workload, 1, Threads::None, set)?;
        race.enter(
            (T::MEASURED_AS, Who::Ours(set.name())),
            workload.count(),
            ours,
        );
        read::enter(
            race,
            (T::MEASURED_AS, Who::Read(set.name())),
            workload,
            set,
            None,
        );
    }
    Ok(())
}

impl Line {
    pub fn has_best_set(&self) -> bool {
        self.set == InstructionSet::default().name()
    }

    /// How many times faster than the fastest peer we are.
    pub fn lead(&self) -> Option<f64> {
        let fastest = self.peers.into_iter().flatten().reduce(f64::min)?;
        Some(fastest / self.ours)
    }

    /// Most targets are stated for f32 on the best instruction set.
    fn is_headline(&self) -> bool {
        self.dtype == Dtype::F32 && self.has_best_set()
    }

    pub fn over_read(&self) -> Ratio {
        let most = match self.setting.name {
            "greedy" => Some(1.3),
            "top-k" | "top-k-top-p" | "min-p" => Some(2.0),
            "temperature" => Some(2.5),
            "penalties" => Some(3.0),
            "top-p" => Some(3.5),
            "logprobs" => Some(6.0),
            _ => None,
        };
        Ratio {
            name: "read",
            value: Some(self.ours / self.read),
            target: most.filter(|_| self.is_headline()).map(Target::AtMost),
        }
    }

    pub fn over_greedy(&self) -> Ratio {
        let most = match self.setting.name {
            "ngram-100k" => Some(3.0),
            "top-p-0.01" => Some(4.0),
            "top-p-processed" | "top-k-1024" => Some(10.0),
            "equal-cold-top-p" => Some(40.0),
            _ => None,
        };
        let applies = self.is_headline() && self.vocab == REAL_VOCAB;
        Ratio {
            name: "greedy",
            value: Some(self.ours / self.greedy),
            target: most.filter(|_| applies).map(Target::AtMost),
        }
    }

    pub fn peer_over_ours(&self) -> Ratio {
        let least = match self.setting.name {
            _ if self.setting.group == Group::Hostile => Some(1.0),
            _ if !self.is_headline() => None,
            "llama-dry-xtc" | "typical-p" | "top-n-sigma" | "mirostat" => Some(5.0),
            "min-p" => Some(10.0),
            "penalties" => Some(30.0),
            "temperature" => Some(50.0),
            "top-p" => Some(100.0),
            _ => None,
        };
        Ratio {
            name: "peers",
            value: self.lead(),
            target: least.map(Target::AtLeast),
        }
    }

    pub fn over_f32(&self) -> Ratio {
        Ratio {
            name: "f32",
            value: self.ours_in_f32.map(|wide| self.ours / wide),
            target: (self.setting.group == Group::Common).then_some(Target::AtMost(1.0)),
        }
    }

    fn missed(&self) -> impl Iterator<Item = &'static str> {
        let ratios = [
            self.over_read(),
            self.over_greedy(),
            self.peer_over_ours(),
            self.over_f32(),
        ];
        let missed = ratios.into_iter().filter(Ratio::misses);
        missed.map(|ratio| ratio.name)
    }

    pub fn misses(&self) -> usize {
        self.missed().count()
    }

    fn json(&self) -> Value {
        let name = self.setting.name;
        let peers = PEERS.into_iter().zip(self.peers);
        let peers = peers.filter_map(|(peer, time)| Some((peer.into(), rounded(time?).into())));
        json!({
            "setting": if self.has_best_set() { name.into() } else { format!("{name}@{}", self.set) },
            "vocab": self.vocab,
            "rows": self.label,
            "dtype": self.dtype.name(),
            "instruction_set": self.set,
            "ours_us": rounded(self.ours),
            "ours_p999_us": self.tail.map(rounded),
            "greedy_us": rounded(self.greedy),
            "read_us": rounded(self.read),
            "peers_us": peers.collect::<Map<String, Value>>(),
            "missed": self.missed().collect::<Vec<_>>(),
        })
    }
}
