//! Logits processors.

use std::sync::{Arc, Mutex};

use sampler_decode::{Generator, LogitsProcessor};
use serde_json::json;

use crate::toy::{Toy, VOCAB, ids, scrambled, tokenizer};
use crate::{assert_refused, generator, params, run};

fn each_logit(edit: fn(usize, f32) -> f32) -> LogitsProcessor {
    LogitsProcessor::new(move |_, row| {
        row.iter_mut()
            .enumerate()
            .for_each(|(id, logit)| *logit = edit(id, *logit));
        Ok(())
    })
}

#[test]
fn processors_run_in_order_between_the_biases_and_the_penalties() {
    // Token 2 is the prompt. It goes from 0 to 1, 3, 6 and 4, and no other order gives 4.
    let list = [
        each_logit(|id, logit| if id == 2 { logit + 2.0 } else { logit }),
        each_logit(|id, logit| if id == 2 { logit * 2.0 } else { logit }),
    ];
    let request = params(json!({
        "logit_bias": {"2": 1}, "presence_penalty": 2, "temperature": 1, "max_tokens": 1,
        "logprobs": 2, "logprobs_mode": "processed",
    }));
    let result = run(
        &mut generator(Toy::new(3, |_| vec![0.0; 3])),
        [2],
        &request.logits_processor(list),
    );
    let top = &result.outputs[0].logprobs.as_ref().unwrap()[0].top;
    crate::assert_near(top[0].logprob - top[1].logprob, 4.0);
}

#[test]
fn a_processor_sees_each_row_with_its_own_history() {
    let calls = Arc::new(Mutex::new(0));
    let counter = calls.clone();
    let check = LogitsProcessor::new(move |history, row| {
        assert_eq!(
            row,
            scrambled(&[history.prompt, history.output].concat()[..], VOCAB)
        );
        *counter.lock().unwrap() += 1;
        Ok(())
    });
    for (strategy, rows) in [
        (json!({"n": 3, "temperature": 1}), 24),
        (json!({"n": 3, "use_beam_search": true}), 22),
        (json!({"lookahead_config": {}}), 8),
    ] {
        let request = params(strategy).max_tokens(8).ignore_eos(true);
        let plain = run(&mut generator(Toy::chaotic()), "cd", &request);
        let builder =
            Generator::builder(Toy::chaotic(), tokenizer()).draft_model(Toy::chaotic(), 3);
        let request = request.logits_processor([check.clone()]);
        assert_eq!(run(&mut builder.build().unwrap(), "cd", &request), plain);
        assert_eq!(std::mem::take(&mut *calls.lock().unwrap()), rows);
    }
}

#[test]
fn the_batched_processor_gets_the_rows_that_opted_in_at_once() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let echo = LogitsProcessor::batched(move |rows| {
        assert!(rows.device()?.is_none());
        let histories = rows.histories();
        log.lock().unwrap().push(
            histories
                .iter()
                .map(|h| (h.prompt[0], h.index))
                .collect::<Vec<_>>(),
        );
        for (history, row) in histories.iter().zip(rows.slices()?) {
            row[history.prompt[0] as usize] = 99.0;
        }
        Ok(())
    });
    let builder = Generator::builder(Toy::chaotic(), tokenizer()).batched_logits_processor(echo);
    let plain = params(json!({"max_tokens": 2}));
    let own = plain
        .clone()
        .logits_processor([each_logit(|id, _| f32::from(id == 7))]);
    let opted = plain
        .clone()
        .apply_batched_logits_processor(true)
        .temperature(1.0)
        .n(2);
    let both = own.clone().apply_batched_logits_processor(true);
    let requests = [("a", &own), ("c", &opted), ("d", &plain), ("e", &both)];
    let results = builder.build().unwrap().generate_all(requests);

    let found: Vec<_> = results
        .into_iter()
        .map(|r| r.unwrap().outputs.remove(0).token_ids)
        .collect();
    let untouched = run(&mut generator(Toy::chaotic()), "d", &plain)
        .outputs
        .remove(0)
        .token_ids;
    assert_eq!(found, [vec![7, 7], ids("cc"), untouched, ids("ee")]);
    assert_eq!(*seen.lock().unwrap(), [[(4, 0), (4, 1), (6, 0)]; 2]);
}

#[test]
fn a_failing_processor_fails_its_own_request_alone() {
    let plain = params(json!({})).logits_processor([each_logit(|_, logit| logit)]);
    let failing = plain
        .clone()
        .logits_processor([LogitsProcessor::new(|_, _| Err("no luck".into()))]);
    let spoiling = plain
        .clone()
        .logits_processor([each_logit(|_, _| f32::NAN)]);
    let mut generator = generator(Toy::chaotic());
    let mut results = generator.generate_all([("a", &failing), ("a", &spoiling), ("a", &plain)]);
    assert_refused(results.remove(0), "a logits processor failed: no luck");
    assert_refused(results.remove(0), "NaN");
    assert_eq!(
        results.remove(0).unwrap().outputs,
        run(&mut generator, "a", &params(json!({}))).outputs
    );
}
