//! What `sampler audit` prints.

use serde_json::json;

use crate::common::assert_near;
use crate::{fixture_json, on_real_row, piped};

#[test]
fn real_logits_give_numpys_counts() {
    let file = fixture_json("zero-width.json");
    for case in file["rows"].as_array().unwrap().iter().step_by(9) {
        let line = on_real_row("audit --json", case).line();
        assert_eq!(
            (&line["row"], &line["positive"]),
            (&case["row"], &case["positive"])
        );
        for (method, name) in [
            ("cdf-f32-serial", "serial_f32"),
            ("cdf-torch-cumsum", "torch_cumsum"),
        ] {
            let (found, mass) = (
                &line["methods"][method],
                case[name]["mass"].as_f64().unwrap(),
            );
            assert_eq!(
                (&found["basis"], &found["zero_width"]),
                (&json!("exact"), &case[name]["zero_width"])
            );
            assert_near(&found["zero_width_mass"], mass, mass * 1e-4);
        }
        for race in ["default", "torch-cpu", "torch-cuda"] {
            assert_eq!(line["methods"][race]["basis"], "bound");
        }
    }
}

#[test]
fn json_has_the_ids_and_the_measurement_on_request() {
    let args =
        "audit --json --probs --ids --measure 2000 --method cdf-f32-serial,default,cdf-f32-serial";
    let line = piped(args, "[0.75, 1e-9, 0.25]").line();
    let methods = line["methods"].as_object().unwrap();
    assert_eq!(
        Vec::from_iter(methods.keys()),
        ["cdf-f32-serial", "default"]
    );
    assert_eq!(methods["cdf-f32-serial"]["zero_width_ids"], json!([1]));
    assert_eq!(methods["default"]["unreachable_ids"], json!([]));
    for found in methods.values() {
        assert_eq!(found["measured"]["draws"], 2000);
        assert!(found["measured"]["p_value"].as_f64().unwrap() > 1e-3);
    }
}

#[test]
fn parameters_decide_which_tokens_count() {
    for (args, positive) in [
        ("", 3),
        ("--seed 4", 3),
        ("--top-k 2", 2),
        ("--temperature 0", 1),
    ] {
        assert_eq!(
            piped(&format!("audit --json {args}"), "[0, 1, 2]").line()["positive"],
            positive
        );
    }
    piped("audit --top-p 2", "[0]").assert_refused(2, "top_p");
    piped("audit --measure 0", "[0]").assert_refused(2, "--measure");
}

#[test]
fn without_json_the_output_is_a_table_with_a_key() {
    let text = piped(
        "audit --probs --method cdf-f32-serial --measure 5",
        "[0.75, 1e-9, 0.25]",
    )
    .text();
    let expected = "\
row 0: 3 tokens with p > 0
method          basis  zero width  unreachable  TV      over         under  off end
cdf-f32-serial  exact  1 (1.0e-9)  1 (1.0e-9)   6.0e-8  1+8.0e-8 #0  0 #1   0

measured        draws  invalid  chi-square  df  p
cdf-f32-serial  5      0        0.0         0   too few draws

basis ";
    assert!(text.starts_with(expected), "{text}");
}
