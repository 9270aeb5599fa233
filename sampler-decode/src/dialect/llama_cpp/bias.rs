//! llama.cpp's `logit_bias`: pairs or an object, where a token is an id or a text, and `false` bans.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::Result;
use crate::dialect::body::Body;
use crate::limits::MAX_BIAS_TEXT_BYTES;
use crate::params::mismatch;

pub(super) fn read(body: &mut Body, value: Value) -> Result<()> {
    let (mut biases, mut text_bytes) = (BTreeMap::new(), 0);
    let tokenizer = body.reader.tokenizer.as_ref();
    for (token, bias) in pairs(body, value)? {
        let bias = match bias {
            Value::Bool(false) => f32::NEG_INFINITY,
            number => body.typed(number)?,
        };
        let ids = match (token, tokenizer) {
            (Value::String(_), None) => {
                let problem = "names a token by its text, which needs a tokenizer; give its id";
                return Err(body.refusal(problem));
            }
            (Value::String(text), Some(tokenizer)) => {
                text_bytes += text.len().max(1);
                if text_bytes > MAX_BIAS_TEXT_BYTES {
                    let problem = format_args!("has over {MAX_BIAS_TEXT_BYTES} bytes of text");
                    return Err(body.refusal(problem));
                }
                (tokenizer.encode(&text, false))
                    .map_err(|error| body.refusal(format_args!("has a bad text: {error}")))?
            }
            (id, _) => vec![body.typed(id)?],
        };
        // The server passes over an id that the model lacks, and adds up the biases of a repeated one.
        let is_known = |&id: &u32| tokenizer.is_none_or(|known| known.piece(id).is_some());
        for id in ids.into_iter().filter(is_known) {
            *biases.entry(id).or_insert(0.0) += bias;
        }
    }
    body.params.logit_bias = biases;
    Ok(())
}

fn pairs(body: &Body, value: Value) -> Result<Vec<(Value, Value)>> {
    let refusal = |value: &Value| {
        let expected = "an object, or a list of pairs of a token and a bias";
        mismatch(body.key(), value, expected)
    };
    let token = |key: String| key.parse::<i64>().map_or(Value::from(key), Value::from);
    let pair = |entry: Value| match entry.as_array().map(Vec::as_slice) {
        Some([token, bias]) => Ok((token.clone(), bias.clone())),
        _ => Err(refusal(&entry)),
    };
    match value {
        Value::Object(object) => Ok(Vec::from_iter(
            object.into_iter().map(|(key, bias)| (token(key), bias)),
        )),
        Value::Array(list) => list.into_iter().map(pair).collect(),
        other => Err(refusal(&other)),
    }
}
