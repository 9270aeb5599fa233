//! How a call names its slots, and the rows that serve them.

use pyo3::prelude::*;
use sampler_host::{Pair, SlotId};
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::rows::Rows;
use crate::values::read;

/// A slot's id, which Python holds as an integer.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "u32")]
pub struct Slot(pub SlotId);

impl TryFrom<u32> for Slot {
    type Error = String;

    fn try_from(raw: u32) -> Result<Self, String> {
        let slot = SlotId::from_raw(raw).map(Self);
        slot.ok_or_else(|| format!("{raw} is no slot"))
    }
}

impl FromPyObject<'_, '_> for Slot {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        Ok(read("slot", &object)?)
    }
}

/// Logits, with a pair for each slot of a call.
pub struct Call {
    pub rows: Rows,
    pub pairs: Vec<Pair>,
}

impl Call {
    /// Without `chosen` rows, there must be a row for each slot.
    pub fn read(
        logits: &Bound<PyAny>,
        slots: &Bound<PyAny>,
        chosen: Option<&Bound<PyAny>>,
        stream: Option<&Bound<PyAny>>,
    ) -> Result<Self> {
        let slots: Vec<Option<Slot>> = read("slots", slots)?;
        let chosen: Option<Vec<usize>> = chosen.map(|rows| read("rows", rows)).transpose()?;
        let rows = Rows::borrow("logits", logits, stream)?;
        let count = chosen.as_ref().map_or(rows.count, Vec::len);
        if slots.len() != count {
            return Err(Error::of_value(format_args!(
                "`slots` has {} values, but there are {count} rows",
                slots.len()
            )));
        }
        let pair = |(index, slot): (usize, Option<Slot>)| match (
            slot,
            chosen.as_ref().map_or(index, |rows| rows[index]),
        ) {
            (None, _) => Ok(Pair::SKIP),
            (Some(slot), row) if row < rows.count => Ok(rows.pair(row, slot.0)),
            (_, row) => Err(Error::of_value(format_args!(
                "`rows` names row {row}, but the logits have {} rows",
                rows.count
            ))),
        };
        let pairs = slots.into_iter().enumerate().map(pair);
        let pairs = pairs.collect::<Result<_>>()?;
        Ok(Self { rows, pairs })
    }
}
