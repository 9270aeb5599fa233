//! A call's keyword arguments, as a [`Sequence`] for each row.

use std::iter;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use sampler_host::{SamplingParamsBuilder as Fields, Sequence};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde::de::value::MapDeserializer;

use crate::error::{Error, Result};
use crate::values::ByRow;

/// Copies one field from the first builder to the second.
type CopyField = fn(&Fields, &mut Fields);

macro_rules! list_fields {
    ($($(#[$doc:meta])* $name:ident: $type:ty { $($keys:tt)* })*) => {
        pub const PARAMETERS: &[&str] = &[$(stringify!($name)),*];
        const COPIES: &[CopyField] = &[$(|from, to| to.$name.clone_from(&from.$name)),*];
    };
}
sampler_host::with_sampling_fields!(list_fields! {});

/// A mask's words. XGrammar and llguidance hold them in arrays of signed integers.
#[derive(Deserialize)]
#[serde(try_from = "Vec<i64>")]
pub struct Mask(pub Vec<u32>);

impl TryFrom<Vec<i64>> for Mask {
    type Error = String;

    fn try_from(words: Vec<i64>) -> Result<Self, String> {
        let bits = |word: i64| {
            let bits = u32::try_from(word).or(i32::try_from(word).map(i32::cast_unsigned));
            bits.map_err(|_| format!("the word {word} does not fit 32 bits"))
        };
        let words: Result<_, _> = words.into_iter().map(bits).collect();
        words.map(Self)
    }
}

/// Parameters, each in a builder of its own.
#[derive(Default)]
pub struct Params(Vec<(CopyField, ByRow<Fields>)>);

impl Params {
    /// The parameters of one sequence.
    pub fn read(keywords: Option<&Bound<PyDict>>) -> Result<Fields> {
        let mut params = Self::default();
        for_each(keywords, |name, value| params.add(name, value, None))?;
        Ok(params.fields(0))
    }

    fn add(&mut self, name: &str, value: &Bound<PyAny>, rows: Option<usize>) -> Result<()> {
        let Some(index) = PARAMETERS.iter().position(|&known| known == name) else {
            return Err(Error::of_type(format_args!(
                "unexpected keyword argument `{name}`; the parameters are {}",
                PARAMETERS.join(", ")
            )));
        };
        let read = |value| Fields::deserialize(MapDeserializer::new(iter::once((name, value))));
        let values = ByRow::read(name, value, rows, read)?;
        self.0.push((COPIES[index], values));
        Ok(())
    }

    fn fields(&self, row: usize) -> Fields {
        let mut fields = Fields::default();
        for (copy, values) in &self.0 {
            copy(values.get(row), &mut fields);
        }
        fields
    }

    /// The row's seed, and whether it is every row's.
    fn seed(&self, row: usize) -> Option<(u64, bool)> {
        let seed = |(_, values): &(_, ByRow<Fields>)| {
            Some((values.get(row).seed?, matches!(values, ByRow::Shared(_))))
        };
        self.0.iter().find_map(seed)
    }
}

/// All that decides each row's draw, other than the logits.
#[derive(Default)]
pub struct Requests {
    params: Params,
    step: ByRow<Option<u32>>,
    index: ByRow<Option<u32>>,
    prompt: ByRow<Option<Vec<u32>>>,
    output: ByRow<Option<Vec<u32>>>,
    mask: ByRow<Option<Mask>>,
}

impl Requests {
    /// Without `rows` there is one sequence, and no argument is a list by row.
    pub fn read(keywords: Option<&Bound<PyDict>>, rows: Option<usize>) -> Result<Self> {
        let mut requests = Self::default();
        for_each(keywords, |name, value| {
            match name {
                "step" => requests.step = by_row(name, value, rows)?,
                "index" => requests.index = by_row(name, value, rows)?,
                "prompt" => requests.prompt = by_row(name, value, rows)?,
                "output" => requests.output = by_row(name, value, rows)?,
                "mask" => requests.mask = by_row(name, value, rows)?,
                _ => requests.params.add(name, value, rows)?,
            }
            Ok(())
        })?;
        Ok(requests)
    }

    /// For calls that remember nothing, and so cannot count steps themselves.
    pub fn require_steps(self, rows: usize) -> Result<Self> {
        let lacks_step = |row| self.params.seed(row).is_some() && self.step.get(row).is_none();
        if (0..rows).any(lacks_step) {
            return Err(Error::of_type(
                "`seed` requires `step`, the number of tokens drawn so far: without it, every call \
                 of a loop would draw with the same noise",
            ));
        }
        Ok(self)
    }

    /// The row's parameters, as they were given.
    pub fn fields(&self, row: usize) -> Fields {
        self.params.fields(row)
    }

    /// The row's sequence, with a random seed unless it was given one.
    pub fn sequence(&self, row: usize) -> sampler_host::Result<Sequence> {
        let mut fields = self.fields(row);
        if fields.seed.is_none() {
            fields = fields.random_seed();
        }
        self.sequence_with(row, fields)
    }

    pub fn sequence_with(&self, row: usize, fields: Fields) -> sampler_host::Result<Sequence> {
        // Rows that shared both seed and index would share their noise.
        let shares_seed = matches!(self.params.seed(row), Some((_, true)));
        let index = if shares_seed { row as u32 } else { 0 };
        let mut sequence = Sequence::new(fields.build()?)
            .with_index(self.index.get(row).unwrap_or(index))
            .with_prompt(self.prompt.get(row).clone().unwrap_or_default())
            .with_output(self.output.get(row).clone().unwrap_or_default());
        if let Some(step) = *self.step.get(row) {
            sequence = sequence.with_step(step);
        }
        if let Some(Mask(words)) = self.mask.get(row) {
            sequence = sequence.with_mask(words.clone());
        }
        Ok(sequence)
    }
}

fn for_each(
    keywords: Option<&Bound<PyDict>>,
    mut take: impl FnMut(&str, &Bound<PyAny>) -> Result<()>,
) -> Result<()> {
    // Collected first, since reading a value can run code that changes the dict.
    for (name, value) in Vec::from_iter(keywords.into_iter().flatten()) {
        take(&name.str()?.to_string_lossy(), &value)?;
    }
    Ok(())
}

pub fn by_row<T: DeserializeOwned>(
    name: &str,
    value: &Bound<PyAny>,
    rows: Option<usize>,
) -> Result<ByRow<T>> {
    ByRow::read(name, value, rows, T::deserialize)
}
