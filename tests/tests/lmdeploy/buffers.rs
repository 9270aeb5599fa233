//! Every buffer of the filter and the draw, and calls that hold the back ends against each other.

use sampler_host::lmdeploy::{self, LIST_PITCH, SamplingParams, Sorted};
use sampler_host::{BatchSampler, Capacity, CpuSampler, Logits, Pair, Result};
use sampler_tests::Request;

use crate::{Generator, Value};

/// What a buffer holds until something is written to it.
pub const UNTOUCHED: i32 = -7;

#[derive(Clone, Debug)]
pub struct Buffers<T, G> {
    pub rows: usize,
    pub stride: usize,
    /// Whether the optional outputs are passed.
    pub reports: bool,
    pub probabilities: Vec<T>,
    pub indices: Vec<i32>,
    pub kept: Vec<i32>,
    pub states: Vec<G>,
    pub ids: Vec<i32>,
    pub lengths: Vec<i32>,
    pub list_logprobs: Vec<T>,
    pub list_ids: Vec<i32>,
    pub list_lengths: Vec<i32>,
    pub logprobs: Vec<f32>,
    pub positions: Vec<i32>,
    pub statuses: Vec<u32>,
}

/// The token id that [`Buffers::holding`] gives a column.
pub fn id_of(column: usize) -> i32 {
    1_000_000 - 3 * column as i32
}

impl<T: Value, G: Generator> Buffers<T, G> {
    pub fn new(rows: usize, stride: usize) -> Self {
        let integers = |pitch| vec![UNTOUCHED; rows * pitch];
        let floats = |pitch| vec![T::of(UNTOUCHED as f32); rows * pitch];
        Self {
            rows,
            stride,
            reports: true,
            probabilities: floats(stride),
            indices: integers(stride),
            kept: integers(1),
            states: (0..rows as u64).map(G::of).collect(),
            ids: integers(1),
            lengths: integers(1),
            list_logprobs: floats(LIST_PITCH),
            list_ids: integers(LIST_PITCH),
            list_lengths: integers(1),
            logprobs: vec![UNTOUCHED as f32; rows],
            positions: integers(1),
            statuses: vec![UNTOUCHED as u32; rows],
        }
    }

    /// Rows of these probabilities. The columns after them are negative, so reading one shows.
    pub fn holding(rows: &[impl AsRef<[f32]>]) -> Self {
        let longest = rows.iter().map(|row| row.as_ref().len()).max();
        let mut buffers = Self::new(rows.len(), longest.unwrap_or(1));
        for (row, values) in rows.iter().map(AsRef::as_ref).enumerate() {
            buffers.kept[row] = values.len() as i32;
            for (column, &value) in values.iter().enumerate() {
                buffers.probabilities[row * buffers.stride + column] = T::of(value);
                buffers.indices[row * buffers.stride + column] = id_of(column);
            }
        }
        buffers
    }

    pub fn kept_probabilities(&self, row: usize) -> Vec<f64> {
        let kept = &self.probabilities[row * self.stride..][..self.kept[row] as usize];
        kept.iter().map(|value| value.get().into()).collect()
    }

    /// All that a row has in the buffers but its status.
    pub fn row_bits(&self, row: usize) -> impl PartialEq + use<T, G> {
        let (columns, list) = (
            row * self.stride..(row + 1) * self.stride,
            row * LIST_PITCH..(row + 1) * LIST_PITCH,
        );
        let bits = |values: &[T]| values.iter().map(|value| value.get().to_bits()).collect();
        let floats: [Vec<u32>; 2] = [
            bits(&self.probabilities[columns.clone()]),
            bits(&self.list_logprobs[list.clone()]),
        ];
        let singles = [
            &self.kept,
            &self.ids,
            &self.lengths,
            &self.list_lengths,
            &self.positions,
        ];
        (
            floats,
            [self.indices[columns].to_vec(), self.list_ids[list].to_vec()],
            singles.map(|values| values[row]),
            (self.states[row], self.logprobs[row].to_bits()),
        )
    }

    #[track_caller]
    pub fn assert_same(&self, other: &Self) {
        assert_eq!(
            (&self.statuses, &self.kept, &self.positions),
            (&other.statuses, &other.kept, &other.positions)
        );
        for row in 0..self.rows {
            assert!(
                self.row_bits(row) == other.row_bits(row),
                "row {row} differs"
            );
        }
    }

    pub fn params(&mut self) -> SamplingParams<'_, T, G> {
        SamplingParams {
            logits: &self.probabilities,
            stride: self.stride,
            indices: &self.indices,
            kept: &self.kept,
            curandstate: &mut self.states,
            batch_size: self.rows,
            output_ids: &mut self.ids,
            sequence_length: &mut self.lengths,
            sampled_logprobs: self.reports.then_some(&mut self.list_logprobs),
            sampled_indexes: self.reports.then_some(&mut self.list_ids),
            sampled_nums: self.reports.then_some(&mut self.list_lengths),
            output_logprobs: self.reports.then_some(&mut self.logprobs),
            output_positions: self.reports.then_some(&mut self.positions),
            statuses: &mut self.statuses,
        }
    }

    pub fn sorted(&mut self) -> Sorted<'_, T> {
        Sorted {
            probabilities: &mut self.probabilities,
            stride: self.stride,
            indices: &mut self.indices,
            kept: &mut self.kept,
            statuses: &mut self.statuses,
        }
    }

    /// Does a call on the CPU, after checking that the GPU answers and writes the same.
    fn agreed(
        &mut self,
        on_cpu: impl FnOnce(&mut Self) -> Result<()>,
        on_gpu: Option<(Result<()>, Self)>,
    ) -> Result<()> {
        let before = self.clone();
        let result = on_cpu(self);
        let text = |value: &dyn std::fmt::Debug| format!("{value:?}");
        if let Some((gpu_result, on_gpu)) = on_gpu {
            assert_eq!(text(&gpu_result), text(&result));
            match result {
                Ok(()) => on_gpu.assert_same(self),
                Err(_) => assert!(text(&on_gpu) == text(&before), "a refused call wrote"),
            }
        }
        assert!(
            result.is_ok() || text(self) == text(&before),
            "a refused call wrote"
        );
        result
    }

    /// Draws on every back end.
    pub fn draw(&mut self) -> Result<()> {
        let on_gpu = cfg_select! {
            feature = "cuda" => Some(crate::device::draw(self)),
            _ => None,
        };
        self.agreed(|own| lmdeploy::invoke_sampling(own.params()), on_gpu)
    }

    /// Filters on every back end, unless the call is for the `cpu_only`.
    pub fn filter(&mut self, call: &Call, cpu_only: bool) -> Result<()> {
        let on_gpu = cfg_select! {
            feature = "cuda" => (!cpu_only).then(|| crate::device::filter(self, call)),
            _ => None.filter(|_| !cpu_only),
        };
        let on_cpu = |own: &mut Self| {
            let mut sampler = CpuSampler::new(call.capacity())?;
            let (pairs, logits) = (
                call.fill(&mut sampler),
                Logits::new(&call.logits, call.vocab)?,
            );
            lmdeploy::filter(&mut sampler, logits, &pairs, own.sorted())
        };
        self.agreed(on_cpu, on_gpu)
    }
}

/// The input of a filter.
pub struct Call {
    pub vocab: usize,
    pub logits: Vec<f32>,
    pub requests: Vec<Request>,
    /// A row and a request, or `None` to skip.
    pub pairs: Vec<Option<(usize, usize)>>,
}

impl Call {
    /// Each request with a row of its own.
    pub fn new(rows: &[Vec<f32>], requests: Vec<Request>) -> Self {
        Self {
            vocab: rows[0].len(),
            logits: rows.concat(),
            pairs: (0..requests.len())
                .map(|index| Some((index, index)))
                .collect(),
            requests,
        }
    }

    pub fn capacity(&self) -> Capacity {
        let capacity = Capacity::new(self.vocab)
            .slots(self.requests.len())
            .history(700);
        let fit = |capacity: Capacity, request: &Request| capacity.fitting(&request.params());
        self.requests
            .iter()
            .fold(capacity.batch(self.pairs.len().max(1)), fit)
    }

    /// Inserts the requests, and returns the pairs.
    pub fn fill(&self, sampler: &mut dyn BatchSampler) -> Vec<Pair> {
        let insert = |request: &Request| sampler.insert(&request.sequence()).unwrap();
        let slots: Vec<_> = self.requests.iter().map(insert).collect();
        let pair = |(row, request): (usize, usize)| Pair::new(row, slots[request]);
        self.pairs
            .iter()
            .map(|named| named.map_or(Pair::SKIP, pair))
            .collect()
    }
}
