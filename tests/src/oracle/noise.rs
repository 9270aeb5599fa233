//! The noise, written out from `docs/definition.md` under the names that it has there.

use crate::Request;

/// What the noise is for.
#[derive(Clone, Copy)]
pub enum Purpose {
    Draw = 0,
    Accept = 1,
    Redraw = 2,
    Bonus = 3,
    Coin = 4,
}

/// The noise of a request's next step.
#[derive(Clone, Copy)]
pub struct Noise {
    seed: u64,
    sequence: u32,
    step: u32,
    purpose: u32,
}

impl Noise {
    pub fn new(request: &Request, purpose: Purpose) -> Self {
        Self {
            seed: request.fields.seed.unwrap_or(0),
            sequence: request.index,
            step: request.output.len() as u32,
            purpose: purpose as u32,
        }
    }

    fn block(self, stream: u32, n: u32) -> [u32; 4] {
        let key = [self.seed as u32, (self.seed >> 32) as u32];
        philox(
            key,
            [n, 4 * self.purpose + stream, self.step, self.sequence],
        )
    }

    /// The uniform value of the accept test, or of XTC's coin.
    pub fn uniform(self) -> f64 {
        let [high, low, ..] = self.block(0, 0);
        (f64::from(high) + f64::from(low) / 2f64.powi(32)) / 2f64.powi(32)
    }

    /// `lnE[i]`.
    pub fn ln_exponential(self, i: u32) -> f32 {
        let g = i / 64;
        let high = self.block(0, g / 4)[g as usize % 4];
        let [low, leader, ..] = self.block(1, g);
        let own = self.block(2, i / 4)[i as usize % 4];

        let least = exponential(wide(high, low), wide(!high, !low));
        let excess = if i % 64 == leader % 64 {
            0.0
        } else {
            exponential(unit(own), unit(!own))
        };
        ln(least.mul_add(1.0 / 64.0, excess))
    }
}

fn philox([mut k0, mut k1]: [u32; 2], [mut c0, mut c1, mut c2, mut c3]: [u32; 4]) -> [u32; 4] {
    for _ in 0..10 {
        let (a, b) = (0xD251_1F53 * u64::from(c0), 0xCD9E_8D57 * u64::from(c2));
        (c0, c1, c2, c3) = (
            (b >> 32) as u32 ^ c1 ^ k0,
            b as u32,
            (a >> 32) as u32 ^ c3 ^ k1,
            a as u32,
        );
        (k0, k1) = (k0.wrapping_add(0x9E37_79B9), k1.wrapping_add(0xBB67_AE85));
    }
    [c0, c1, c2, c3]
}

const TWO_TO_THE_MINUS_32: f32 = 1.0 / (1u64 << 32) as f32;

fn unit(w: u32) -> f32 {
    w as f32 * TWO_TO_THE_MINUS_32 + TWO_TO_THE_MINUS_32 / 2.0
}

fn wide(h: u32, l: u32) -> f32 {
    (h as f32 + unit(l)) * TWO_TO_THE_MINUS_32
}

fn exponential(u: f32, v: f32) -> f32 {
    if u < 0.25 { -log(-u, 0.0) } else { -ln(v) }
}

fn ln(y: f32) -> f32 {
    let c = std::f32::consts::FRAC_1_SQRT_2;
    let (mut m, mut n) = (y, 0.0);
    while m < c {
        (m, n) = (m * 2.0, n - 1.0);
    }
    while m >= 2.0 * c {
        (m, n) = (m / 2.0, n + 1.0);
    }
    log(m - 1.0, n)
}

fn log(f: f32, n: f32) -> f32 {
    const COEFFICIENTS: [f32; 8] = [
        0.087348446,
        -0.14307527,
        0.14917976,
        -0.16570507,
        0.19962072,
        -0.25001755,
        0.3333395,
        -0.4999999,
    ];
    let s = (COEFFICIENTS[1..].iter()).fold(COEFFICIENTS[0], |s, &c| s.mul_add(f, c));
    n.mul_add(std::f32::consts::LN_2, (f * f).mul_add(s, f))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_the_values_that_the_definition_lists() {
        let request = Request::new(sampler_host::SamplingParams::builder().seed(7));
        let values = [0, 1, 2, 3].map(|i| Noise::new(&request, Purpose::Draw).ln_exponential(i));
        assert_eq!(values, [-0.82347715, -2.3200138, 0.86964655, 0.30716053]);
    }
}
