//! A model of `Tensor.exponential_()` on CUDA: which Philox words an element gets, and their value.

use std::f32::consts::LN_2;

use sampler_kernels::philox::{Philox, to_uniform};

use super::{Dtype, Error, Release};

const BLOCK_THREADS: u32 = 256;

/// The two limits of a GPU that decide how torch spreads a tensor over its threads.
///
/// The default is an H100 SXM: 132 SMs of 2,048 threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Card {
    resident_blocks: u64,
}

impl Card {
    /// Takes `multi_processor_count` and `max_threads_per_multi_processor`, as
    /// `torch.cuda.get_device_properties` names them.
    ///
    /// # Errors
    ///
    /// The card could not hold one block of 256 threads.
    pub fn new(sms: u32, threads_per_sm: u32) -> Result<Self, Error> {
        match u64::from(sms) * u64::from(threads_per_sm / BLOCK_THREADS) {
            0 => Err(Error::Card {
                sms,
                threads_per_sm,
            }),
            resident_blocks => Ok(Self { resident_blocks }),
        }
    }

    fn threads_for(self, elements: u64) -> u64 {
        let block = u64::from(BLOCK_THREADS);
        block * elements.div_ceil(block).min(self.resident_blocks)
    }
}

impl Default for Card {
    fn default() -> Self {
        Self {
            resident_blocks: 132 * 8,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct CudaRng {
    seed: u64,
    /// In 32-bit words, and always a multiple of 4.
    pub offset: u64,
    pub card: Card,
}

impl CudaRng {
    pub fn new(seed: u64) -> Self {
        Self {
            seed,
            offset: 0,
            card: Card::default(),
        }
    }

    /// Advances past one launch, and returns the noise of each of its elements by index.
    pub fn fill(
        &mut self,
        elements: usize,
        dtype: Dtype,
        release: Release,
    ) -> impl Fn(usize) -> f64 + use<> {
        let words_each = if dtype == Dtype::F64 { 2 } else { 1 };
        let threads = self.card.threads_for(elements as u64);
        let (seed, offset) = (self.seed, self.offset);
        let blocks = (elements as u64 * words_each).div_ceil(threads * 4);
        self.offset = self.offset.wrapping_add(4 * blocks);

        move |element| {
            let (turn, thread) = (element as u64 / threads, element as u64 % threads);
            let mut philox = Philox::new(seed, thread, offset.wrapping_add(turn * words_each));
            match (dtype, release) {
                (Dtype::F64, _) => exponential_f64(philox.next_word(), philox.next_word()),
                (_, Release::UpTo2_15) => exponential_up_to_2_15(philox.next_word()).into(),
                (_, Release::From2_16) => exponential_from_2_16(philox.next_word()).into(),
            }
        }
    }
}

/// `-ln(u)`. Small noise comes from `u` near 1, where f32 steps by 2^-24.
fn exponential_up_to_2_15(word: u32) -> f32 {
    const STEP: f32 = f32::EPSILON / 2.0;
    let u = to_uniform(word);
    if u >= 1.0 - STEP { STEP } else { -fast_ln(u) }
}

/// `-ln(1 - u)`, with both ends at the word's full resolution.
fn exponential_from_2_16(word: u32) -> f32 {
    if word < (1 << 24) - 1 {
        let u = to_uniform(word);
        u * libm::fmaf(u, libm::fmaf(u, 1.0 / 3.0, 0.5), 1.0)
    } else {
        -fast_ln(to_uniform(!word))
    }
}

fn exponential_f64(first: u32, second: u32) -> f64 {
    const STEP: f64 = f64::EPSILON / 2.0;
    let u = (u64::from(first) ^ u64::from(second) << 21) as f64 * STEP + STEP / 2.0;
    if u >= 1.0 - STEP { STEP } else { -libm::log(u) }
}

/// `__logf`, with an accurate base-2 logarithm where a card has `lg2.approx`.
fn fast_ln(x: f32) -> f32 {
    libm::log2(x.into()) as f32 * LN_2
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Fills a tensor thread by thread, as torch's grid-stride loop does.
    fn launch(offset: u64, threads: usize, elements: usize, dtype: Dtype) -> Vec<f64> {
        let mut tensor = vec![f64::NAN; elements];
        for thread in 0..threads {
            let mut philox = Philox::new(7, thread as u64, offset);
            let values = std::iter::repeat_with(|| match (dtype, philox.next_four()) {
                (Dtype::F64, [a, b, c, d]) => vec![exponential_f64(a, b), exponential_f64(c, d)],
                (_, words) => words
                    .map(|word| exponential_from_2_16(word).into())
                    .to_vec(),
            });
            let own = tensor.iter_mut().skip(thread).step_by(threads);
            own.zip(values.flatten())
                .for_each(|(element, value)| *element = value);
        }
        tensor
    }

    #[test]
    fn elements_get_the_words_of_a_grid_stride_loop() {
        let mut rng = CudaRng::new(7);
        rng.card = Card::new(1, 600).unwrap();
        for (elements, dtype, threads, advance) in [
            (5, Dtype::F32, 256, 4),
            (2048, Dtype::F32, 512, 4),
            (2049, Dtype::Bf16, 512, 8),
            (1024, Dtype::F64, 512, 4),
            (2049, Dtype::F64, 512, 12),
        ] {
            let offset = rng.offset;
            let noise = rng.fill(elements, dtype, Release::From2_16);
            let tensor: Vec<f64> = (0..elements).map(noise).collect();
            assert_eq!(tensor, launch(offset, threads, elements, dtype));
            assert_eq!(rng.offset - offset, advance);
        }
    }

    #[test]
    fn each_release_turns_words_into_its_own_noise() {
        let edges = (0..32).flat_map(|bit| [1 << bit, (1 << bit) - 1, !(1 << bit), 5 << bit]);
        for word in edges.chain([u32::MAX]) {
            let u = (f64::from(word) + 0.5) / 2f64.powi(32);
            let new = f64::from(exponential_from_2_16(word));
            assert!((new / -(-u).ln_1p() - 1.0).abs() < 8e-6, "{word:#x}");
            let old = f64::from(exponential_up_to_2_15(word));
            assert!((old + u.ln()).abs() <= 6e-8 + 2.4e-7 * old, "{word:#x}");
        }
        assert_eq!(exponential_up_to_2_15(u32::MAX), 2f32.powi(-24));
        assert_eq!(exponential_from_2_16(0), 2f32.powi(-33));
    }
}
