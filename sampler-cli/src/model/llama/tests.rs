//! Tests on a tiny random model. The real model's logits are checked in `tests/generate`.

use std::fs;

use sampler_decode::Guess;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

const VOCAB: usize = 11;
const A: SequenceId = SequenceId(0);
const B: SequenceId = SequenceId(1);

fn config() -> Value {
    json!({
        "model_type": "llama", "vocab_size": VOCAB, "hidden_size": 8, "intermediate_size": 12,
        "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 4,
        "max_position_embeddings": 512, "eos_token_id": 2,
    })
}

fn config_with(changes: Value) -> Value {
    let mut config = config();
    config
        .as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    config
}

fn tensors() -> HashMap<String, Tensor> {
    let mut shapes = vec![
        ("model.embed_tokens".to_owned(), vec![VOCAB, 8]),
        ("model.norm".to_owned(), vec![8]),
        ("lm_head".to_owned(), vec![VOCAB, 8]),
    ];
    for layer in 0..2 {
        let parts: [(_, &[usize]); _] = [
            ("input_layernorm", &[8]),
            ("self_attn.q_proj", &[16, 8]),
            ("self_attn.k_proj", &[8, 8]),
            ("self_attn.v_proj", &[8, 8]),
            ("self_attn.o_proj", &[8, 16]),
            ("post_attention_layernorm", &[8]),
            ("mlp.gate_proj", &[12, 8]),
            ("mlp.up_proj", &[12, 8]),
            ("mlp.down_proj", &[8, 12]),
        ];
        shapes.extend(
            parts.map(|(part, shape)| (format!("model.layers.{layer}.{part}"), shape.to_vec())),
        );
    }
    let mut noise = (0_u32..).map(|i| f64::from(i).powi(2).sin() as f32);
    let tensor = |(name, shape): (String, Vec<usize>)| {
        let values = noise.by_ref().take(shape.iter().product()).collect();
        (
            name + ".weight",
            Tensor::from_vec(values, shape, &Device::Cpu).unwrap(),
        )
    };
    shapes.into_iter().map(tensor).collect()
}

fn save(config: &Value, tensors: &HashMap<String, Tensor>) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    candle_core::safetensors::save(tensors, folder.path().join("model.safetensors")).unwrap();
    folder
}

fn load(folder: &TempDir) -> Result<Llama, String> {
    let files = ModelFiles::Folder(folder.path().to_owned());
    Config::read(&files)
        .and_then(|config| Llama::load(&files, config))
        .map_err(|error| format!("{error:#}"))
}

fn model() -> Llama {
    load(&save(&config(), &tensors())).unwrap()
}

fn run(model: &mut Llama, inputs: &[Input]) -> Vec<f32> {
    model.forward(inputs).unwrap();
    model.logits.clone()
}

/// The logits after `tokens`, from a sequence of their own.
fn alone(model: &mut Llama, tokens: &[u32]) -> Vec<f32> {
    let scratch = SequenceId(u64::MAX);
    model.release(scratch);
    run(model, &[Input::new(scratch, tokens)])
}

fn distance(left: &[f32], right: &[f32]) -> f32 {
    assert_eq!(left.len(), right.len());
    left.iter()
        .zip(right)
        .map(|(a, b)| (a - b).abs())
        .max_by(f32::total_cmp)
        .unwrap()
}

#[track_caller]
fn assert_close(left: &[f32], right: &[f32]) {
    assert!(distance(left, right) < 1e-4, "{left:?} != {right:?}");
}

#[test]
fn chunking_changes_only_rounding() {
    let mut model = model();
    // More than two blocks of queries.
    let tokens: Vec<u32> = (0..300).map(|i| (i * i / 7 + i) % VOCAB as u32).collect();
    let mut in_chunks = |size| -> Vec<f32> {
        model.release(A);
        let score = |chunk: &[u32]| {
            let mut input = Input::new(A, chunk);
            input.scored_tokens = chunk.len();
            run(&mut model, &[input])
        };
        tokens.chunks(size).flat_map(score).collect()
    };
    let one_by_one = in_chunks(1);
    assert_close(&in_chunks(300), &one_by_one);
    assert_close(&in_chunks(131), &one_by_one);
}

#[test]
fn order_and_history_matter() {
    let mut model = model();
    let logits = alone(&mut model, &[1, 2, 3]);
    assert!(distance(&logits, &alone(&mut model, &[2, 1, 3])) > 0.01);
    assert!(distance(&logits, &alone(&mut model, &[3])) > 0.01);
}

#[test]
fn forks_and_truncations_in_one_batch_are_independent() {
    let mut model = model();
    run(&mut model, &[Input::new(A, &[1, 2, 3, 4])]);
    model.fork(A, B).unwrap();
    model.truncate(A, 2).unwrap();
    let batch = run(&mut model, &[Input::new(A, &[7, 8]), Input::new(B, &[9])]);
    assert_close(
        &batch,
        &[
            alone(&mut model, &[1, 2, 7, 8]),
            alone(&mut model, &[1, 2, 3, 4, 9]),
        ]
        .concat(),
    );

    model.truncate(B, 0).unwrap();
    assert_close(
        &run(&mut model, &[Input::new(B, &[5])]),
        &alone(&mut model, &[5]),
    );
}

#[test]
fn a_guess_sees_its_own_path_and_leaves_no_trace() {
    let mut model = model();
    run(&mut model, &[Input::new(A, &[1])]);
    let guesses = [
        (4, None),
        (5, None),
        (6, Some(0)),
        (7, Some(1)),
        (8, Some(2)),
    ]
    .map(|(token, parent)| Guess { token, parent });
    let mut input = Input::new(A, &[2, 3]);
    input.guesses = &guesses;
    let paths: [&[u32]; _] = [&[], &[4], &[5], &[4, 6], &[5, 7], &[4, 6, 8]];
    let expected = paths.map(|path| alone(&mut model, &[&[1, 2, 3], path].concat()));
    assert_close(&run(&mut model, &[input]), &expected.concat());
    assert_close(
        &run(&mut model, &[Input::new(A, &[9])]),
        &alone(&mut model, &[1, 2, 3, 9]),
    );
}

#[test]
fn tied_embeddings_stand_in_for_the_head() {
    let mut tensors = tensors();
    tensors.insert(
        "lm_head.weight".into(),
        tensors["model.embed_tokens.weight"].clone(),
    );
    let mut copied = load(&save(&config(), &tensors)).unwrap();
    tensors.remove("lm_head.weight");
    let mut tied = load(&save(
        &config_with(json!({"tie_word_embeddings": true})),
        &tensors,
    ))
    .unwrap();
    assert_eq!(alone(&mut tied, &[1, 2]), alone(&mut copied, &[1, 2]));
    assert!(
        load(&save(&config(), &tensors))
            .err()
            .unwrap()
            .contains("lm_head.weight")
    );
}

#[test]
fn a_value_bias_equals_its_projection_as_an_output_bias() {
    // Attention's weights sum to 1, so a constant added to every value passes straight through.
    let name = |part| format!("model.layers.0.self_attn.{part}");
    let with_bias = |part, bias| {
        let mut tensors = tensors();
        tensors.insert(name(part), bias);
        alone(&mut load(&save(&config(), &tensors)).unwrap(), &[1, 2, 3])
    };
    let in_values = with_bias(
        "v_proj.bias",
        Tensor::new(&[1.0_f32; 8], &Device::Cpu).unwrap(),
    );
    assert_close(
        &in_values,
        &with_bias(
            "o_proj.bias",
            tensors()[&name("o_proj.weight")].sum(1).unwrap(),
        ),
    );
    assert!(distance(&in_values, &alone(&mut model(), &[1, 2, 3])) > 0.01);
}

#[test]
fn shards_give_the_model_of_one_file() {
    let folder = save(&config(), &HashMap::new());
    fs::remove_file(folder.path().join("model.safetensors")).unwrap();
    assert!(
        load(&folder)
            .err()
            .unwrap()
            .contains("no model.safetensors")
    );

    let mut index = json!({});
    let (first, rest): (HashMap<_, _>, _) = tensors()
        .into_iter()
        .partition(|(name, _)| name.contains(".0."));
    for (file, shard) in [("a.safetensors", first), ("b.safetensors", rest)] {
        candle_core::safetensors::save(&shard, folder.path().join(file)).unwrap();
        shard
            .keys()
            .for_each(|name| index["weight_map"][name] = file.into());
    }
    let index_path = folder.path().join("model.safetensors.index.json");
    fs::write(&index_path, index.to_string()).unwrap();
    assert_eq!(
        alone(&mut load(&folder).unwrap(), &[1, 2]),
        alone(&mut model(), &[1, 2])
    );

    fs::write(folder.path().join("b.safetensors"), "cut").unwrap();
    assert!(
        load(&folder)
            .err()
            .unwrap()
            .contains("b.safetensors is damaged")
    );
    fs::write(&index_path, r#"{"weight_map": {"x": "../a.safetensors"}}"#).unwrap();
    assert!(
        load(&folder)
            .err()
            .unwrap()
            .contains("not a plain file name")
    );
}

#[test]
fn end_ids_and_context_come_from_the_configs() {
    let folder = save(
        &config_with(json!({"model_type": "mistral", "sliding_window": 64})),
        &tensors(),
    );
    let info = load(&folder).unwrap().info();
    assert_eq!((info.end_ids, info.context_length), (vec![2], 64));
    fs::write(
        folder.path().join("generation_config.json"),
        r#"{"eos_token_id": [3, 4]}"#,
    )
    .unwrap();
    assert_eq!(load(&folder).unwrap().info().end_ids, [3, 4]);
}

#[test]
fn rope_scaling_slows_the_right_pairs() {
    let frequencies = |changes| Config::new(&config_with(changes)).unwrap().rope.frequencies;
    assert_close(&frequencies(json!({})), &[1.0, 0.01]);
    assert_close(
        &frequencies(json!({"rope_parameters": {"rope_theta": 100}})),
        &[1.0, 0.1],
    );
    assert_close(
        &frequencies(json!({"rope_scaling": {"type": "linear", "factor": 4}})),
        &[0.25, 0.0025],
    );
    // In 200 positions the pairs turn 31.8, 3.183 and 0.318 times. The second keeps 2.183 / 3.
    let llama3 = json!({"head_dim": 6, "rope_theta": 1000, "rope_scaling": {
        "rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,
        "original_max_position_embeddings": 200,
    }});
    assert_close(&frequencies(llama3), &[1.0, 0.07617, 0.00125]);
}

#[test]
fn what_cannot_be_run_is_refused_by_name() {
    for (changes, cause) in [
        (json!({"model_type": "gpt2"}), "model_type is \"gpt2\""),
        (
            json!({"rope_scaling": {"rope_type": "yarn", "factor": 4}}),
            "\"yarn\"",
        ),
        (
            json!({"partial_rotary_factor": 0.5}),
            "partial_rotary_factor",
        ),
        (json!({"quantization_config": {"bits": 4}}), "quantised"),
        (json!({"hidden_act": "gelu"}), "hidden_act"),
        (
            json!({"num_attention_heads": 0}),
            "num_attention_heads is 0",
        ),
        (json!({"num_key_value_heads": 3}), "num_key_value_heads"),
        (json!({"vocab_size": "many"}), "vocab_size is wrong"),
        (json!({"intermediate_size": 13}), "mlp.gate_proj.weight"),
    ] {
        let message = load(&save(&config_with(changes), &tensors()))
            .err()
            .unwrap();
        assert!(
            message.contains(cause),
            "{message:?} does not say {cause:?}"
        );
    }
}
