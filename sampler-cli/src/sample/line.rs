//! What is printed for a row, as JSON or for people.

use std::fmt;

use sampler_host::TokenLogprob;
use serde::{Serialize, Serializer};

/// A row's result.
pub struct Line<T> {
    pub row: usize,
    pub result: Result<Drawn<T>, String>,
}

/// The draws from one row.
#[derive(Default, Serialize)]
pub struct Drawn<T = u32> {
    pub tokens: Vec<T>,
    /// How many tokens the filters kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept: Option<usize>,
    /// The likeliest tokens, and then the first draw's if it is not among them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logprobs: Option<Vec<Logprob>>,
    /// Those of `logprob_token_ids`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub named_logprobs: Vec<NamedLogprob>,
    /// The logprob of each of `tokens`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub draw_logprobs: Option<Vec<f32>>,
}

#[derive(Serialize)]
pub struct Logprob {
    id: u32,
    logprob: f32,
    rank: u32,
}

/// JSON writes the -inf of a token without a chance as `null`.
#[derive(Serialize)]
pub struct NamedLogprob {
    id: u32,
    logprob: f32,
}

impl From<(u32, f32)> for NamedLogprob {
    fn from((id, logprob): (u32, f32)) -> Self {
        Self { id, logprob }
    }
}

impl From<TokenLogprob> for Logprob {
    fn from(
        TokenLogprob {
            id, logprob, rank, ..
        }: TokenLogprob,
    ) -> Self {
        Self { id, logprob, rank }
    }
}

impl<T: Serialize> Serialize for Line<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Flat<'a, T> {
            row: usize,
            #[serde(flatten)]
            drawn: Option<&'a Drawn<T>>,
            #[serde(skip_serializing_if = "Option::is_none")]
            error: Option<&'a String>,
        }
        Flat {
            row: self.row,
            drawn: self.result.as_ref().ok(),
            error: self.result.as_ref().err(),
        }
        .serialize(serializer)
    }
}

impl<T: fmt::Display> fmt::Display for Line<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "row {}:", self.row)?;
        let drawn = match &self.result {
            Ok(drawn) => drawn,
            Err(error) => return writeln!(f, " error: {error}"),
        };
        for token in &drawn.tokens {
            write!(f, " {token}")?;
        }
        if let Some(kept) = drawn.kept {
            write!(f, "  ({kept} kept)")?;
        }
        writeln!(f)?;
        if let Some(logprobs) = &drawn.draw_logprobs {
            f.write_str("    draw logprobs")?;
            for logprob in logprobs {
                write!(f, " {logprob:.4}")?;
            }
            writeln!(f)?;
        }
        for Logprob { id, logprob, rank } in drawn.logprobs.iter().flatten() {
            writeln!(f, "    rank {rank:<5} token {id:<8} logprob {logprob:.4}")?;
        }
        for NamedLogprob { id, logprob } in &drawn.named_logprobs {
            writeln!(f, "    named      token {id:<8} logprob {logprob:.4}")?;
        }
        Ok(())
    }
}
