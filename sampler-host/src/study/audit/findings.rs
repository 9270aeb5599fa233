//! One row's audit, and its table.

use std::fmt::{self, Display, Formatter};

use serde::Serialize;

use super::number::{grouped, ratio, scientific};
use super::{Audit, Basis, Lost, Measurement, Outlier, Report, json};

/// What several methods do to one row. `Display` writes a table.
#[derive(Clone, Debug)]
pub struct Findings {
    pub(super) row: usize,
    /// How many tokens have a true probability above zero.
    pub(super) positive: usize,
    pub(super) methods: Vec<(Report, Option<Measurement>)>,
}

impl Findings {
    /// What the table's headings mean.
    pub const KEY: &'static str = "\
basis        exact: counted over every value of the uniform; bound: the worst that a race's noise allows
zero width   tokens with p > 0 whose CDF entry equals the one before, and their mass
unreachable  tokens with p > 0 that no random bits draw, and their mass; under a bound, those certain to be so
TV           total variation from the true distribution
over, under  the most extreme ratio of effective to true probability, and its token
off end      the chance that the uniform passes the CDF's last entry
";

    /// Gathers reports and measurements of `audit`, whose row has the number `row`.
    pub fn new(row: usize, audit: &Audit, methods: Vec<(Report, Option<Measurement>)>) -> Self {
        Self {
            row,
            positive: audit.truth().iter().filter(|&&p| p > 0.0).count(),
            methods,
        }
    }

    /// The figures as `sampler audit --json` prints them. `with_ids` lists the tokens that are lost.
    pub fn figures(&self, with_ids: bool) -> impl Serialize {
        json::Row::new(self, with_ids)
    }
}

pub(super) fn basis_name(basis: Basis) -> &'static str {
    match basis {
        Basis::Exact => "exact",
        Basis::Bound => "bound",
    }
}

impl Display for Findings {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let tokens = grouped(self.positive);
        writeln!(f, "row {}: {tokens} tokens with p > 0", self.row)?;
        let headings = [
            "method",
            "basis",
            "zero width",
            "unreachable",
            "TV",
            "over",
            "under",
            "off end",
        ];
        let reports = self.methods.iter().map(|(report, _)| report_cells(report));
        table(f, headings, reports)?;

        let mut measured = (self.methods.iter())
            .filter_map(|(report, measured)| Some(measurement_cells(report, measured.as_ref()?)))
            .peekable();
        if measured.peek().is_some() {
            let headings = ["measured", "draws", "invalid", "chi-square", "df", "p"];
            table(f, headings, measured)?;
        }
        Ok(())
    }
}

fn report_cells(report: &Report) -> [String; 8] {
    let (at_most, at_least) = match report.basis {
        Basis::Exact => ("", ""),
        Basis::Bound => ("<=", ">="),
    };
    let lost = |lost: &Lost| match lost.ids.len() {
        0 => "0".to_owned(),
        count => format!("{at_least}{} ({})", grouped(count), scientific(lost.mass)),
    };
    let outlier = |sign, token: Outlier| format!("{sign}{} #{}", ratio(token.ratio), token.id);
    [
        report.subject.to_string(),
        basis_name(report.basis).to_owned(),
        lost(&report.zero_width),
        lost(&report.unreachable),
        format!("{at_most}{}", scientific(report.total_variation)),
        outlier(at_most, report.most_overdrawn),
        outlier(at_least, report.most_underdrawn),
        scientific(report.off_the_end),
    ]
}

fn measurement_cells(report: &Report, measured: &Measurement) -> [String; 6] {
    [
        report.subject.to_string(),
        grouped(measured.draws),
        grouped(measured.invalid),
        format!("{:.1}", measured.chi_square),
        measured.degrees_of_freedom.to_string(),
        match measured.p_value {
            _ if measured.degrees_of_freedom == 0 => "too few draws".to_owned(),
            p @ 0.01.. => format!("{p:.2}"),
            p => scientific(p),
        },
    ]
}

/// Writes aligned columns and then an empty line.
fn table<const N: usize>(
    f: &mut Formatter<'_>,
    headings: [&str; N],
    body: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    let lines: Vec<_> = [headings.map(String::from)]
        .into_iter()
        .chain(body)
        .collect();
    let width = |column: usize| lines.iter().map(|line| line[column].len()).max();
    for line in &lines {
        let cells: Vec<_> = (line.iter().enumerate())
            .map(|(column, cell)| format!("{cell:0$}", width(column).unwrap_or(0)))
            .collect();
        writeln!(f, "{}", cells.join("  ").trim_end())?;
    }
    writeln!(f)
}
