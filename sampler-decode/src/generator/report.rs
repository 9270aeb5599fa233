//! Turns a request's state into events.

use std::collections::BTreeMap;

use super::completion::{Completion, Sent};
use super::plan::Plan;
use super::request::{Outputs, Request};
use crate::{
    CompletionOutput, Delta, Error, Event, FinishReason, PerfMetrics, RequestId, RequestOutput,
    Result, Tensor, TokenLogprobs,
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
        let mut best = best(self.outputs, self.plan.params.n);
        (best.iter_mut()).for_each(|completion| completion.finish(FinishReason::Cancelled));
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
            prompt_logprobs: self.prompt.logprobs,
            context_logits: self.prompt.logits,
            encoder_output: self.prompt.encoder_output,
            pad_id: self.plan.pad_id,
        })
    }
}

/// The `n` completions to return.
fn best(outputs: Outputs, n: usize) -> Vec<Completion> {
    match outputs {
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

fn send(completions: &mut [Completion], id: RequestId, plan: &Plan, events: &mut Vec<Event>) {
    for (index, completion) in completions.iter_mut().enumerate() {
        let now = Sent {
            tokens: completion.tokens.len(),
            bytes: completion.text.len(),
            is_finished: completion.is_finished(),
        };
        let sent = std::mem::replace(&mut completion.sent, now);
        if sent != now {
            events.push(Event::Delta(Delta {
                request_id: id,
                index,
                token_ids: completion.tokens[sent.tokens..].to_vec(),
                text: text(completion, sent.bytes, plan),
                logprobs: logprobs(completion, sent.tokens, plan),
                finish_reason: completion.finish_reason,
            }));
        }
    }
}

/// The text is kept even without `detokenize`, since stop strings need it.
fn text(completion: &Completion, from: usize, plan: &Plan) -> String {
    match plan.params.detokenize {
        true => completion.text[from..].to_owned(),
        false => String::new(),
    }
}

fn logprobs(completion: &Completion, from: usize, plan: &Plan) -> Option<Vec<TokenLogprobs>> {
    let choices = completion.choices[from..].iter();
    (plan.params.logprobs).map(|_| choices.map(|choice| choice.logprobs.clone()).collect())
}

fn output(
    completion: Completion,
    plan: &Plan,
    metrics: Option<PerfMetrics>,
) -> Result<CompletionOutput> {
    let params = &plan.params;
    let choices = || completion.choices.iter();
    let records = || choices().flat_map(|choice| &choice.row);
    let mut additional_outputs = BTreeMap::new();
    for (place, name) in params.additional_model_outputs.iter().enumerate() {
        let rows = records().flat_map(|record| record.additional.get());
        let tensor = stack(name, rows.map(|values| &values[place]))?;
        additional_outputs.insert(name.clone(), tensor);
    }
    let logits = || stack("logits", records().map(|record| &record.logits));
    let start = if params.exclude_input_from_output {
        plan.prompt.len()
    } else {
        0
    };
    Ok(CompletionOutput {
        token_ids: completion.since(start, plan),
        text: text(&completion, 0, plan),
        finish_reason: completion.finish_reason.unwrap_or(FinishReason::Cancelled),
        stop_reason: completion.stop_reason.clone(),
        cumulative_logprob: completion.cumulative_logprob,
        logprobs: logprobs(&completion, 0, plan),
        kept: (params.count_kept).then(|| choices().flat_map(|choice| choice.kept).collect()),
        generation_logits: params.return_generation_logits.then(logits).transpose()?,
        additional_outputs,
        request_perf_metrics: metrics,
    })
}

fn stack<'a>(name: &str, mut rows: impl Iterator<Item = &'a Vec<f32>>) -> Result<Tensor> {
    let mut tensor = Tensor::no_rows();
    match rows.all(|row| tensor.push_row(row)) {
        true => Ok(tensor),
        false => Err(Error::model(format!(
            "its output {name:?} changed its length"
        ))),
    }
}
