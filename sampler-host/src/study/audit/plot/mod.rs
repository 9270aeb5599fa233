//! Effective over true probability against true probability, as an SVG with a panel per method.
//!
//! Lengths are in points, and the figure is as wide as two columns of a paper.

mod axis;
mod series;

use std::fmt::{self, Display, Formatter};

use self::axis::Axis;
use self::series::{LEAST_SHOWN, Series};
use super::number::{grouped, scientific};
use super::{Audit, Basis, Findings};

const COLUMNS: usize = 2;
const PANEL_WIDTH: f64 = 208.0;
const PANEL_HEIGHT: f64 = 96.0;
/// The strip at the foot of a panel, for the ratio 0 that a logarithmic axis lacks.
const STRIP: f64 = 11.0;
const ZERO: f64 = PANEL_HEIGHT - STRIP / 2.0;
const LEFT: f64 = 46.0;
const TOP: f64 = 16.0;
const COLUMN_STEP: f64 = PANEL_WIDTH + 34.0;
const ROW_STEP: f64 = PANEL_HEIGHT + 34.0;

// From Okabe and Ito's palette, which readers with colour blindness can tell apart.
const BLUE: &str = "#0072b2";
const VERMILION: &str = "#d55e00";
const GREEN: &str = "#009e73";

/// Effective over true probability, for the tokens of one or more rows. `Display` writes an SVG.
#[derive(Debug, Default)]
pub struct Plot {
    panels: Vec<Series>,
    rows: Vec<usize>,
    tokens: usize,
    too_unlikely: usize,
}

impl Plot {
    /// Adds a row, with the findings that were made from its audit.
    pub fn add(&mut self, audit: &Audit, findings: &Findings) {
        let truth = audit.truth();
        self.rows.push(findings.row);
        let positive = || truth.iter().filter(|&&p| p > 0.0);
        self.tokens += positive().count();
        self.too_unlikely += positive().filter(|p| p.log10() < LEAST_SHOWN).count();
        for (report, _) in &findings.methods {
            let known = (self.panels.iter()).position(|it| it.subject == report.subject);
            let index = known.unwrap_or_else(|| {
                self.panels.push(Series::new(report));
                self.panels.len() - 1
            });
            self.panels[index].add(truth, report);
        }
    }

    /// Whether there is nothing to show, and so no SVG.
    pub fn is_empty(&self) -> bool {
        self.panels.is_empty()
    }

    /// The axes that all panels share.
    fn axes(&self) -> (Axis, Axis) {
        let marks = || self.panels.iter().flat_map(Series::marks);
        let probabilities = marks().map(|mark| mark.probability);
        let shown = LEAST_SHOWN as i32..=0;
        // A bound can be far looser than any exact ratio, so it does not stretch the axis.
        let exact = self.panels.iter().filter(|it| it.basis == Basis::Exact);
        let ratios = exact.flat_map(Series::marks).map(|mark| mark.high);
        (
            Axis::fitting(probabilities, -1..=0, shown, (3.0, PANEL_WIDTH - 3.0)),
            Axis::fitting(ratios, -1..=1, -4..=8, (PANEL_HEIGHT - STRIP - 5.0, 4.0)),
        )
    }

    fn caption(&self) -> [String; 2] {
        let (rows, distance) = match self.rows[..] {
            [row] => (format!("Row {row}"), "total variation"),
            _ => (
                format!("{} rows", grouped(self.rows.len())),
                "the worst row's total variation",
            ),
        };
        let hidden = match self.too_unlikely {
            0 => String::new(),
            count => format!(" ({} below 1e{LEAST_SHOWN} not shown)", grouped(count)),
        };
        [
            format!("{rows}, {} tokens{hidden}.", grouped(self.tokens)),
            format!("TV: {distance} from the true distribution."),
        ]
    }
}

impl Display for Plot {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return Ok(());
        }
        let columns = self.panels.len().min(COLUMNS);
        let right = LEFT + (columns - 1) as f64 * COLUMN_STEP + PANEL_WIDTH;
        let bottom = TOP + ((self.panels.len() - 1) / COLUMNS) as f64 * ROW_STEP + PANEL_HEIGHT;
        let (width, height) = (right + 8.0, bottom + 67.0);
        writeln!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}pt" height="{height}pt" viewBox="0 0 {width} {height}" font-family="Helvetica, Arial, Liberation Sans, sans-serif" font-size="7.5" stroke-linecap="round" stroke-linejoin="round">
<title>Effective over true probability, by draw method</title>
<rect width="{width}" height="{height}" fill="white"/>"#
        )?;

        let (x, y) = self.axes();
        for (index, series) in self.panels.iter().enumerate() {
            let left = LEFT + (index % COLUMNS) as f64 * COLUMN_STEP;
            let top = TOP + (index / COLUMNS) as f64 * ROW_STEP;
            writeln!(f, r#"<g transform="translate({left} {top})">"#)?;
            frame(f, &x, &y)?;
            heading(f, series)?;
            match series.basis {
                Basis::Exact => points(f, series, &x, &y)?,
                Basis::Bound => band(f, series, &x, &y)?,
            }
            never_drawn(f, series, &x)?;
            writeln!(f, "</g>")?;
        }

        let (centre, middle) = ((LEFT + right) / 2.0, (TOP + bottom) / 2.0);
        writeln!(
            f,
            r#"<g font-size="8.5" text-anchor="middle">
<text x="{centre}" y="{}">True probability</text>
<text transform="translate(12 {middle}) rotate(-90)">Effective / true probability</text>
</g>"#,
            bottom + 27.0,
        )?;
        for (line, below) in self.caption().iter().zip([54.0, 63.0]) {
            label(f, (LEFT, bottom + below), "start", line)?;
        }
        legend(f, bottom + 42.0)?;
        writeln!(f, "</svg>")
    }
}

fn frame(f: &mut Formatter<'_>, x: &Axis, y: &Axis) -> fmt::Result {
    let strip_top = PANEL_HEIGHT - STRIP;
    writeln!(
        f,
        r##"<rect y="{strip_top}" width="{PANEL_WIDTH}" height="{STRIP}" fill="#f0f0f0"/>"##
    )?;
    let (mut grid, mut ticks) = (String::new(), format!("M0 {ZERO}h-2.5"));
    for (power, at) in x.ticks(26.0) {
        grid += &format!("M{at:.1} 0V{strip_top}");
        ticks += &format!("M{at:.1} {PANEL_HEIGHT}v2.5");
        label(f, (at, PANEL_HEIGHT + 12.0), "middle", &power_of_ten(power))?;
    }
    for (power, at) in y.ticks(13.0) {
        grid += &format!("M0 {at:.1}H{PANEL_WIDTH}");
        ticks += &format!("M0 {at:.1}h-2.5");
        label(f, (-4.5, at + 2.6), "end", &power_of_ten(power))?;
    }
    label(f, (-4.5, ZERO + 2.6), "end", "0")?;
    writeln!(
        f,
        r##"<path d="{grid}" stroke="#e2e2e2" stroke-width="0.4"/>
<path d="M0 {:.1}H{PANEL_WIDTH}" stroke="#777" stroke-width="0.4" stroke-dasharray="2 2"/>
<path d="M0 0H{PANEL_WIDTH}V{PANEL_HEIGHT}H0Z{ticks}" fill="none" stroke="#333" stroke-width="0.5"/>"##,
        y.place(0.0)
    )
}

fn heading(f: &mut Formatter<'_>, series: &Series) -> fmt::Result {
    let (lost, distance) = (grouped(series.unreachable), series.total_variation);
    let finding = match (series.basis, series.unreachable) {
        (Basis::Exact, _) => format!("{lost} never drawn, TV {}", scientific(distance)),
        (Basis::Bound, 0) => format!("bound: TV ≤ {}", scientific(distance)),
        (Basis::Bound, _) => format!("bound: ≥ {lost} never drawn, TV ≤ {}", scientific(distance)),
    };
    writeln!(
        f,
        r##"<text y="-4" font-size="8" font-weight="bold">{}</text>
<text x="{PANEL_WIDTH}" y="-4" font-size="6.5" text-anchor="end" fill="#444">{finding}</text>"##,
        series.subject
    )
}

fn points(f: &mut Formatter<'_>, series: &Series, x: &Axis, y: &Axis) -> fmt::Result {
    let (mut inside, mut beyond) = (String::new(), String::new());
    for mark in series.marks().filter(|mark| mark.high.is_finite()) {
        let place = (x.place(mark.probability), y.place(mark.high));
        if y.holds(mark.high) {
            inside += &dot(place);
        } else {
            // An arrowhead that points off the axis.
            let rise = 2.0 * mark.high.signum();
            let (left, base) = (place.0 - 1.5, place.1);
            beyond += &format!("M{left:.1} {base:.1}l1.5 {}l1.5 {rise}", -rise);
        }
    }
    stroke(f, &inside, BLUE, dot_size(series))?;
    stroke(f, &beyond, BLUE, 0.6)
}

fn band(f: &mut Formatter<'_>, series: &Series, x: &Axis, y: &Axis) -> fmt::Result {
    let reachable = || series.marks().filter(|mark| mark.high.is_finite());
    let upper = reachable().map(|mark| (mark.probability, mark.high));
    let lower = reachable().rev().map(|mark| (mark.probability, mark.low));
    let corners: Vec<_> = (upper.chain(lower))
        .map(|(probability, ratio)| {
            // A lower bound below the axis may be as good as zero.
            let is_below = ratio < 0.0 && !y.holds(ratio);
            let height = if is_below { ZERO } else { y.place(ratio) };
            format!("{:.1} {height:.1}", x.place(probability))
        })
        .collect();
    if corners.is_empty() {
        return Ok(());
    }
    shade(f, &format!("M{}Z", corners.join(" ")))
}

fn never_drawn(f: &mut Formatter<'_>, series: &Series, x: &Axis) -> fmt::Result {
    let lost = series.marks().filter(|mark| !mark.high.is_finite());
    let dots: String = lost
        .map(|mark| dot((x.place(mark.probability), ZERO)))
        .collect();
    stroke(f, &dots, VERMILION, 2.6)
}

fn legend(f: &mut Formatter<'_>, baseline: f64) -> fmt::Result {
    let middle = baseline - 2.5;
    stroke(f, &dot((LEFT + 2.0, middle)), BLUE, 2.6)?;
    label(f, (LEFT + 7.0, baseline), "start", "exact rate")?;
    stroke(f, &dot((LEFT + 56.0, middle)), VERMILION, 2.6)?;
    label(f, (LEFT + 61.0, baseline), "start", "never drawn")?;
    shade(f, &format!("M{} {}h9v5h-9Z", LEFT + 116.0, middle - 2.5))?;
    label(f, (LEFT + 129.0, baseline), "start", "bound on the rate")
}

/// A few tokens need larger dots than a cloud of them.
fn dot_size(series: &Series) -> f64 {
    if series.marks().count() < 100 {
        2.6
    } else {
        1.3
    }
}

/// A stroke so short that its round caps make a dot. Some renderers drop one of length zero.
fn dot((x, y): (f64, f64)) -> String {
    format!("M{x:.1} {y:.1}h.01")
}

fn stroke(f: &mut Formatter<'_>, path: &str, colour: &str, width: f64) -> fmt::Result {
    if path.is_empty() {
        return Ok(());
    }
    writeln!(
        f,
        r#"<path d="{path}" fill="none" stroke="{colour}" stroke-width="{width}"/>"#
    )
}

fn shade(f: &mut Formatter<'_>, path: &str) -> fmt::Result {
    writeln!(
        f,
        r#"<path d="{path}" fill="{GREEN}" fill-opacity="0.22" stroke="{GREEN}" stroke-width="0.9"/>"#
    )
}

fn label(f: &mut Formatter<'_>, (x, y): (f64, f64), anchor: &str, text: &str) -> fmt::Result {
    writeln!(
        f,
        r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{text}</text>"#
    )
}

fn power_of_ten(power: i32) -> String {
    match power {
        0 => "1".to_owned(),
        1 => "10".to_owned(),
        _ => {
            let exponent = power.to_string().replace('-', "−");
            format!(r#"10<tspan dy="-3" font-size="5.5">{exponent}</tspan>"#)
        }
    }
}
