//! The chart of `docs/performance.md`: a row for each common setting, on a logarithmic axis.

use sampler_bench::{Dtype, Group};

use crate::speed::{Line, PEERS};

const WIDTH: f64 = 780.0;
const LEFT: f64 = 116.0;
const RIGHT: f64 = 650.0;
const TOP: f64 = 96.0;
const ROW: f64 = 36.0;

/// Each series' name, colour and outline. Shapes differ too, for readers who cannot use colour.
const SERIES: [(&str, &str, &str); 4] = [
    ("bare read", "#57606a", "m-1.25 -8h2.5v16h-2.5z"),
    (
        "this library",
        "#0072b2",
        "m-6 0a6 6 0 1 0 12 0a6 6 0 1 0 -12 0",
    ),
    (PEERS[0], "#d55e00", "m-5 -5h10v10h-10z"),
    (PEERS[1], "#009e73", "m0 -7l6.5 12h-13z"),
];

fn times(line: &Line) -> [Option<f64>; 4] {
    [
        Some(line.read),
        Some(line.ours),
        line.peers[0],
        line.peers[1],
    ]
}

/// `lines` must hold a common setting in f32 at `vocab`.
pub fn draw(lines: &[Line], vocab: usize, processor: &str) -> String {
    let is_shown = |line: &&Line| {
        (line.setting.group, line.dtype, line.vocab) == (Group::Common, Dtype::F32, vocab)
            && line.has_best_set()
    };
    let lines: Vec<&Line> = lines.iter().filter(is_shown).collect();
    let decades = lines
        .iter()
        .flat_map(|line| times(line))
        .flatten()
        .map(f64::log10);
    let first = decades.clone().fold(f64::MAX, f64::min).floor();
    let last = decades.fold(f64::MIN, f64::max).floor() + 1.0;
    let x = |time: f64| LEFT + (time.log10() - first) / (last - first) * (RIGHT - LEFT);
    let bottom = TOP + ROW * lines.len() as f64;
    let height = bottom + 48.0;

    let title = format!("Time to draw a token from {vocab} f32 logits");
    let method = format!(
        "Mean over {} GPT-2 rows. One thread of {processor}, {}.",
        lines[0].label, lines[0].set
    );
    let mut svg = vec![
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" height="{height}" role="img" font-family="sans-serif" font-size="13" fill="#1f2328">"##
        ),
        format!("<title>{title}</title>"),
        format!(r#"<rect width="{WIDTH}" height="{height}" fill="white"/>"#),
        text(16.0, 26.0, r#"font-size="16" font-weight="bold""#, &title),
        text(16.0, 46.0, r##"fill="#57606a""##, &method),
    ];
    for decade in first as i32..=last as i32 {
        let time = 10f64.powi(decade);
        let x = x(time);
        svg.push(format!(
            r##"<path d="M{x:.1} {TOP}V{bottom}" stroke="#d0d7de"/>"##
        ));
        svg.push(text(x, bottom + 17.0, MIDDLE, &time.to_string()));
    }
    svg.push(text(
        (LEFT + RIGHT) / 2.0,
        bottom + 37.0,
        MIDDLE,
        "microseconds, on a logarithmic scale",
    ));
    for (series, _) in times(lines[0])
        .iter()
        .enumerate()
        .filter(|(_, time)| time.is_some())
    {
        let x = LEFT + 8.0 + 120.0 * series as f64;
        svg.extend([
            mark(series, x, 74.0),
            text(x + 12.0, 78.5, "", SERIES[series].0),
        ]);
    }
    if lines[0].lead().is_some() {
        svg.push(text(WIDTH - 16.0, 72.0, END, "lead over the"));
        svg.push(text(WIDTH - 16.0, 88.0, END, "faster peer"));
    }
    for (row, line) in lines.iter().enumerate() {
        let y = TOP + ROW * (row as f64 + 0.5);
        svg.push(format!(
            r##"<path d="M{LEFT} {y}H{RIGHT}" stroke="#eaeef2"/>"##
        ));
        svg.push(text(LEFT - 12.0, y + 4.5, END, line.setting.name));
        let marks = times(line).into_iter().enumerate();
        svg.extend(marks.filter_map(|(series, time)| Some(mark(series, x(time?), y))));
        let style = format!(r#"fill="{}""#, SERIES[1].1);
        svg.push(text(
            x(line.ours.max(line.read)) + 10.0,
            y + 4.5,
            &style,
            &format!("{:.1}", line.ours),
        ));
        svg.extend(
            line.lead()
                .map(|lead| text(WIDTH - 16.0, y + 4.5, END, &format!("{lead:.0}×"))),
        );
    }
    svg.join("\n") + "\n</svg>\n"
}

const MIDDLE: &str = r#"text-anchor="middle""#;
const END: &str = r#"text-anchor="end""#;

fn text(x: f64, y: f64, attributes: &str, words: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    format!(r#"<text x="{x:.1}" y="{y:.1}" {attributes}>{words}</text>"#)
}

fn mark(series: usize, x: f64, y: f64) -> String {
    let (_, colour, outline) = SERIES[series];
    format!(r#"<path d="M{x:.1} {y:.1}{outline}" fill="{colour}" fill-opacity="0.9"/>"#)
}
