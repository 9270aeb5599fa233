//! What standard error is told once a generation has ended.

use sampler_decode::{FinishReason, GenerationParams, PerfMetrics, RequestOutput};

use crate::output;

/// Names the limit that ended an output, if one did.
pub fn limits(result: &RequestOutput, params: &GenerationParams, context: usize) {
    let outputs = result.outputs.iter();
    let cut = outputs
        .filter(|one| one.finish_reason == FinishReason::Length)
        .count();
    let subject = match (cut, result.outputs.len()) {
        (0, _) => return,
        (_, 1) => "the output was".to_owned(),
        (1, all) => format!("1 of {all} outputs was"),
        (_, all) => format!("{cut} of {all} outputs were"),
    };
    let limit = tighter_limit(params.max_tokens, context, result.prompt_token_ids.len());
    output::note(format_args!("{subject} cut short by {limit}"));
}

fn tighter_limit(max_tokens: usize, context: usize, prompt: usize) -> String {
    match context.saturating_sub(prompt) <= max_tokens {
        true => {
            format!("the model's context of {context} tokens, of which the prompt takes {prompt}")
        }
        false => format!("--max-tokens {max_tokens}"),
    }
}

/// Prints the speed, if it was measured.
pub fn speed(result: &RequestOutput) {
    let first = result.outputs.first();
    if let Some(metrics) = first.and_then(|one| one.request_perf_metrics.as_ref()) {
        output::note(summary(metrics));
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

#[cfg(test)]
mod tests {
    use super::tighter_limit;

    #[test]
    fn max_tokens_is_named_only_if_raising_it_would_help() {
        assert_eq!(tighter_limit(9, 100, 90), "--max-tokens 9");
        assert!(tighter_limit(10, 100, 90).starts_with("the model's context of 100 tokens"));
    }
}
