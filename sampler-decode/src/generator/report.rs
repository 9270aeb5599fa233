//! Turns a request's state into events.

use super::completion::{Completion, Sent};
use super::plan::Plan;
use super::request::{Outputs, Request};
use super::transcript::Segment;
use crate::{
    CompletionOutput, Delta, Error, Event, FinishReason, GenerationParams, PerfMetrics, RequestId,
    RequestOutput, Result, Tensor, TokenLogprobs,
};

impl Request {
    /// Reports what the outputs have gained, if it is already known which will be returned.
    pub fn stream(&mut self, events: &mut Vec<Event>) {
        if let Outputs::Sampled(completions) = &mut self.outputs
            && completions.len() == self.plan.params.n
        {
            send(completions, self.id, &self.plan, events);
        }
    }

    /// Reports the request's end. Outputs that have not ended were cancelled.
    pub fn conclude(self, events: &mut Vec<Event>) {
        let id = self.id;
        let end = match self.failure.clone() {
            None => self.into_output(events),
            Some(error) => Err(error),
        };
        events.push(end.map_or_else(|error| Event::Failed(id, error), Event::Finished));
    }

    fn into_output(self, events: &mut Vec<Event>) -> Result<RequestOutput> {
        let mut best = best(self.outputs, &self.plan.params);
        for completion in &mut best {
            completion.finish(FinishReason::Cancelled);
            completion.transcript.gather();
        }
        send(&mut best, self.id, &self.plan, events);

        let (latency, counts) = (self.submitted.elapsed(), self.metrics);
        let (accepted, drafted) = (counts.accepted_tokens, counts.drafted_tokens);
        let metrics = (self.plan.params.return_perf_metrics).then(|| PerfMetrics {
            latency,
            throughput: counts.generated_tokens as f64 / latency.as_secs_f64().max(1e-9),
            acceptance_rate: (drafted > 0).then(|| accepted as f64 / drafted as f64),
            ..counts
        });
        let output = |completion| output(completion, &self.plan, metrics.clone());
        Ok(RequestOutput {
            request_id: self.id,
            outputs: best.into_iter().map(output).collect::<Result<_>>()?,
            prompt_token_ids: self.prompt.token_ids,
            prompt_logprobs: (self.prompt.logprobs).map(|entries| with_bytes(entries, &self.plan)),
            context_logits: self.prompt.logits,
            encoder_output: self.prompt.encoder_output,
            pad_id: self.plan.pad_id,
            unenforced: self.unenforced,
        })
    }
}

/// The `n` completions to return.
fn best(outputs: Outputs, params: &GenerationParams) -> Vec<Completion> {
    let n = params.n;
    match outputs {
        Outputs::Unstarted(mut empty) => {
            empty.finish(FinishReason::Cancelled);
            vec![*empty; if params.use_beam_search { 1 } else { n }]
        }
        Outputs::Sampled(mut all) => {
            if all.len() > n {
                all.sort_by(|a, b| b.cumulative_logprob.total_cmp(&a.cumulative_logprob));
                all.truncate(n);
            }
            all
        }
        Outputs::Beams(search) => {
            let completion = |beam: crate::Beam<Completion>| {
                let mut completion = beam.state;
                completion.cumulative_logprob = beam.logprob;
                completion
            };
            search
                .into_best()
                .into_iter()
                .take(n)
                .map(completion)
                .collect()
        }
    }
}

/// Each completion must have its whole transcript in `latest`.
fn send(completions: &mut [Completion], id: RequestId, plan: &Plan, events: &mut Vec<Event>) {
    for (index, completion) in completions.iter_mut().enumerate() {
        let whole = &completion.transcript.latest;
        let now = Sent {
            tokens: whole.tokens.len(),
            bytes: whole.text.len(),
            is_finished: completion.is_finished(),
        };
        let sent = std::mem::replace(&mut completion.sent, now);
        if sent != now {
            events.push(Event::Delta(Delta {
                request_id: id,
                index,
                token_ids: whole.tokens[sent.tokens..].to_vec(),
                text: shown(&whole.text[sent.bytes..], plan),
                logprobs: (plan.params.logprobs)
                    .map(|_| with_bytes(whole.logprobs[sent.tokens..].to_vec(), plan)),
                finish_reason: completion.finish_reason,
            }));
        }
    }
}

fn with_bytes(entries: Vec<TokenLogprobs>, plan: &Plan) -> Vec<TokenLogprobs> {
    TokenLogprobs::with_bytes(entries, &plan.tokenizer)
}

/// The text is kept even without `detokenize`, since stop strings need it.
fn shown(text: &str, plan: &Plan) -> String {
    match plan.params.detokenize {
        true => text.to_owned(),
        false => String::new(),
    }
}

/// The large results are moved, so that they are never held twice.
fn output(
    completion: Completion,
    plan: &Plan,
    metrics: Option<PerfMetrics>,
) -> Result<CompletionOutput> {
    let params = &plan.params;
    let Segment {
        mut tokens,
        text,
        logprobs,
        kept,
        logits,
        additional,
    } = completion.transcript.latest;
    let mut tensors = vec![Tensor::no_rows(); params.additional_model_outputs.len()];
    for row in additional {
        let outputs = row
            .get()
            .into_iter()
            .flatten()
            .zip(&params.additional_model_outputs);
        for (tensor, (values, name)) in tensors.iter_mut().zip(outputs) {
            if !tensor.push_row(values) {
                return Err(Error::model(format!(
                    "its output {name:?} changed its length"
                )));
            }
        }
    }
    let names = params.additional_model_outputs.iter().cloned();
    let generation_logits = match tokens.len() {
        0 => Tensor::no_rows(),
        rows => Tensor {
            shape: vec![rows, plan.vocab],
            values: logits,
        },
    };
    if !params.exclude_input_from_output {
        tokens = [&plan.prompt[..], &tokens].concat();
    }
    Ok(CompletionOutput {
        token_ids: tokens,
        text: shown(&text, plan),
        finish_reason: completion.finish_reason.unwrap_or(FinishReason::Cancelled),
        stop_reason: completion.stop_reason,
        cumulative_logprob: completion.cumulative_logprob,
        logprobs: params.logprobs.map(|_| with_bytes(logprobs, plan)),
        kept: params.count_kept.then_some(kept),
        generation_logits: params.return_generation_logits.then_some(generation_logits),
        additional_outputs: names.zip(tensors).collect(),
        request_perf_metrics: metrics,
    })
}
