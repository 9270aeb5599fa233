//! `torch.softmax` of an f32 row on an x86-64 CPU, bit for bit.

/// Which CPU's `torch.softmax` to follow: what `torch.backends.cpu.get_cpu_capability()` says.
///
/// torch keeps one running sum per SIMD lane, so its probabilities depend on the vector width. On
/// real rows the two differ by up to about 2e-5 of each value. Both are computed on any machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Softmax {
    /// Sixteen running sums.
    #[default]
    Avx512,
    /// Eight running sums.
    Avx2,
}

impl Softmax {
    /// `logits` has a finite value, and neither NaN nor +inf.
    pub(super) fn apply(self, logits: &[f32]) -> impl Iterator<Item = f32> {
        let max = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let weights: Vec<f32> = logits.iter().map(|&logit| exp(logit - max)).collect();
        let scale = 1.0 / self.sum(&weights);
        weights.into_iter().map(move |weight| weight * scale)
    }

    fn sum(self, weights: &[f32]) -> f32 {
        let mut width = match self {
            Self::Avx512 => 16,
            Self::Avx2 => 8,
        };
        if weights.len() < width {
            return weights.iter().sum();
        }
        let mut lanes = [0.0; 16];
        for vector in weights.chunks(width) {
            for (lane, weight) in lanes.iter_mut().zip(vector) {
                *lane += weight;
            }
        }
        while width > 1 {
            width /= 2;
            for lane in 0..width {
                lanes[lane] += lanes[lane + width];
            }
        }
        lanes[0]
    }
}

/// The exponential that torch uses, for `x <= 0`. The constants are those of SLEEF's 1-ulp `expf`.
fn exp(x: f32) -> f32 {
    const LN_2_HIGH: f32 = 0.693_145_75;
    const LN_2_LOW: f32 = 1.428_606_8e-6;
    const SERIES: [f32; 6] = [
        1.985_276_2e-4,
        1.393_043_6e-3,
        8.333_361e-3,
        4.166_648_5e-2,
        0.166_666_67,
        0.5,
    ];
    if x < -104.0 {
        return 0.0;
    }
    let twos = libm::rintf(x * std::f32::consts::LOG2_E);
    let rest = libm::fmaf(twos, -LN_2_LOW, libm::fmaf(twos, -LN_2_HIGH, x));
    let series = SERIES.iter().fold(0.0, |sum, &c| libm::fmaf(sum, rest, c));
    let mantissa = 1.0 + libm::fmaf(rest * rest, series, rest);
    libm::scalbn(mantissa.into(), twos as i32) as f32
}
