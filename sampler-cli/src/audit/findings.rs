//! One row's audit, as a line of JSON or as a table.

use std::fmt::{self, Display, Formatter};

use sampler_host::audit::{Basis, Lost, Measurement, Outlier, Report};
use serde_json::{Map, Value, json};

use super::number::{grouped, ratio, scientific};

/// What the table's headings mean. It is printed once, after the last row.
pub const KEY: &str = "\
basis        exact: counted over every value of the uniform; bound: the worst that a race's noise allows
zero width   tokens with p > 0 whose CDF entry equals the one before, and their mass
unreachable  tokens with p > 0 that no random bits draw, and their mass; under a bound, those certain to be so
TV           total variation from the true distribution
over, under  the most extreme ratio of effective to true probability, and its token
off end      the chance that the uniform passes the CDF's last entry
";

pub struct Findings {
    pub row: usize,
    /// How many tokens have a true probability above zero.
    pub positive: usize,
    pub methods: Vec<(Report, Option<Measurement>)>,
}

impl Findings {
    pub fn to_json(&self, with_ids: bool) -> Value {
        let methods: Map<_, _> = (self.methods.iter())
            .map(|(report, measured)| {
                let mut fields = report_json(report);
                if with_ids {
                    fields["zero_width_ids"] = json!(report.zero_width.ids);
                    fields["unreachable_ids"] = json!(report.unreachable.ids);
                }
                if let Some(measured) = measured {
                    fields["measured"] = measurement_json(measured);
                }
                (report.subject.to_string(), fields)
            })
            .collect();
        json!({"row": self.row, "positive": self.positive, "methods": methods})
    }
}

fn basis_name(basis: Basis) -> &'static str {
    match basis {
        Basis::Exact => "exact",
        Basis::Bound => "bound",
    }
}

fn report_json(report: &Report) -> Value {
    let outlier = |token: Outlier| json!({"id": token.id, "probability": token.probability, "ratio": token.ratio});
    json!({
        "basis": basis_name(report.basis),
        "zero_width": report.zero_width.ids.len(),
        "zero_width_mass": report.zero_width.mass,
        "unreachable": report.unreachable.ids.len(),
        "unreachable_mass": report.unreachable.mass,
        "total_variation": report.total_variation,
        "most_overdrawn": outlier(report.most_overdrawn),
        "most_underdrawn": outlier(report.most_underdrawn),
        "off_the_end": report.off_the_end,
        "impossible": report.impossible,
    })
}

fn measurement_json(measured: &Measurement) -> Value {
    json!({
        "draws": measured.draws,
        "invalid": measured.invalid,
        "chi_square": measured.chi_square,
        "degrees_of_freedom": measured.degrees_of_freedom,
        "p_value": measured.p_value,
    })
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
