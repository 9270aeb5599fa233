//! Pinned tokens for the filters beyond top-k, top-p and min-p, and for their order.

use sampler_host::{LogprobsMode, SamplingParams, Stage};
use sampler_tests::Request;
use sampler_tests::generate::Shape;

use crate::{check_pinned, synthetic};

#[test]
fn tokens_and_logprobs() {
    let plain = || {
        let fields = SamplingParams::builder().temperature(1.4).seed(42);
        fields.logprobs(0).logprobs_mode(LogprobsMode::Processed)
    };
    let last = || plain().temperature_last(true);
    let reversed = vec![
        Stage::Xtc,
        Stage::MinP,
        Stage::Temperature,
        Stage::TopP,
        Stage::TopK,
    ];
    let cases = [
        (
            "llama.cpp's defaults",
            last().top_k(40).top_p(0.95).min_p(0.05),
        ),
        ("temperature last, top-k 500", last().top_k(500).top_p(0.8)),
        ("temperature last, top-p", last().top_p(0.8).min_p(0.001)),
        ("min_keep", plain().min_p(0.5).min_keep(30)),
        ("typical-p", plain().typical_p(0.4)),
        (
            "top-k, typical-p",
            last().top_k(100).typical_p(0.5).min_keep(3),
        ),
        ("top-n-sigma", plain().top_n_sigma(2.0)),
        ("epsilon", plain().epsilon_cutoff(0.002)),
        ("eta", plain().eta_cutoff(0.002)),
        ("XTC", last().xtc_probability(0.5).xtc_threshold(0.02)),
        (
            "dynamic temperature",
            last()
                .min_p(0.01)
                .dynatemp_range(0.9)
                .dynatemp_exponent(1.5),
        ),
        (
            "reversed",
            plain()
                .xtc_probability(1.0)
                .min_p(0.01)
                .top_p(0.9)
                .top_k(60)
                .samplers(reversed),
        ),
        (
            "Mirostat",
            plain().mirostat(2).mirostat_tau(4.0).mirostat_eta(0.3),
        ),
    ];
    let cases = cases.map(|(name, fields)| (name, Request::new(fields)));
    check_pinned("golden/filters.txt", cases, &synthetic(Shape::Natural, 1));
}
