//! Prints a generation for people: a lone output as it grows, and several once they are whole.

use std::ops::ControlFlow;

use sampler_decode::{Delta, GenerationParams, RequestOutput};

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
            ("logprob_token_ids", !params.logprob_token_ids.is_empty()),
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

    /// Prints what has not been streamed, and hands the result on.
    pub fn finish(
        self,
        result: sampler_decode::Result<RequestOutput>,
    ) -> Result<RequestOutput, Failure> {
        if let Some(failure) = self.failure {
            return Err(failure);
        }
        if self.has_streamed {
            output::print('\n')?;
        }
        let result = result?;
        let outputs = &result.outputs;
        for (index, completion) in outputs.iter().enumerate().filter(|_| !self.streams()) {
            if outputs.len() > 1 {
                let score = match completion.cumulative_logprob {
                    declined if declined.is_nan() => String::new(),
                    logprob => format!(", logprob {logprob:.2}"),
                };
                output::print(format_args!("--- output {index}{score}\n"))?;
            }
            match self.params.detokenize {
                true => output::print(format_args!("{}\n", completion.text))?,
                false => output::print(format_args!("{:?}\n", completion.token_ids))?,
            }
        }
        Ok(result)
    }

    fn streams(&self) -> bool {
        self.params.n == 1 && self.params.detokenize
    }
}
