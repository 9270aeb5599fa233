//! `--shards`, which changes how a draw is made and nothing about it.

use serde_json::json;

use crate::common::DEVICES;
use crate::sample;

#[test]
fn any_number_of_shards_prints_the_same() {
    let row =
        |seed: usize| Vec::from_iter((0..150).map(|id| ((id * 37 + seed) % 101) as f32 / 20.0));
    let rows = json!([row(0), row(5)]).to_string();
    for params in [
        "--temperature 0",
        "--min-p 0.1 --independent-rows",
        "--top-k 20 --top-p 0.8 --logprobs 3",
        // The first draw counts the kept tokens and so needs the whole row. The others do not.
        "--top-p 0.9 --frequency-penalty 1 --output-ids 30,131 --draw-logprobs",
    ] {
        let print = |more: &str| {
            let args = format!("{params} --seed 3 --draws 5 {more}");
            sample(&rows, &Vec::from_iter(args.split_whitespace())).text()
        };
        let whole = print("");
        for shards in [1, 4, 64] {
            assert_eq!(print(&format!("--shards {shards}")), whole, "{params}");
        }
        for device in &DEVICES[1..] {
            assert_eq!(
                print(&format!("--shards 3 --device {device}")),
                whole,
                "{params}"
            );
        }
    }
}

#[test]
fn a_bad_row_or_count_is_refused() {
    let bad = sample("[0, 1, NaN]", &["--shards", "2"]);
    assert!(
        bad.status == Some(1) && bad.stdout.contains("NaN"),
        "{bad:?}"
    );
    sample("[0, 1]", &["--shards", "0"]).assert_refused(2, "--shards");
    sample("[0, 1]", &["--shards", "1025"]).assert_refused(2, "--shards");
    sample("[0, 1]", &["--shards", "2", "--method", "torch-cpu"])
        .assert_refused(2, "--shards needs");
}
