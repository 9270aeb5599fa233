//! One row a call on one thread, beside the peers and the bare read.

use anyhow::{Context, Result};
use sampler_bench::{Dtype, Element, Group, Rows, Setting, Table, Workload, marked, rounded};
use sampler_host::{InstructionSet, Threads, bf16};
use serde_json::{Map, Value, json};

use crate::clock::Race;
use crate::ours::Ours;
use crate::{Args, read};

pub const PEERS: [&str; 2] = ["llama.cpp", "candle"];

#[derive(Clone, Copy, PartialEq)]
enum Who {
    /// On the named instruction set.
    Ours(&'static str),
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
    pub read: f64,
    /// In the order of [`PEERS`].
    pub peers: [Option<f64>; 2],
    /// For a line of bf16, our time in f32.
    ours_in_f32: Option<f64>,
}

pub fn run(args: &Args, settings: &[Setting], rows: &[Rows]) -> Result<Vec<Line>> {
    let columns = [
        ("setting", 21),
        ("vocab", 16),
        ("type", 0),
        ("set", 6),
        ("ours", 8),
        ("read", 6),
        (PEERS[0], 9),
        (PEERS[1], 9),
        ("ours/read", 15),
        ("peer/ours", 15),
        ("bf16/f32", 12),
    ];
    let title = "One row a call, on one thread. `peer` is the faster of the two.";
    let table = (!args.json).then(|| Table::start(title, &columns));
    let mut lines = Vec::new();
    for rows in rows {
        for &setting in settings {
            let timed = time(args, setting, rows);
            for line in timed.with_context(|| format!("{} at {}", setting.name, rows.vocab))? {
                match &table {
                    Some(table) => table.row(line.cells()),
                    None => println!("{}", line.json()),
                }
                lines.push(line);
            }
        }
    }
    Ok(lines)
}

/// Both types and all instruction sets share one race, so that they can be compared too.
fn time(args: &Args, setting: Setting, rows: &Rows) -> Result<Vec<Line>> {
    let mut sets: Vec<InstructionSet> = InstructionSet::available().collect();
    // The last is the portable code, which matters only where there is no other.
    let tuned = (sets.len() - 1).max(1);
    sets.truncate(if setting.group == Group::Common {
        tuned
    } else {
        1
    });
    let dtypes = args
        .dtype
        .map_or(vec![Dtype::F32, Dtype::Bf16], |dtype| vec![dtype]);

    let wide = Workload::<f32>::new(setting, rows, rows.count());
    let narrow = Workload::<bf16>::new(setting, rows, rows.count());
    let mut race = Race::new();
    for dtype in &dtypes {
        match dtype {
            Dtype::F32 => enter(&mut race, &wide, &sets)?,
            Dtype::Bf16 => enter(&mut race, &narrow, &sets)?,
        }
        #[cfg(feature = "peers")]
        if !args.no_peers {
            let keys = PEERS.map(|peer| (*dtype, Who::Peer(peer)));
            match dtype {
                Dtype::F32 => crate::peers::enter(&mut race, keys, &wide)?,
                Dtype::Bf16 => crate::peers::enter(&mut race, keys, &narrow)?,
            }
        }
    }
    let times = race.run(args.rounds)?;

    let line = |set, dtype| Line {
        setting,
        vocab: rows.vocab,
        label: wide.label,
        dtype,
        set,
        ours: times.get((dtype, Who::Ours(set))),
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

    /// The most time against the bare read, and the least lead over the fastest peer.
    fn targets(&self) -> (Option<f64>, Option<f64>) {
        match self.setting.name {
            _ if self.setting.group == Group::Hostile => (None, Some(1.0)),
            _ if self.dtype != Dtype::F32 || !self.has_best_set() => (None, None),
            "greedy" => (Some(1.3), Some(10.0)),
            "top-k" | "top-k-top-p" | "min-p" => (Some(2.0), Some(10.0)),
            "temperature" => (Some(2.5), Some(50.0)),
            "top-p" => (Some(3.5), Some(100.0)),
            "penalties" => (Some(3.0), Some(30.0)),
            "logprobs" => (Some(6.0), None),
            _ => (None, None),
        }
    }

    /// Each ratio's name and value, and its target if it misses that.
    fn ratios(&self) -> [(&'static str, Option<f64>, Option<f64>); 3] {
        let (most_reads, least_lead) = self.targets();
        let (reads, lead) = (self.ours / self.read, self.lead());
        let narrowed = self.ours_in_f32.map(|wide| self.ours / wide);
        let is_narrow_slower = self.setting.group == Group::Common && narrowed > Some(1.0);
        [
            ("read", Some(reads), most_reads.filter(|&most| reads > most)),
            (
                "peers",
                lead,
                least_lead.filter(|&least| lead.is_some_and(|lead| lead < least)),
            ),
            ("f32", narrowed, is_narrow_slower.then_some(1.0)),
        ]
    }

    fn missed(&self) -> impl Iterator<Item = &'static str> {
        self.ratios()
            .into_iter()
            .filter_map(|(name, _, missed)| missed.map(|_| name))
    }

    pub fn misses(&self) -> usize {
        self.missed().count()
    }

    fn cells(&self) -> impl Iterator<Item = String> {
        let figure = |value: Option<f64>| value.map_or_else(String::new, |v| format!("{v:.2}"));
        let names = [
            self.setting.name.to_owned(),
            format!("{} {}", self.label, self.vocab),
            self.dtype.name().to_owned(),
            self.set.to_owned(),
        ];
        let times = [
            Some(self.ours),
            Some(self.read),
            self.peers[0],
            self.peers[1],
        ]
        .map(figure);
        let ratios = self
            .ratios()
            .map(|(_, ratio, missed)| marked(figure(ratio), missed));
        names.into_iter().chain(times).chain(ratios)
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
            "read_us": rounded(self.read),
            "peers_us": peers.collect::<Map<String, Value>>(),
            "missed": self.missed().collect::<Vec<_>>(),
        })
    }
}
