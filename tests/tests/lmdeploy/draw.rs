//! The draw, against an inverse CDF in f64.

use sampler_host::lmdeploy::{LIST_PITCH, Xorwow, invoke_sampling};
use sampler_host::{Philox, RowError, bf16, f16};
use sampler_tests::generate::Random;
use sampler_tests::statistics::{ALARM, chi_square};

use crate::buffers::{Buffers, UNTOUCHED, id_of};
use crate::{Generator, Value};

/// A state whose next word is `word`: with its five words 0, XORWOW is only a counter.
fn giving(word: u32) -> Xorwow {
    let mut fields = [0; 12];
    fields[0] = word.wrapping_sub(362_437);
    // SAFETY: the state has cuRAND's layout, in which any bits are valid.
    unsafe { std::mem::transmute::<[u32; 12], Xorwow>(fields) }
}

/// The columns that these words draw from a row.
fn columns<const N: usize>(row: &[f32], words: [u32; N]) -> [i32; N] {
    let mut buffers = Buffers::<f32, Xorwow>::holding(&[row; N]);
    buffers.states = words.map(giving).into();
    draw_and_check(&mut buffers);
    buffers.positions.try_into().unwrap()
}

/// Draws once, and holds every output of every row against the reference.
pub fn draw_and_check<T: Value, G: Generator>(buffers: &mut Buffers<T, G>) {
    let before = buffers.clone();
    buffers.draw().unwrap();
    for row in 0..buffers.rows {
        let (probabilities, mut state) = (before.kept_probabilities(row), before.states[row]);
        let (uniform, total) = (
            f64::from(state.next_uniform()),
            probabilities.iter().sum::<f64>(),
        );
        let mut sum = 0.0;
        let crossing = probabilities.iter().position(|probability| {
            sum += probability;
            sum > uniform * total
        });
        let column = crossing
            .or(probabilities.iter().rposition(|&p| p > 0.0))
            .unwrap();
        let id = |column: usize| before.indices[row * before.stride + column];
        let logprob = |column: usize| (probabilities[column] / total).ln() as f32;
        let is_near = |a: f32, b: f32| a == b || (a - b).abs() <= 1e-9 + 2e-7 * b.abs();

        assert_eq!(
            (buffers.statuses[row], buffers.positions[row]),
            (0, column as i32)
        );
        assert_eq!((buffers.ids[row], buffers.states[row]), (id(column), state));
        assert_eq!(buffers.lengths[row], before.lengths[row] + 1);
        assert!(is_near(buffers.logprobs[row], logprob(column)));

        let mut listed: Vec<_> = (0..probabilities.len().min(1024)).collect();
        if column >= 1024 {
            listed[1023] = column;
        }
        assert_eq!(buffers.list_lengths[row], listed.len() as i32);
        for entry in 0..LIST_PITCH {
            let of = |buffers: &Buffers<T, G>| {
                let place = row * LIST_PITCH + entry;
                (buffers.list_ids[place], buffers.list_logprobs[place].get())
            };
            let due = |&column: &usize| (id(column), T::of(logprob(column)).get());
            let (found, due) = (of(buffers), listed.get(entry).map_or(of(&before), due));
            assert!(
                found.0 == due.0 && is_near(found.1, due.1),
                "entry {entry}: {found:?}, not {due:?}"
            );
        }
    }
}

#[test]
fn every_output_matches_the_reference() {
    fn run<T: Value, G: Generator>(random: &mut Random) {
        let row = |len: usize| {
            // Rows need be neither sorted nor normalised.
            let (scale, power) = (random.pick(&[1.0, 1e-3, 900.0]), random.pick(&[0, 1, 9]));
            let mut value = |column| match random.below(5) {
                0 if column != len / 2 => 0.0,
                _ => (0.5 + random.unit() as f32 / 2.0).powi(power) * scale,
            };
            (0..len).map(&mut value).collect::<Vec<_>>()
        };
        let lengths = [1, 2, 7, 33, 256, 257, 1023, 1024, 1025, 2048, 2049, 6500];
        let mut buffers = Buffers::<T, G>::holding(&lengths.map(row));
        buffers.states.fill_with(|| G::of(random.word()));
        // Five draws take Philox into its next block.
        (0..5).for_each(|_| draw_and_check(&mut buffers));
    }
    let random = &mut Random(3);
    run::<f32, Xorwow>(random);
    run::<f32, Philox>(random);
    run::<f16, Philox>(random);
    run::<bf16, Xorwow>(random);
}

#[test]
fn a_sum_must_be_strictly_above_the_uniform() {
    // These words give the float below a half, and a half.
    assert_eq!(
        columns(&[0.5, 0.25, 0.25], [(1 << 31) - 128, 1 << 31]),
        [0, 1]
    );
}

#[test]
fn the_uniform_is_scaled_by_the_total() {
    for unit in [f32::from_bits(1), 1e-30, 0.1, 1.0, f32::MAX] {
        assert_eq!(
            columns(&[unit; 4], [0, 3 << 29, 5 << 29, 7 << 29]),
            [0, 1, 2, 3]
        );
    }
}

#[test]
fn a_column_without_probability_is_never_drawn() {
    let words = [0, 1 << 31, u32::MAX];
    assert_eq!(columns(&[0.0, -0.0, 0.5, 0.0, 0.5, 0.0], words), [2, 4, 4]);
    let mut long = vec![0.0; 7000];
    (long[2047], long[4096]) = (0.5, 0.5);
    assert_eq!(columns(&long, words), [2047, 4096, 4096]);
    assert_eq!(columns(&[1.0, 1e-40, 0.0], words), [0, 0, 1]);
}

#[test]
fn columns_too_small_for_an_f32_sum_keep_their_chance() {
    // Each is a quarter of the step between floats near 1, and together they are 2^-14.
    let row = [vec![1.0 - 2f32.powi(-14)], vec![2f32.powi(-26); 4096]].concat();
    assert_eq!(columns(&row, [0u32.wrapping_sub(1 << 17)]), [2049]);
}

#[test]
fn a_column_beyond_the_list_takes_its_last_entry() {
    let mut buffers = Buffers::<f32, Xorwow>::holding(&[[1.0; 2048]; 4]);
    buffers.states = [5, 1023, 1024, 2047]
        .map(|column| giving(column << 21 | 1 << 20))
        .into();
    draw_and_check(&mut buffers);
    assert_eq!(buffers.positions, [5, 1023, 1024, 2047]);
    let last_entries = buffers.list_ids.chunks(LIST_PITCH).map(|list| list[1023]);
    assert!(last_entries.eq([1023, 1023, 1024, 2047].map(id_of)));
    assert_eq!(buffers.list_lengths, [1024; 4]);
}

#[test]
fn the_optional_outputs_change_no_token() {
    let mut full = Buffers::<f32, Philox>::holding(&[[0.4, 0.3, 0.2, 0.1]; 8]);
    let mut bare = Buffers {
        reports: false,
        ..full.clone()
    };
    full.draw().and(bare.draw()).unwrap();
    assert_eq!((bare.ids, bare.states), (full.ids, full.states));
    assert_eq!(bare.positions, [UNTOUCHED; 8]);
}

#[test]
fn a_bad_row_gets_its_status_and_nothing_else() {
    fn run<T: Value>() {
        let mut late_fault = vec![0.1; 300];
        late_fault[299] = f32::NAN;
        let bad_values: [&[f32]; 6] = [
            &[0.0, -0.0],
            &[0.5, -0.25],
            &[0.5, f32::NAN],
            &[f32::INFINITY, 0.5],
            &[0.5, f32::NEG_INFINITY],
            &late_fault,
        ];
        let rows = [&bad_values[..], &[&[0.5, 0.5][..]; 6]].concat();
        let mut buffers = Buffers::<T, Xorwow>::holding(&rows);
        buffers.kept[7..].copy_from_slice(&[0, -1, i32::MIN, i32::MAX, 301]);
        let before = buffers.clone();
        buffers.draw().unwrap();
        for row in 0..buffers.rows {
            let error = match row {
                ..6 => Some(RowError::InvalidProbability),
                6 => None,
                7.. => Some(RowError::InvalidKept),
            };
            assert_eq!(RowError::from_status(buffers.statuses[row]), error);
            assert_eq!(
                buffers.row_bits(row) == before.row_bits(row),
                error.is_some()
            );
        }
    }
    run::<f32>();
    run::<f16>();
    run::<bf16>();
}

#[test]
fn frequencies_fit_and_a_planted_bias_does_not() {
    /// The score of draws from `row` against `due`.
    fn score<G: Generator>(row: &[f32], due: &[f64]) -> f64 {
        let mut buffers = Buffers::<f32, G>::holding(&[row; 100]);
        buffers.reports = false;
        let draws = (0..2000).flat_map(|_| {
            invoke_sampling(buffers.params()).unwrap();
            let column = |id| ((id_of(0) - id) / 3) as u32;
            buffers.ids.clone().into_iter().map(column)
        });
        chi_square(&draws.collect::<Vec<_>>(), due)
    }
    let weight = |rank| {
        if rank % 7 == 0 {
            0.0
        } else {
            1.0 / rank as f32
        }
    };
    let row: Vec<f32> = (1..=42).map(weight).collect();
    let total: f64 = row.iter().copied().map(f64::from).sum();
    let due: Vec<f64> = row.iter().map(|&p| f64::from(p) / total).collect();
    let mut biased = row.clone();
    biased[1] *= 1.08;

    for score in [score::<Xorwow>, score::<Philox>] {
        assert!(score(&row, &due).abs() < ALARM);
        assert!(score(&biased, &due) > ALARM);
    }
}
