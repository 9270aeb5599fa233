//! A plain request's steps beside each hostile request.

use anyhow::{Result, ensure};
use sampler_bench::{Table, marked};
use sampler_decode::{Error, Event, GenerationParams, Generator, RequestId};

use crate::heap::peak_during;
use crate::hostile::{self, Hostile, Manner};
use crate::rig::{Rig, StandIn, timed};

/// A hostile request that has not ended after this many steps is cancelled.
const STEPS: usize = 400;
/// The targets for a request of up to 1 MiB.
const ADMISSION_MS: f64 = 1000.0;
const ADMISSION_MB: f64 = 256.0;
/// The target for one mask, which the whole step of a guided request is held to.
const MASK_MS: f64 = 250.0;

pub fn print(rig: &Rig, only: &str) -> Result<()> {
    let columns = [
        ("Hostile request", 38),
        ("Outcome", 29),
        ("Admission", 0),
        ("Its MB", 0),
        ("Mean step", 0),
        ("Worst step", 0),
        ("Peak MB", 0),
        ("8 beams after", 0),
    ];
    let table = Table::start(
        "A plain request beside a hostile one, in ms of CPU",
        &columns,
    );
    for hostile in hostile::all(rig)
        .iter()
        .filter(|hostile| hostile.name.contains(only))
    {
        table.row(measure(rig, hostile)?);
    }
    Ok(())
}

fn measure(rig: &Rig, hostile: &Hostile) -> Result<[String; 8]> {
    // With fewer sequences, a wide request would wait for the plain one and run alone.
    let mut builder = rig.builder().max_sequences(513);
    if hostile.manner == Manner::Drafted {
        builder = builder.draft_model(rig.model(), 4);
    }
    let mut generator = builder.build()?;
    // The first grammar and the first bad word index the vocabulary, once for all requests.
    let warming = r#"{"guided_decoding": {"regex": "a"}, "bad": "b"}"#;
    generator.generate([1], &GenerationParams::from_json(warming)?)?;
    let plain = GenerationParams::default()
        .temperature(0.8)
        .max_tokens(usize::MAX)
        .ignore_eos(true);
    let plain = generator.submit([1], &plain)?;
    generator.step();

    let body = hostile.params.to_string();
    let admit = || generator.submit(hostile.prompt.clone(), &GenerationParams::from_json(&body)?);
    let ((admitted, admission), admission_bytes) = peak_during(|| timed(admit));
    let (steps, peak) = peak_during(|| step_beside(&mut generator, plain, hostile, admitted));
    let (outcome, times) = steps?;

    generator.cancel(plain);
    let beams = GenerationParams::default()
        .use_beam_search(true)
        .best_of(8)
        .max_tokens(100);
    let (result, after) = timed(|| generator.generate([1], &beams.repetition_penalty(1.1)));
    result?;
    let is_small = body.len() <= hostile::MIB;
    let against = |value: f64, most: f64| {
        marked(
            format!("{value:.0}"),
            (is_small && value > most).then_some(most),
        )
    };
    let worst = times.iter().copied().fold(0.0, f64::max);
    let is_slow_mask = hostile.params.get("guided_decoding").is_some() && worst > MASK_MS;
    Ok([
        hostile.name.to_owned(),
        outcome,
        against(admission, ADMISSION_MS),
        against(admission_bytes as f64 / 1e6, ADMISSION_MB),
        format!("{:.2}", times.iter().sum::<f64>() / times.len() as f64),
        marked(format!("{worst:.1}"), is_slow_mask.then_some(MASK_MS)),
        format!("{:.0}", peak as f64 / 1e6),
        format!("{:.2}", after / 100.0),
    ])
}

/// Steps for as long as the hostile request runs. Gives what became of it, and each step's time.
fn step_beside(
    generator: &mut Generator<StandIn>,
    plain: RequestId,
    hostile: &Hostile,
    admitted: sampler_decode::Result<RequestId>,
) -> Result<(String, Vec<f64>)> {
    let mut outcome = admitted
        .as_ref()
        .err()
        .map(|error| format!("refused: {}", cause(error)));
    let lasts = admitted.is_ok() && hostile.manner != Manner::Rising && hostile.name != "none";
    let mut times = Vec::new();
    while times.len() < STEPS && !(lasts && outcome.is_some()) {
        if hostile.manner == Manner::Rising {
            let rising = GenerationParams::default().logprobs(20 + times.len() as u32);
            generator.submit([1], &rising.max_tokens(1))?;
        }
        let (events, time) = timed(|| generator.step());
        times.push(time);
        ensure!(
            (events.iter())
                .any(|event| matches!(event, Event::Delta(delta) if delta.request_id == plain)),
            "the plain request got no token beside {:?}",
            hostile.name
        );
        for event in events {
            match event {
                Event::Finished(_) if hostile.manner == Manner::Cancelled => {
                    outcome = Some("cancelled".into())
                }
                Event::Finished(_) => outcome = Some("served".into()),
                Event::Failed(_, error) => outcome = Some(format!("failed: {}", cause(&error))),
                _ => {}
            }
        }
        if let (Ok(id), true) = (
            &admitted,
            hostile.manner == Manner::Cancelled || times.len() == STEPS,
        ) {
            generator.cancel(*id);
        }
    }
    Ok((outcome.unwrap_or("still running".into()), times))
}

/// The first name that an error quotes, other than `guided_decoding`.
fn cause(error: &Error) -> String {
    let message = error.to_string();
    let mut quoted = message.split('`').skip(1).step_by(2);
    let name = quoted.find(|name| *name != "guided_decoding");
    name.unwrap_or("its grammar").chars().take(20).collect()
}
