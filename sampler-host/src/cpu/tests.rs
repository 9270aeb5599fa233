//! The passes that guess must change no result, whether they guess well, badly or not at all.

use sampler_kernels::edit::BANNED;
use sampler_kernels::outcome::{Kept, Outcome, TopToken};
use sampler_kernels::philox::Philox;
use sampler_kernels::plan::{Job, LIST_CAPACITY, Task};
use sampler_kernels::rank::Key;

use super::isa::with_simd;
use super::sort::sort;
use super::{Input, InstructionSet, Workspace};
use crate::batch::Values;
use crate::state::HostSlot;
use crate::{LogprobsMode, SamplingParams, SamplingParamsBuilder, Sequence};

const VOCAB: usize = 20_011;

/// What becomes of a row's guesses.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Guesses {
    #[default]
    AsMade,
    /// No floor is guessed, and no rough sum is made.
    None,
    /// Every floor keeps one token at most.
    TooTight,
}

impl Guesses {
    pub fn spoil(self, floor: Key, max: f32) -> Option<Key> {
        match self {
            Self::AsMade => Some(floor),
            Self::None => None,
            Self::TooTight => Some(Key::new(max, 0)),
        }
    }
}

/// From peaked to flat, then with ties, with bans, all equal, and with the best tokens in one group
/// of eight, which misleads a sample.
fn rows() -> Vec<Vec<f32>> {
    let random = &mut Philox::new(1, 0, 0);
    let mut row = |shape: &dyn Fn(usize, f32) -> f32| -> Vec<f32> {
        let logit = |id| shape(id, -random.uniform().ln());
        (0..VOCAB).map(logit).collect()
    };
    vec![
        row(&|_, x| 3.0 * x - 100.0),
        row(&|_, x| x - 5.0),
        row(&|_, x| 0.1 * x),
        row(&|_, x| (4.0 * x).round() / 4.0),
        row(&|id, x| if id % 3 == 0 { x } else { BANNED }),
        row(&|_, _| 1.0),
        row(&|id, x| if id / 64 % 8 == 4 { x + 3.0 } else { x }),
    ]
}

fn draw(
    row: &[f32],
    fields: &SamplingParamsBuilder,
    set: InstructionSet,
    guesses: Guesses,
) -> (Outcome, Kept, [TopToken; 3]) {
    let slot = HostSlot::new(&Sequence::new(fields.clone().build().unwrap()), VOCAB, 1);
    let (mut workspace, mut top) = (Workspace::new(VOCAB, 0), [TopToken::default(); 3]);
    (workspace.instruction_set, workspace.scratch.guesses) = (set, guesses);
    let (input, job) = (Input::new(Values::F32(row)), Job::new(Task::Draw));
    let report = workspace.step(input, slot.view(), &job, &mut top);
    assert_eq!(workspace.scratch.guesses, guesses);
    (report.outcome, report.kept, top)
}

#[test]
fn guesses_change_no_result() {
    let sets: Vec<_> = InstructionSet::available().collect();
    let mut seed = 0;
    for row in rows() {
        for temperature in [1e-38, 0.8, 3.0] {
            for top_p in [1e-6, 0.01, 0.3, 0.9, 0.999_999] {
                for (top_k, min_p) in [(0, 0.0), (0, 0.01), (1024, 0.0), (3000, 0.0)] {
                    seed += 1;
                    let set = sets[seed as usize % sets.len()];
                    let bare = SamplingParams::builder().temperature(temperature);
                    let bare = bare.top_k(top_k).top_p(top_p).min_p(min_p).seed(seed);
                    let described = bare.clone().logprobs(3);
                    let described = described.logprobs_mode(LogprobsMode::Processed);
                    let expected = draw(&row, &described, set, Guesses::None);
                    for guesses in [Guesses::AsMade, Guesses::TooTight] {
                        let found = draw(&row, &described, set, guesses);
                        assert_eq!(found, expected, "{guesses:?}, seed {seed}");
                    }
                    for guesses in [Guesses::AsMade, Guesses::None] {
                        let token = draw(&row, &bare, set, guesses).0.token;
                        assert_eq!(token, expected.0.token, "{guesses:?}, seed {seed}");
                    }
                }
            }
        }
    }
}

#[test]
fn lists_of_every_length_come_out_in_order() {
    let extremes = [f32::MIN, -1e-45, -0.0, 0.0, 1.0, f32::MAX].repeat(VOCAB / 6);
    let mut spare = [Key(0); LIST_CAPACITY as usize];
    for row in rows().into_iter().chain([extremes]) {
        for len in [1, 17, 256, 257, 513, LIST_CAPACITY as usize] {
            let keys = row.iter().zip(0..).map(|(&logit, id)| Key::new(logit, id));
            let keys: Vec<_> = keys.filter(|&key| key >= Key::FINITE).take(len).collect();
            let mut expected = keys.clone();
            expected.sort_by(|a, b| b.cmp(a));
            for set in InstructionSet::available() {
                let mut sorted = keys.clone();
                with_simd!(set, simd => sort(simd, &mut sorted, len, &mut spare));
                assert_eq!(sorted, expected, "{set:?}");
            }
        }
    }
}
