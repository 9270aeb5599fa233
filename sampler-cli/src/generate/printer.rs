//! Prints a generation for people: a lone output as it grows, and several once they are whole.

use std::io::{self, IsTerminal};
use std::ops::ControlFlow;

use sampler_decode::{Delta, FinishReason, GenerationParams, PerfMetrics, RequestOutput};

use crate::failure::Failure;
use crate::output;

pub struct Printer<'a> {
    params: &'a GenerationParams,
    has_streamed: bool,
    /// Why the stream was cancelled.
    failure: Option<Failure>,
}

impl<'a> Printer<'a> {
    pub fn new(params: &'a GenerationParams) -> Self {
        let json_only = [
            ("logprobs", params.logprobs.is_some()),
            ("prompt_logprobs", params.prompt_logprobs.is_some()),
            ("count_kept", params.count_kept),
            ("return_context_logits", params.return_context_logits),
            ("return_generation_logits", params.return_generation_logits),
            (
                "additional_model_outputs",
                !params.additional_model_outputs.is_empty(),
            ),
        ];
        for (field, _) in json_only.iter().filter(|(_, is_set)| *is_set) {
            output::note(format_args!(
                "what `{field}` asks for is printed only with --json"
            ));
        }
        Self {
            params,
            has_streamed: false,
            failure: None,
        }
    }

    pub fn delta(&mut self, delta: &Delta) -> ControlFlow<()> {
        if !self.streams() {
            return ControlFlow::Continue(());
        }
        self.has_streamed = true;
        output::print(&delta.text).map_or_else(
            |failure| {
                self.failure = Some(failure);
                ControlFlow::Break(())
            },
            ControlFlow::Continue,
        )
    }

    pub fn finish(self, result: sampler_decode::Result<RequestOutput>) -> Result<(), Failure> {
        if let Some(failure) = self.failure {
            return Err(failure);
        }
        if self.has_streamed {
            output::print('\n')?;
        }
        let outputs = result?.outputs;
        for (index, completion) in outputs.iter().enumerate().filter(|_| !self.streams()) {
            if outputs.len() > 1 {
                let logprob = completion.cumulative_logprob;
                output::print(format_args!("--- output {index}, logprob {logprob:.2}\n"))?;
            }
            match self.params.detokenize {
                true => output::print(format_args!("{}\n", completion.text))?,
                false => output::print(format_args!("{:?}\n", completion.token_ids))?,
            }
        }

        if io::stdout().is_terminal()
            && outputs
                .iter()
                .any(|one| one.finish_reason == FinishReason::Length)
        {
            let limit = self.params.max_tokens;
            output::note(format_args!(
                "cut short by --max-tokens {limit}, or by the model's context"
            ));
        }
        if let Some(metrics) = outputs
            .first()
            .and_then(|one| one.request_perf_metrics.as_ref())
        {
            output::note(summary(metrics));
        }
        Ok(())
    }

    fn streams(&self) -> bool {
        self.params.n == 1 && self.params.detokenize
    }
}

fn summary(metrics: &PerfMetrics) -> String {
    let PerfMetrics {
        generated_tokens,
        model_calls,
        throughput,
        ttft,
        sampler_time,
        ..
    } = metrics;
    let mut summary = format!(
        "{generated_tokens} tokens from {model_calls} model calls at {throughput:.1} a second, \
         the first after {ttft:.0?}; {sampler_time:.1?} in the sampler"
    );
    if metrics.drafted_tokens > 0 {
        let PerfMetrics {
            accepted_tokens,
            drafted_tokens,
            model_calls_saved,
            ..
        } = metrics;
        summary += &format!(
            "; {accepted_tokens} of {drafted_tokens} guesses accepted, {model_calls_saved} calls saved"
        );
    }
    summary
}
