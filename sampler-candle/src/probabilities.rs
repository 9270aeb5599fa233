//! Letting a closure edit a row as probabilities, as candle's `sample_f` does.

use candle_core::{Result, bail};

/// Changes the logits of the tokens whose probability `edit` changes. The others keep their bits, so a
/// closure that does nothing changes no token.
///
/// The platform's `exp` and `ln` differ between machines, and libm's do not.
pub(crate) fn edit_as_probabilities(
    logits: &mut [f32],
    temperature: f32,
    edit: impl FnOnce(&mut [f32]),
) -> Result<()> {
    let best = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let mut before: Vec<f32> = logits
        .iter()
        .map(|logit| libm::expf((logit - best) / temperature))
        .collect();
    let total: f64 = before.iter().copied().map(f64::from).sum();
    if total.is_nan() {
        // The row has NaN or +inf, or only -inf. The draw says which.
        return Ok(());
    }
    before.iter_mut().for_each(|mass| *mass /= total as f32);

    let mut after = before.clone();
    edit(&mut after);
    for (token, logit) in logits.iter_mut().enumerate() {
        let probability = after[token];
        if !(0.0..=f32::MAX).contains(&probability) {
            bail!("the closure of `sample_f` gave token {token} the probability {probability}");
        }
        if probability != before[token] {
            *logit = best + temperature * libm::log(f64::from(probability) * total) as f32;
        }
    }
    Ok(())
}
