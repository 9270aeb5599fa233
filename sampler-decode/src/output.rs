//! What a request gives back.

use std::collections::BTreeMap;
use std::time::Duration;

use sampler_host::{Draw, TokenLogprob};
use serde::{Serialize, Serializer};

use crate::text::TokenBytes;
use crate::{Error, Tensor, Tokenizer, Unenforced};

/// Names a request within its [`Generator`](crate::Generator). Later requests have larger ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct RequestId(pub(crate) u64);

impl RequestId {
    /// The id as a number, which is also its JSON.
    pub fn to_raw(self) -> u64 {
        self.0
    }

    /// The id that [`to_raw`](Self::to_raw) gave this number for.
    pub fn from_raw(raw: u64) -> Self {
        Self(raw)
    }
}

/// Something that happened in a [`Generator::step`](crate::Generator::step).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// An output grew.
    Delta(Delta),
    /// A request is complete. All its deltas came before.
    Finished(RequestOutput),
    /// A request failed and is gone. The others go on.
    Failed(RequestId, Error),
}

impl Event {
    /// The request that it concerns.
    pub fn request_id(&self) -> RequestId {
        match self {
            Self::Delta(delta) => delta.request_id,
            Self::Finished(output) => output.request_id,
            Self::Failed(id, _) => *id,
        }
    }
}

/// The next part of one output. An output's deltas add up to its text and its generated ids.
///
/// Under beam search, or with `best_of` above `n`, the outputs are not known until the end, and each
/// then comes as a single delta.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Delta {
    /// The request.
    pub request_id: RequestId,
    /// The output's place in [`RequestOutput::outputs`].
    pub index: usize,
    /// The new tokens. The prompt is never among them.
    pub token_ids: Vec<u32>,
    /// The new text, which may lag behind the tokens.
    pub text: String,
    /// One entry for each new token, under `logprobs` or `logprob_token_ids`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logprobs: Option<Vec<TokenLogprobs>>,
    /// Set in an output's last delta.
    pub finish_reason: Option<FinishReason>,
}

/// The result of a request.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RequestOutput {
    /// The request.
    pub request_id: RequestId,
    /// The prompt, encoded and truncated.
    pub prompt_token_ids: Vec<u32>,
    /// The `n` outputs. Where they were chosen from more, the best comes first. Beam search gives
    /// fewer if a grammar or bans leave no more.
    pub outputs: Vec<CompletionOutput>,
    /// Under `prompt_logprobs`, one entry for each prompt token but the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt_logprobs: Option<Vec<TokenLogprobs>>,
    /// Under `return_context_logits`, the row that follows each prompt token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_logits: Option<Tensor>,
    /// Under `return_encoder_output`, the encoder's hidden states.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoder_output: Option<Tensor>,
    /// The request's `pad_id`, or else its end id.
    pub pad_id: Option<u32>,
    /// The keywords of the request's JSON schema that the outputs may break.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unenforced: Vec<Unenforced>,
}

impl RequestOutput {
    /// Each output's `token_ids`, padded on the right to one length. `None` without a
    /// [`pad_id`](Self::pad_id).
    pub fn padded_token_ids(&self) -> Option<Vec<Vec<u32>>> {
        let pad_id = self.pad_id?;
        let mut rows: Vec<_> = self.outputs.iter().map(|o| o.token_ids.clone()).collect();
        let len = rows.iter().map(Vec::len).max().unwrap_or(0);
        rows.iter_mut().for_each(|row| row.resize(len, pad_id));
        Some(rows)
    }
}

/// One generated sequence.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CompletionOutput {
    /// The generated ids, with the end id if the model chose it. The prompt comes first unless
    /// `exclude_input_from_output`.
    pub token_ids: Vec<u32>,
    /// The generated text. Empty without `detokenize`.
    pub text: String,
    /// Why it ended.
    pub finish_reason: FinishReason,
    /// The stop string or stop id that ended it. `None` for an end id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_reason: Option<StopReason>,
    /// The sum of the log-probabilities, in `logprobs_mode`, of all tokens that were drawn. Under
    /// beam search it is the sum that the search went by, which is always the processed one.
    ///
    /// NaN, or `null` in JSON, if the request turned `return_cumulative_logprob` off and needed no
    /// logprobs otherwise.
    pub cumulative_logprob: f64,
    /// Under `logprobs` or `logprob_token_ids`, one entry for each generated id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logprobs: Option<Vec<TokenLogprobs>>,
    /// Under `count_kept`, how many tokens the filters kept for each generated id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept: Option<Vec<usize>>,
    /// Under `return_generation_logits`, the model's row behind each generated id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generation_logits: Option<Tensor>,
    /// Each of `additional_model_outputs`, with a row for each generated id.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub additional_outputs: BTreeMap<String, Tensor>,
    /// Under `return_perf_metrics`, the figures of the whole request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_perf_metrics: Option<PerfMetrics>,
}

/// Why an output ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum FinishReason {
    /// At an end id, a stop id or a stop string.
    Stop,
    /// At `max_tokens`, or with the model's context full.
    Length,
    /// The caller ended the request.
    Cancelled,
}

/// Which of a request's stops ended an output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum StopReason {
    /// One of `stop`.
    String(String),
    /// One of `stop_token_ids`.
    Token(u32),
}

/// The log-probabilities at one position. In JSON: `{"id", "logprob", "rank", "bytes", "top": [..]}`,
/// and under `logprob_token_ids` also `"named": [{"id", "logprob", "bytes"}]`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TokenLogprobs {
    /// The token that stands there.
    pub token: TokenLogprob,
    /// The likeliest tokens, best first, which may or may not include it.
    pub top: Vec<TokenLogprob>,
    /// Each of `logprob_token_ids` with its logprob. For a token without a chance that is -inf, or
    /// `null` in JSON.
    pub named: Vec<(u32, f32)>,
    bytes: TokenBytes,
}

impl TokenLogprobs {
    /// The bytes of one of these tokens, which need not be whole UTF-8. A special token gives its
    /// name, and an id that the tokenizer lacks gives none.
    pub fn bytes(&self, token: &TokenLogprob) -> &[u8] {
        self.bytes.of(token.id)
    }

    pub(crate) fn new(token: TokenLogprob, top: Vec<TokenLogprob>) -> Self {
        Self {
            token,
            top,
            named: Vec::new(),
            bytes: TokenBytes::default(),
        }
    }

    /// Gives entries their bytes, as they leave the generator.
    pub(crate) fn with_bytes(mut entries: Vec<Self>, tokenizer: &Tokenizer) -> Vec<Self> {
        for entry in &mut entries {
            entry.bytes = tokenizer.token_bytes();
        }
        entries
    }

    /// `draw` comes from scoring, or from a slot whose parameters set `logprobs`.
    pub(crate) fn of(draw: Draw) -> Self {
        let token = draw.logprob().expect("logprobs were asked for");
        Self {
            named: draw.named_logprobs().collect(),
            ..Self::new(token, draw.top().collect())
        }
    }
}

impl Serialize for TokenLogprobs {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Default, Serialize)]
        struct Entry<'a> {
            id: u32,
            logprob: f32,
            #[serde(skip_serializing_if = "Option::is_none")]
            rank: Option<u32>,
            bytes: &'a [u8],
            #[serde(skip_serializing_if = "Option::is_none")]
            top: Option<Vec<Entry<'a>>>,
            #[serde(skip_serializing_if = "Vec::is_empty")]
            named: Vec<Entry<'a>>,
        }
        let named = |&(id, logprob): &(u32, f32)| Entry {
            id,
            logprob,
            bytes: self.bytes.of(id),
            ..Entry::default()
        };
        let ranked = |token: &TokenLogprob| Entry {
            rank: Some(token.rank),
            ..named(&(token.id, token.logprob))
        };
        let entry = Entry {
            top: Some(self.top.iter().map(ranked).collect()),
            named: self.named.iter().map(named).collect(),
            ..ranked(&self.token)
        };
        entry.serialize(serializer)
    }
}

/// Timings and counts of one request. JSON gives the times in seconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PerfMetrics {
    /// From submission to the first token.
    #[serde(serialize_with = "seconds")]
    pub ttft: Duration,
    /// From submission to the end.
    #[serde(serialize_with = "seconds")]
    pub latency: Duration,
    /// [`generated_tokens`](Self::generated_tokens) for each second of latency.
    pub throughput: f64,
    /// Time in the sampler's calls, processors included, during the steps that served the request.
    /// A batch's time counts in full for each request in it.
    #[serde(serialize_with = "seconds")]
    pub sampler_time: Duration,
    /// The tokens drawn, over all `best_of` sequences. Beam search counts one for each step.
    pub generated_tokens: usize,
    /// The calls of the model that served the request, not counting a draft model's.
    pub model_calls: usize,
    /// How many more calls the request would have taken without lookahead or a draft model.
    pub model_calls_saved: usize,
    /// The tokens that a draft model proposed, or that lookahead had scored, its window included.
    pub drafted_tokens: usize,
    /// Those of them that became output.
    pub accepted_tokens: usize,
    /// Accepted over drafted tokens. `None` if none was drafted.
    pub acceptance_rate: Option<f64>,
}

fn seconds<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_secs_f64())
}
