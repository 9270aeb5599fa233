//! The accuracy of the draw's own exp and ln, against f64. `docs/numerics.md` quotes the figures.

use sampler_kernels::mass::Weigher;
use sampler_kernels::math::{exp, ln, ln_f64, neg_ln_complement, power_of_two};
use sampler_kernels::philox::to_uniform;

/// Every `stride`-th f32 from `from` up to `to`, which are positive.
fn floats(from: f32, to: f32, stride: usize) -> impl Iterator<Item = f32> {
    (from.to_bits()..=to.to_bits())
        .step_by(stride)
        .map(f32::from_bits)
}

fn relative(value: f64, exact: f64) -> f64 {
    if value == exact {
        0.0
    } else {
        (value / exact - 1.0).abs()
    }
}

fn check(name: &str, limit: f64, errors: impl Iterator<Item = f64>) {
    // In this order NaN is the largest.
    let worst = errors.map(f64::abs).max_by(f64::total_cmp).unwrap();
    println!("{name}: {worst:.3e}");
    assert!(worst <= limit, "{name}: {worst:e} exceeds {limit:e}");
}

fn check_all(stride: usize) {
    let exp_error = |x: f32| relative(exp(-x).into(), f64::from(-x).exp());
    let arguments = |to| floats(power_of_two(-30), to, stride);
    check(
        "exp on [-1, 0], relative",
        1.8e-7,
        arguments(1.0).map(exp_error),
    );
    check(
        "exp on [-87, 0], relative",
        1.4e-6,
        arguments(87.0).map(exp_error),
    );

    let share_error = |gap: f32| {
        f64::from(Weigher::UNIT.share(-gap, 0.0)) / f64::from(1 << 25) - f64::from(-gap).exp()
    };
    check(
        "a share, absolute",
        1.3e-7,
        arguments(87.0).map(share_error),
    );

    let noises = || floats(power_of_two(-71), 24.0, stride);
    let ln_error = |x: f32| relative(ln(x).into(), f64::from(x).ln());
    check(
        "ln on [2^-71, 24], relative",
        9.8e-8,
        noises().map(ln_error),
    );
    let ln_error = |x: f32| f64::from(ln(x)) - f64::from(x).ln();
    check(
        "ln on [2^-71, 24], absolute",
        2.1e-6,
        noises().map(ln_error),
    );

    let word_error = |word: u32| {
        let u = (f64::from(word) + 0.5) / 2f64.powi(32);
        relative(
            neg_ln_complement(to_uniform(word), to_uniform(!word)).into(),
            -(-u).ln_1p(),
        )
    };
    let words = (0..=u32::MAX).step_by(stride).chain([u32::MAX]);
    check(
        "-ln(1 - u) of a word, relative",
        2.3e-7,
        words.map(word_error),
    );

    let totals = floats(1.0, power_of_two(22), stride).map(f64::from);
    let total_error = |x: f64| relative(ln_f64(x), x.ln());
    check(
        "ln in f64 on [1, 2^22], relative",
        4.5e-16,
        totals.map(total_error),
    );
}

#[test]
fn exp_and_ln_are_accurate() {
    check_all(4099);
}

#[test]
#[ignore = "takes minutes"]
fn exp_and_ln_are_accurate_for_every_argument() {
    check_all(1);
}
