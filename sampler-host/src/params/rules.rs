//! Gathers the biases and bans by token.

use std::collections::BTreeMap;

use sampler_kernels::slot::{Entry, Rule};

use super::SamplingParamsBuilder;
use super::dry::DryTables;
use super::effect::{with_dry, with_min_tokens};
use crate::{Error, Result, limits};

/// What a slot's tables hold before any history: an entry for each biased or banned token.
#[derive(Debug)]
pub(crate) struct Rules {
    pub entries: Vec<Entry>,
    /// The tokens named for their logprobs, then the banned sequences in the form that
    /// [`Entry::rules`] describes.
    pub sequences: Vec<u32>,
    /// Empty unless DRY is on.
    pub dry: DryTables,
    /// How many ids the parameters name that need room in a slot.
    pub ids: usize,
}

impl Rules {
    pub(super) fn new(fields: &SamplingParamsBuilder) -> Result<Self> {
        let ends = || fields.end_id.iter().chain(&fields.stop_token_ids);
        let breakers = || fields.dry_breaker_ids.iter().map(Vec::len);
        let mut ids = count_ids([
            ("logit_bias", fields.logit_bias.len()),
            ("bad_token_ids", fields.bad_token_ids.len()),
            (
                "bad_token_sequences",
                fields.bad_token_sequences.iter().map(Vec::len).sum(),
            ),
            ("stop_token_ids", ends().count()),
            ("logprob_token_ids", fields.logprob_token_ids.len()),
            ("dry_breaker_ids", breakers().sum()),
        ])?;
        // A breaker of one token is a bit, for which every slot has room.
        let has_dry = with_dry(fields);
        ids -= breakers()
            .filter(|&len| len == 1 || !has_dry)
            .sum::<usize>();

        let mut entries = Entries::default();
        for (&token, &bias) in &fields.logit_bias {
            entries.mark(token, Rule::Biased).bias = bias;
        }
        for &token in &fields.bad_token_ids {
            entries.mark(token, Rule::Banned);
        }
        if with_min_tokens(fields) {
            for &token in ends() {
                entries.mark(token, Rule::EndsOutput);
            }
        } else {
            // No step reads them, so they need no room in a slot.
            ids -= ends().count();
        }
        let mut beginnings = BTreeMap::<u32, Vec<&[u32]>>::new();
        for run in &fields.bad_token_sequences {
            match run.split_last() {
                None => {
                    return Err(Error::invalid(
                        "bad_token_sequences",
                        "has an empty sequence",
                    ));
                }
                Some((&token, [])) => _ = entries.mark(token, Rule::Banned),
                Some((&token, beginning)) => beginnings.entry(token).or_default().push(beginning),
            }
        }
        let mut sequences = fields.logprob_token_ids.clone();
        for (token, beginnings) in beginnings {
            entries.mark(token, Rule::EndsSequence).rules |=
                (sequences.len() as u32) << Entry::SEQUENCES_SHIFT;
            for beginning in beginnings {
                sequences.push(beginning.len() as u32);
                sequences.extend(beginning);
            }
            sequences.push(0);
        }
        Ok(Self {
            entries: entries.0.into_values().collect(),
            sequences,
            dry: if has_dry {
                DryTables::new(fields)
            } else {
                DryTables::default()
            },
            ids,
        })
    }
}

#[derive(Default)]
struct Entries(BTreeMap<u32, Entry>);

impl Entries {
    fn mark(&mut self, token: u32, rule: Rule) -> &mut Entry {
        let entry = self.0.entry(token).or_insert(Entry::new(token));
        entry.rules |= rule as u32;
        entry
    }
}

fn count_ids(counts: [(&'static str, usize); 6]) -> Result<usize> {
    counts.into_iter().try_fold(0, |before, (field, count)| {
        let (total, most) = (before + count, limits::MAX_RULE_IDS);
        if total <= most {
            return Ok(total);
        }
        Err(Error::invalid(
            field,
            format_args!(
                "brings the ids of biases, bans, stops and breakers to {total}, and the limit is {most}"
            ),
        ))
    })
}
