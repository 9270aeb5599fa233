//! The form of [`Findings`] that scripts read. It only ever gains fields.

use serde::{Serialize, Serializer};

use super::findings::basis_name;
use super::{Findings, Measurement, Outlier, Report};

#[derive(Serialize)]
pub(super) struct Row<'a> {
    row: usize,
    positive: usize,
    #[serde(serialize_with = "by_name")]
    methods: Vec<(&'static str, Method<'a>)>,
}

#[derive(Serialize)]
struct Method<'a> {
    basis: &'static str,
    zero_width: usize,
    zero_width_mass: f64,
    unreachable: usize,
    unreachable_mass: f64,
    total_variation: f64,
    most_overdrawn: Outlier,
    most_underdrawn: Outlier,
    off_the_end: f64,
    impossible: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    zero_width_ids: Option<&'a [u32]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unreachable_ids: Option<&'a [u32]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    measured: Option<&'a Measurement>,
}

fn by_name<S: Serializer>(methods: &[(&str, Method)], to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(methods.iter().map(|(name, method)| (name, method)))
}

impl<'a> Row<'a> {
    pub fn new(findings: &'a Findings, with_ids: bool) -> Self {
        let named = |(report, measured): &'a (Report, Option<Measurement>)| {
            let method = Method {
                basis: basis_name(report.basis),
                zero_width: report.zero_width.ids.len(),
                zero_width_mass: report.zero_width.mass,
                unreachable: report.unreachable.ids.len(),
                unreachable_mass: report.unreachable.mass,
                total_variation: report.total_variation,
                most_overdrawn: report.most_overdrawn,
                most_underdrawn: report.most_underdrawn,
                off_the_end: report.off_the_end,
                impossible: report.impossible,
                zero_width_ids: with_ids.then_some(&report.zero_width.ids),
                unreachable_ids: with_ids.then_some(&report.unreachable.ids),
                measured: measured.as_ref(),
            };
            (report.subject.name(), method)
        };
        Self {
            row: findings.row,
            positive: findings.positive,
            methods: findings.methods.iter().map(named).collect(),
        }
    }
}
