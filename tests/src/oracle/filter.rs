//! The filters, one after another on a sorted row.
//!
//! The product's sums are rounded, so each filter is also tried with its inputs a little off. If only
//! the last kept token is then in doubt, the result is a range of counts. If more is, it says so.

use sampler_host::{RowError, SamplingParamsBuilder, Stage};

use super::noise::{Noise, Purpose};
use super::softmax::Softmax;
use crate::Request;

/// How far, in nats, the product's integer sums may move an entropy.
const ENTROPY_TOLERANCE: f64 = 3e-5;

/// What the request's filters keep of an edited row. `mu` is Mirostat's, if it has moved.
pub fn filtered(edited: &[f32], request: &Request, mu: Option<f64>) -> Result<Softmax, RowError> {
    let (fields, mut band) = (&request.fields, Softmax::new(edited, 1.0)?);
    if !asks_to_sample(fields) {
        return Ok(band.first(1));
    }
    if fields.mirostat == Some(2) {
        let tau = f64::from(fields.mirostat_tau.unwrap_or(5.0));
        let band = band.at(fields.temperature.unwrap_or(1.0).into());
        return Ok(band.likelier_than(-mu.unwrap_or(2.0 * tau) * 2f64.ln(), 0.0, 1));
    }
    for stage in order(fields) {
        band = apply(band, stage, request);
    }
    Ok(band)
}

/// Whether XTC acts on some of the request's steps, and not on others.
pub fn tosses_coin(request: &Request) -> bool {
    let (fields, stages) = (&request.fields, order(&request.fields));
    let leaves_one = |stage: &Stage| match stage {
        Stage::Temperature => fields.temperature == Some(0.0) && !is_on(fields.dynatemp_range),
        Stage::TopK => fields.top_k == Some(1),
        Stage::TopP => fields.top_p == Some(0.0) && min_keep(fields) == 1,
        Stage::MinP => fields.min_p == Some(1.0) && min_keep(fields) == 1,
        _ => false,
    };
    let (probability, threshold) = xtc_values(fields);
    let can_act = stages.contains(&Stage::Xtc) && threshold <= 0.5;
    let is_greedy = stages
        .iter()
        .find(|&stage| *stage == Stage::Xtc || leaves_one(stage));
    can_act && 0.0 < probability && probability < 1.0 && is_greedy == Some(&Stage::Xtc)
}

fn order(fields: &SamplingParamsBuilder) -> Vec<Stage> {
    use Stage::*;
    let tail = [EpsilonCutoff, EtaCutoff, Xtc];
    match &fields.samplers {
        Some(stages) => stages.clone(),
        None if fields.temperature_last => [
            &[TopNSigma, TopK, TypicalP, TopP, MinP],
            &tail[..],
            &[Temperature],
        ]
        .concat(),
        None => [
            &[Temperature, TopNSigma, TopK, TopP, MinP, TypicalP],
            &tail[..],
        ]
        .concat(),
    }
}

fn is_on(value: Option<f32>) -> bool {
    value.is_some_and(|value| value > 0.0)
}

fn min_keep(fields: &SamplingParamsBuilder) -> usize {
    fields.min_keep.unwrap_or(0).max(1) as usize
}

fn xtc_values(fields: &SamplingParamsBuilder) -> (f64, f64) {
    let probability = fields.xtc_probability.unwrap_or(0.0);
    (
        probability.into(),
        fields.xtc_threshold.unwrap_or(0.1).into(),
    )
}

fn asks_to_sample(fields: &SamplingParamsBuilder) -> bool {
    let unless_zero = [
        fields.min_p,
        fields.top_n_sigma,
        fields.epsilon_cutoff,
        fields.eta_cutoff,
        fields.xtc_probability,
        fields.dynatemp_range,
    ];
    let unless_one = [fields.top_p_decay, fields.typical_p];
    fields.temperature.is_some()
        || fields.top_k.is_some()
        || fields.top_p.is_some()
        || fields.mirostat == Some(2)
        || unless_zero.into_iter().any(is_on)
        || unless_one.into_iter().flatten().any(|value| value < 1.0)
}

fn apply(band: Softmax, stage: Stage, request: &Request) -> Softmax {
    let (fields, least) = (&request.fields, min_keep(&request.fields));
    let value = |field: Option<f32>, unset: f32| f64::from(field.unwrap_or(unset));
    let (top_p, min_p) = (current_top_p(request), value(fields.min_p, 0.0));
    match stage {
        Stage::Temperature if is_on(fields.dynatemp_range) => dynamic(band.exact(), fields),
        Stage::Temperature => band.at(value(fields.temperature, 1.0)),
        Stage::TopK => match fields.top_k {
            None | Some(0) => band,
            Some(k) => band.first(k as usize),
        },
        Stage::TopP if top_p < 1.0 => {
            let band = band.exact();
            let count = |slack: f64| {
                let goal = top_p * slack * band.total();
                band.mass[..band.len()].partition_point(|&ahead| ahead < goal)
            };
            let (fewest, most) = (count(1.0 - band.tolerance()), count(1.0 + band.tolerance()));
            band.cut(fewest.max(least), most.max(least))
        }
        Stage::MinP if min_p == 1.0 && least == 1 => band.first(1),
        Stage::MinP if min_p > 0.0 => {
            let gap = |slack: f64| band.temperature * min_p.ln() * slack;
            let fewest = band.reaching(gap(1.0 - band.temperature_error));
            let most = band.reaching(gap(1.0 + band.temperature_error));
            band.cut(fewest.max(least), most.max(least))
        }
        Stage::TopNSigma if is_on(fields.top_n_sigma) => {
            within_deviations(band.exact(), value(fields.top_n_sigma, 0.0))
        }
        Stage::TypicalP if value(fields.typical_p, 1.0) < 1.0 => {
            typical(band.exact(), value(fields.typical_p, 1.0), least)
        }
        Stage::EpsilonCutoff if is_on(fields.epsilon_cutoff) => {
            band.likelier_than(value(fields.epsilon_cutoff, 0.0).ln(), 0.0, least)
        }
        Stage::EtaCutoff if is_on(fields.eta_cutoff) => {
            let (eta, entropy) = (value(fields.eta_cutoff, 0.0), band.entropy());
            let ln_probability = eta.min(eta.sqrt() * (-entropy).exp()).ln();
            band.likelier_than(ln_probability, ENTROPY_TOLERANCE, least)
        }
        Stage::Xtc => {
            let (probability, threshold) = xtc_values(fields);
            if threshold > 0.5 || Noise::new(request, Purpose::Coin).uniform() >= probability {
                return band;
            }
            let band = band.exact();
            let likely = band.clone().likelier_than(threshold.ln(), 0.0, 1).exact();
            let dropped = likely.len() - 1;
            let leaves_enough = band.len() - dropped >= least;
            let mut band = band.without_first(if leaves_enough { dropped } else { 0 });
            band.is_in_doubt |= likely.is_in_doubt;
            band
        }
        _ => band,
    }
}

fn within_deviations(band: Softmax, n: f64) -> Softmax {
    let gaps = || (0..band.len()).map(|place| band.gap(place));
    let mean = gaps().sum::<f64>() / band.len() as f64;
    let variance = gaps().map(|gap| (gap - mean).powi(2)).sum::<f64>() / band.len() as f64;
    // The product measures logits in units of about 2^-23 of their range.
    let error = -band.gap(band.len() - 1) / f64::from(1 << 22);
    let count = |error: f64| band.reaching(-n * (variance.sqrt() + error).max(0.0));
    let (fewest, most) = (count(-error), count(error));
    band.cut(fewest, most)
}

fn typical(band: Softmax, p: f64, least: usize) -> Softmax {
    let slack = ENTROPY_TOLERANCE + band.tolerance();
    let kept = |centre_error: f64, p_error: f64| {
        let centre = band.entropy() - band.total().ln() + centre_error;
        let distance = |place: usize| (-band.exponent(place) - centre).abs();
        let mut places: Vec<usize> = (0..band.len()).collect();
        places.sort_by(|&a, &b| distance(a).total_cmp(&distance(b)));
        let (mut nearer, mut radius) = (0.0, 0.0);
        for (count, &place) in places.iter().enumerate() {
            if count < least || nearer < p * (1.0 + p_error) * band.total() {
                radius = distance(place);
            }
            nearer += band.exponent(place).exp();
        }
        places.retain(|&place| distance(place) <= radius * (1.0 + 1e-6));
        places.sort_unstable();
        // The product's distances are f32, in which more of them tie, and the largest overflow.
        let mut edge = places.iter().filter(|&&place| distance(place) >= radius * (1.0 - 1e-6));
        let first = band.ranked[*edge.next().expect("some token is that far")].1;
        let is_clear = edge.all(|&place| band.ranked[place].1 == first) && radius * band.temperature < 1e19;
        (places[0], places[places.len() - 1] + 1, is_clear)
    };
    let (start, end, is_clear) = kept(0.0, 0.0);
    let errors = [
        (-slack, -slack),
        (-slack, slack),
        (slack, -slack),
        (slack, slack),
    ];
    let is_sure = errors
        .iter()
        .all(|&(centre, p)| kept(centre, p) == (start, end, true));
    let mut band = band.first(end).without_first(start);
    band.is_in_doubt |= !(is_sure && is_clear);
    band
}

fn dynamic(band: Softmax, fields: &SamplingParamsBuilder) -> Softmax {
    if band.len() == 1 {
        return band;
    }
    let (middle, range) = (
        fields.temperature.unwrap_or(1.0),
        fields.dynatemp_range.unwrap_or(0.0),
    );
    let low = f64::from((middle - range).max(0.0));
    let high = f64::from((middle + range).min(f32::MAX));
    let temperature = |error: f64| {
        let relative = (band.entropy() + error) / (band.len() as f64).ln();
        let exponent = fields.dynatemp_exponent.unwrap_or(1.0).into();
        low + (high - low) * relative.clamp(0.0, 1.0).powf(exponent)
    };
    let (due, spread) = (
        temperature(0.0),
        temperature(ENTROPY_TOLERANCE) - temperature(-ENTROPY_TOLERANCE),
    );
    // The product's power is an f32, and stops falling at about 1e-38.
    let error = (spread + high * 2e-38 + 2e-45) / due + 1e-5;
    let mut band = band.at(due);
    band.temperature_error = error;
    band.is_in_doubt |= error > 1e-3;
    band
}

/// Replays the decay over the whole output.
fn current_top_p(request: &Request) -> f64 {
    let fields = &request.fields;
    let first = fields.top_p.unwrap_or(1.0);
    let decays = first > 0.0 || min_keep(fields) > 1;
    let Some(decay) = fields.top_p_decay.filter(|&decay| decay < 1.0 && decays) else {
        return first.into();
    };
    let next = |p: f32, &token: &u32| match fields.top_p_reset_ids {
        Some(reset) if reset == token => first,
        _ => (p * decay).max(fields.top_p_min.unwrap_or(1e-6)),
    };
    request.output.iter().fold(first, next).into()
}
