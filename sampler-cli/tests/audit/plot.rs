//! `sampler audit --plot`.

use std::fs;

use crate::common::{Outcome, run_with_input, sampler};
use crate::piped;

fn plot(args: &str, rows: &str) -> (Outcome, Option<String>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("plot.svg");
    let mut command = sampler("audit");
    command
        .args(["-", "--plot"])
        .arg(&path)
        .args(args.split_whitespace());
    (
        run_with_input(&mut command, rows.as_bytes()),
        fs::read_to_string(path).ok(),
    )
}

/// The dots of the first path of this colour.
fn dots(svg: &str, colour: &str) -> Vec<(f64, f64)> {
    let path = svg.lines().find(|line| line.contains(colour)).unwrap();
    let pattern = regex_lite::Regex::new(r"M([\d.]+) ([\d.]+)h").unwrap();
    let places = pattern.captures_iter(path);
    places
        .map(|place| (place[1].parse().unwrap(), place[2].parse().unwrap()))
        .collect()
}

#[test]
fn tokens_are_drawn_where_they_belong() {
    // The uniform 0 goes to token 0, which is 60 times its due. Token 2 is absorbed.
    let svg = plot(
        "--probs --method cdf-f32-serial",
        "[1e-9, 0.999, 1e-12, 1e-3]",
    )
    .1
    .unwrap();
    let [overdrawn, rare, likely] = dots(&svg, "#0072b2").try_into().unwrap();
    let [lost] = dots(&svg, "#d55e00").try_into().unwrap();
    let powers_from_the_lost = |(x, _): (f64, f64)| 12.0 * (x - lost.0) / (likely.0 - lost.0);
    assert!((powers_from_the_lost(overdrawn) - 3.0).abs() < 0.02);
    assert!((powers_from_the_lost(rare) - 9.0).abs() < 0.02);
    assert!(overdrawn.1 < rare.1 && rare.1 == likely.1 && likely.1 < lost.1);
    assert!(svg.contains("1 never drawn") && svg.contains("Row 0, 4 tokens"));
}

#[test]
fn extreme_rows_give_a_panel_for_each_method_and_finite_places() {
    for rows in [
        "[3]",
        "[0, -700, -Infinity]",
        "[-55, 0]",
        "[[0, 0], [1e38, -1e38]]",
    ] {
        let svg = plot("", rows).1.unwrap();
        assert_eq!(svg.matches("<g transform").count(), 8);
        assert_eq!(svg.matches("bound: ").count(), 5);
        assert!(
            svg.ends_with("</svg>\n") && !svg.contains("NaN") && !svg.contains("inf"),
            "{svg}"
        );
    }
}

#[test]
fn bad_rows_are_left_out_and_bad_paths_are_refused() {
    let (outcome, svg) = plot("", "[[NaN, 0], [0, 1]]");
    assert_eq!(outcome.status, Some(1));
    assert!(svg.unwrap().contains("Row 1, 2 tokens"));
    assert_eq!(plot("", "[NaN]").1, None);
    piped("audit --plot plot.png", "[0]").assert_refused(2, ".svg");
    piped("audit --plot missing/plot.svg", "[0]").assert_refused(2, "no folder missing");
}
