//! Bounds on an exponential race whose noise has finite resolution.
//!
//! Pair each token's noise with the ideal Exp(1) value `E` that it stands for. If it lies within
//! `a + r * E` of it, a token certainly wins when it would with every error against it, and
//! certainly loses when it would with every error for it. Both events have closed forms.

use super::report::{Analysis, Basis, Chance, Lost};
use crate::replay::{Dtype, Release};

/// 2^-n.
const fn half_to_the(n: i32) -> f64 {
    f64::from_bits(((1023 - n) as u64) << 52)
}

/// How closely a race follows the ideal one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Resolution {
    /// `a`: what the uniform's step does to small noise.
    absolute: f64,
    /// `r`: the rounding of the noise and of the score.
    relative: f64,
    /// The least and the greatest noise that any random bits give.
    least: f64,
    greatest: f64,
    /// The scores that keep their relative precision.
    normal_scores: (f64, f64),
}

impl Resolution {
    /// The default draw. Scores are compared exactly, so only the noise errs.
    ///
    /// A group's least value comes from 64 bits, divided by 64. The 32 bits of a member's excess
    /// matter only beside that value, so they count as relative error. Most of `r` is the rounding
    /// of `ln(E)` to f32, which is 2^-19 for the least `E`.
    pub const DEFAULT: Self = Self {
        absolute: half_to_the(71),
        relative: 3e-6,
        least: half_to_the(71),
        greatest: (33.0 + 65.0 / 64.0) * std::f64::consts::LN_2,
        normal_scores: (0.0, f64::INFINITY),
    };

    /// `torch.multinomial` on a CPU: 53-bit uniforms that include 0.
    pub fn torch_cpu(dtype: Dtype, release: Release) -> Self {
        Self::torch(
            release.race_dtype(dtype),
            half_to_the(53),
            half_to_the(52),
            0.0,
            53,
        )
    }

    /// The model of `torch.multinomial` on CUDA. A card's approximate logarithm adds to this.
    pub fn torch_cuda(dtype: Dtype, release: Release) -> Self {
        let dtype = release.race_dtype(dtype);
        match (dtype, release) {
            (Dtype::F64, _) => {
                Self::torch(dtype, half_to_the(52), half_to_the(52), half_to_the(53), 54)
            }
            (_, Release::UpTo2_15) => {
                Self::torch(dtype, half_to_the(24), half_to_the(22), half_to_the(24), 33)
            }
            // From E = 2^-8 up, torch takes the logarithm of `1 - u` as an f32. That is up to 2^-25 off,
            // which is up to 2^-17 of E.
            (_, Release::From2_16) => Self::torch(
                dtype,
                half_to_the(33),
                half_to_the(17) + half_to_the(22),
                half_to_the(33),
                33,
            ),
        }
    }

    /// `halvings` is `-log2` of the least `1 - u`. The noise and `p / E` are each rounded once.
    fn torch(dtype: Dtype, absolute: f64, log_error: f64, least: f64, halvings: u8) -> Self {
        let (rounding, normal_scores) = match dtype {
            Dtype::F64 => (half_to_the(53), (f64::MIN_POSITIVE, f64::MAX)),
            Dtype::F32 => (half_to_the(24), (half_to_the(126), f32::MAX.into())),
            Dtype::F16 => (half_to_the(11), (half_to_the(14), half::f16::MAX.into())),
            Dtype::Bf16 => (half_to_the(8), (half_to_the(126), half::bf16::MAX.into())),
        };
        Self {
            // f16 rounds small noise to a multiple of 2^-24.
            absolute: absolute
                + if dtype == Dtype::F16 {
                    half_to_the(25)
                } else {
                    0.0
                },
            // Relative errors add only to first order. The extra 1% covers the higher orders.
            relative: 1.01 * (log_error + 2.0 * rounding),
            least,
            greatest: f64::from(halvings) * std::f64::consts::LN_2,
            normal_scores,
        }
    }

    /// Bounds the race that divides `weights` by noise.
    pub fn analyse(&self, weights: &[f64]) -> Analysis {
        Analysis {
            basis: Basis::Bound,
            chances: self.chances(weights),
            zero_width: Lost::default(),
            off_the_end: 0.0,
        }
    }

    fn chances(&self, weights: &[f64]) -> Vec<Chance> {
        let total = super::accurate_sum(weights);
        let top = weights.iter().copied().fold(0.0, f64::max);
        let (smallest_score, largest_score) = self.normal_scores;
        // The winning score is the total over an Exp(1) value. Where that can leave the normal
        // range, ties decide the race and nothing is promised.
        if total < 64.0 * smallest_score || total > largest_score / 64.0 {
            return vec![
                Chance {
                    low: 0.0,
                    high: 1.0
                };
                weights.len()
            ];
        }

        // Noise of zero makes even a weight of zero win, as 0 / 0 ranks first.
        let runs = |weight: f64| weight > 0.0 || self.least == 0.0;
        let rivals = (weights.iter().filter(|&&weight| runs(weight)).count() - 1) as f64;
        let (a, r) = (self.absolute, self.relative);
        let spread = (1.0 + r) / (1.0 - r);
        // Two things break the bound on the noise, and each is at most this likely: very large noise
        // comes in coarse steps, and scores that overflow all tie.
        let slack = 4.0 * a * self.greatest + 2.0 * total / largest_score;

        let chance = |weight: f64| {
            let hopeless = self.least > 0.0 && weight * spread / self.least < top / self.greatest;
            if hopeless || !runs(weight) {
                return Chance::NEVER;
            }
            let odds_against = (total - weight) / weight;
            let low =
                libm::exp(-a * (rivals + odds_against) / (1.0 - r)) / (1.0 + odds_against * spread);
            // Noise below this might win whatever the rivals draw.
            let lucky = a * (1.0 + rivals / odds_against.max(f64::MIN_POSITIVE)) / (1.0 - r);
            let high = -libm::expm1(-lucky) + libm::exp(-lucky) / (1.0 + odds_against / spread);
            Chance {
                low: (low * (1.0 - slack)).max(0.0),
                high: (high * (1.0 + slack)).min(1.0),
            }
        };
        weights.iter().map(|&weight| chance(weight)).collect()
    }
}

#[cfg(test)]
mod tests {
    use sampler_kernels::{noise::Words, philox::Philox};

    use super::*;

    /// The exact chances of a race whose noise takes each value of the ascending `noise` equally
    /// often, with scores rounded to `dtype` and ties to the lower id.
    fn exact_chances(weights: &[f64], noise: &[f64], dtype: Dtype) -> Vec<f64> {
        let score = |weight: f64, e: f64| dtype.round(weight / dtype.round(e));
        let beaten_share = |rival: usize, id: usize, own: f64| {
            let holds = |theirs: f64| theirs > own || (theirs == own && rival < id);
            let holding = noise.partition_point(|&e| holds(score(weights[rival], e)));
            1.0 - holding as f64 / noise.len() as f64
        };
        let wins = |id: usize, e: f64| -> f64 {
            let rivals = (0..weights.len()).filter(|&rival| rival != id);
            rivals
                .map(|rival| beaten_share(rival, id, score(weights[id], e)))
                .product()
        };
        (0..weights.len())
            .map(|id| noise.iter().map(|&e| wins(id, e)).sum::<f64>() / noise.len() as f64)
            .collect()
    }

    fn within(resolution: Resolution, weights: &[f64], exact: &[f64]) -> bool {
        let bounds = resolution.chances(weights);
        bounds
            .iter()
            .zip(exact)
            .all(|(bound, p)| (bound.low..=bound.high).contains(p))
    }

    #[test]
    fn the_default_noise_keeps_its_relative_error() {
        let exponential = |bits: u128, width: u32| {
            let share = |bits: u128| (bits as f64 + 0.5) * half_to_the(width as i32);
            match bits >> (width - 1) {
                0 => -(-share(bits)).ln_1p(),
                _ => -share((1 << width) - 1 - bits).ln(),
            }
        };
        let mut random = Philox::new(1, 0, 0);
        let mut worst = 0f64;
        for _ in 0..1_000_000 {
            // Shifts and complements reach both ends of each uniform at every scale.
            let [high, low, own, choice] = random.next_four();
            let flip = |bit: u32| u64::from(choice >> bit & 1).wrapping_neg();
            let group = (u64::from(high) << 32 | u64::from(low)) >> (choice % 64) ^ flip(6);
            let words = Words {
                high: (group >> 32) as u32,
                low: group as u32,
                is_leader: flip(7) == 0,
                own: own >> (choice >> 27) ^ flip(8) as u32,
            };
            let excess = if words.is_leader {
                0.0
            } else {
                exponential(words.own.into(), 32)
            };
            let ideal = exponential(group.into(), 64) / 64.0 + excess;
            worst = worst.max((f64::from(words.ln_exponential()) - ideal.ln()).abs());
        }
        assert!(
            (1e-6..Resolution::DEFAULT.relative).contains(&worst),
            "{worst}"
        );
    }

    #[test]
    fn bounds_hold_for_a_race_coarse_enough_to_enumerate() {
        const BITS: i32 = 12;
        let noise: Vec<f64> = (0..1 << BITS)
            .map(|k| -libm::log1p(-(f64::from(k) + 0.5) * half_to_the(BITS)))
            .collect();
        let rows: [&[f64]; 4] = [
            &[0.5, 0.5],
            &[0.998, 1e-3, 3e-4, 6e-5, 2e-5, 1e-7],
            &[1e-4, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.2, 0.2, 3e-5],
            &[2e-4, 7.0, 3.0],
        ];
        for dtype in [Dtype::F64, Dtype::F32, Dtype::F16, Dtype::Bf16] {
            let half_step = half_to_the(BITS + 1);
            let resolution = Resolution::torch(dtype, half_step, 0.0, half_step, BITS as u8 + 1);
            for row in rows {
                let weights: Vec<f64> = row.iter().map(|&p| dtype.round(p)).collect();
                let exact = exact_chances(&weights, &noise, dtype);
                assert!(within(resolution, &weights, &exact), "{dtype:?} {row:?}");

                // The bounds of a far finer race must not fit this one.
                assert!(!within(
                    Resolution::torch_cpu(Dtype::F64, Release::From2_16),
                    &weights,
                    &exact
                ));
            }
        }
    }
}
