//! Times contenders in turns, so that the machine's drift falls on all of them alike.

use std::time::{Duration, Instant};

use anyhow::Result;
use sampler_host::Philox;

/// A turn lasts about this long: short enough that most go undisturbed.
const TURN: Duration = Duration::from_millis(2);
/// Our histories grow by a token with each pass, until the next turn resets them.
pub const MOST_PASSES: u32 = 16;
/// A contender whose pass takes longer sits rounds out, evenly, down to the fewest turns.
const SLOW_PASS: Duration = Duration::from_millis(8);
const FEWEST_TURNS: usize = 3;
/// The last contender had the caches, and the outermost one takes several passes to win back.
const WARMING_PASSES: u32 = 5;

/// Something that goes through a workload's rows.
pub trait Contender {
    /// Gets ready for a turn, outside the timing.
    fn prepare(&mut self) -> Result<()> {
        Ok(())
    }

    /// Goes through every row once.
    fn pass(&mut self) -> Result<()>;

    /// Fails if the passes so far did other work than was asked for.
    fn check(&mut self) -> Result<()> {
        Ok(())
    }
}

/// The contenders of one comparison, each under a key.
pub struct Race<'a, K> {
    entries: Vec<Entry<'a, K>>,
}

struct Entry<'a, K> {
    key: K,
    rows: usize,
    contender: Box<dyn Contender + 'a>,
    /// The time of a pass in each turn.
    turns: Vec<Duration>,
}

/// Microseconds a row, by key.
pub struct Times<K>(Vec<(K, f64)>);

impl<'a, K> Race<'a, K> {
    pub fn new() -> Self {
        Self {
            entries: Vec::new(),
        }
    }

    /// Contenders under one key are set-ups of the same thing, of which the fastest counts.
    pub fn enter(&mut self, key: K, rows: usize, contender: impl Contender + 'a) {
        self.entries.push(Entry {
            key,
            rows,
            contender: Box::new(contender),
            turns: Vec::new(),
        });
    }

    pub fn run(mut self, rounds: usize) -> Result<Times<K>> {
        let first_passes = self.entries.iter_mut().map(|entry| {
            entry.contender.prepare()?;
            entry.time(1)
        });
        let first_passes = first_passes.collect::<Result<Vec<Duration>>>()?;
        let mut order: Vec<usize> = (0..self.entries.len()).collect();
        let mut generator = Philox::new(0, 0, 0);
        for round in 0..rounds {
            // Whoever follows a slow contender finds the shared cache lost, so they take turns at that.
            order.sort_by_cached_key(|_| generator.next_word());
            for &index in &order {
                let (entry, first) = (&mut self.entries[index], first_passes[index]);
                let pass = entry.turns.iter().copied().fold(first, Duration::min);
                let turns = (rounds as f64 * SLOW_PASS.div_duration_f64(pass)) as usize;
                if entry.turns.len() * rounds > round * turns.clamp(FEWEST_TURNS, rounds) {
                    continue;
                }
                entry.contender.prepare()?;
                for _ in 0..(SLOW_PASS.div_duration_f64(pass) as u32).min(WARMING_PASSES) {
                    entry.contender.pass()?;
                }
                let passes = (TURN.div_duration_f64(pass) as u32).clamp(1, MOST_PASSES);
                let turn = entry.time(passes)?;
                entry.turns.push(turn);
            }
        }
        let result = |mut entry: Entry<K>| {
            entry.contender.check()?;
            entry.turns.sort();
            let median = entry.turns[(entry.turns.len() - 1) / 2];
            Ok((entry.key, median.as_secs_f64() * 1e6 / entry.rows as f64))
        };
        self.entries
            .into_iter()
            .map(result)
            .collect::<Result<_>>()
            .map(Times)
    }
}

impl<K> Entry<'_, K> {
    /// The wall time of a pass, or the processor time if that is less: then it waited for a core.
    fn time(&mut self, passes: u32) -> Result<Duration> {
        let (used_before, start) = (processor_time(), Instant::now());
        for _ in 0..passes {
            self.contender.pass()?;
        }
        let wall = start.elapsed();
        let used = processor_time()
            .zip(used_before)
            .map(|(after, before)| after - before);
        Ok(used
            .filter(|used| !used.is_zero())
            .map_or(wall, |used| used.min(wall))
            / passes)
    }
}

/// What all threads of this process have used, where the system tells it exactly.
fn processor_time() -> Option<Duration> {
    cfg_select! {
        target_os = "linux" => {
            let mut time = libc::timespec::default();
            // SAFETY: the call writes one `timespec`.
            let code = unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
            (code == 0).then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
        }
        _ => None,
    }
}

impl<K: PartialEq> Times<K> {
    /// The fastest under a key, if any was entered.
    pub fn find(&self, key: K) -> Option<f64> {
        let times = self.0.iter().filter(|(entered, _)| *entered == key);
        times.map(|&(_, time)| time).reduce(f64::min)
    }

    /// The same, for a key that was entered.
    pub fn get(&self, key: K) -> f64 {
        self.find(key).expect("a contender has this key")
    }
}
