mod npz;
mod printed;
mod table;

use std::io::Cursor;

use super::*;

/// Exact in every element type.
const NUMBERS: [f32; 12] = [
    0.5,
    -1.0,
    2.0,
    f32::NEG_INFINITY,
    4.0,
    5.5,
    -6.0,
    7.0,
    8.0,
    9.0,
    10.0,
    -11.0,
];
const JSON_ROWS: [&str; 2] = [
    "[0.5, -1, 2.0, -Infinity, 4, 55e-1]",
    "[-6, 7, 8, 9, 10, -11]",
];

fn clean(dims: &[usize]) -> Logits {
    Logits {
        values: Values::F32(NUMBERS.to_vec()),
        shape: Shape::new(dims).unwrap(),
    }
}

/// Reads `bytes` both as a file and as a pipe, which must agree.
fn read_with(bytes: &[u8], tensor: Option<&str>, table: TableArgs) -> Result<Logits, String> {
    let [file, pipe] = [Some(bytes.len() as u64), None].map(|len| {
        let source = Source::new(Cursor::new(bytes.to_vec()), len).unwrap();
        Logits::read(source, tensor, table)
            .map(|(logits, _)| logits)
            .map_err(|error| format!("{error:#}"))
    });
    // Compared as text, in which NaN equals itself.
    assert_eq!(format!("{file:?}"), format!("{pipe:?}"));
    file
}

fn read_tensor(bytes: &[u8], tensor: Option<&str>) -> Result<Logits, String> {
    read_with(bytes, tensor, TableArgs::default())
}

#[track_caller]
fn read(bytes: impl AsRef<[u8]>) -> Logits {
    read_tensor(bytes.as_ref(), None).unwrap()
}

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, cause: &str) {
    let message = read_tensor(bytes.as_ref(), None).unwrap_err();
    assert!(
        message.contains(cause),
        "{message:?} does not say {cause:?}"
    );
}

fn encode<const N: usize>(to_bytes: impl Fn(f32) -> [u8; N]) -> Vec<u8> {
    NUMBERS.into_iter().flat_map(to_bytes).collect()
}

fn npy(descr: &str, fortran_order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header =
        format!("{{'descr': '{descr}', 'fortran_order': {fortran_order}, 'shape': {shape}, }}  \n");
    [
        npy::MAGIC,
        &[1, 0],
        &(header.len() as u16).to_le_bytes(),
        header.as_bytes(),
        data,
    ]
    .concat()
}

fn plain_npy(shape: &str) -> Vec<u8> {
    npy("<f4", "False", shape, &encode(f32::to_le_bytes))
}

/// A file of `[2, 6]` tensors, each given by its name, type and data.
fn safetensors(tensors: &[(&str, &str, Vec<u8>)]) -> Vec<u8> {
    let mut header = serde_json::json!({"__metadata__": {"format": "pt"}});
    let mut data = Vec::new();
    for (name, dtype, bytes) in tensors {
        let offsets = [data.len(), data.len() + bytes.len()];
        header[name] =
            serde_json::json!({"dtype": dtype, "shape": [2, 6], "data_offsets": offsets});
        data.extend(bytes);
    }
    let header = header.to_string();
    [
        &(header.len() as u64).to_le_bytes(),
        header.as_bytes(),
        &data,
    ]
    .concat()
}

fn json_matrix() -> String {
    format!("[{}]", JSON_ROWS.join(",\r\n"))
}

#[test]
fn npy_in_every_float_type_and_byte_order() {
    let half = || Values::F16(NUMBERS.map(f16::from_f32).to_vec());
    let single = || Values::F32(NUMBERS.to_vec());
    for (descr, data, expected) in [
        ("<f2", encode(|x| f16::from_f32(x).to_le_bytes()), half()),
        (">f2", encode(|x| f16::from_f32(x).to_be_bytes()), half()),
        ("<f4", encode(f32::to_le_bytes), single()),
        (">f4", encode(f32::to_be_bytes), single()),
        ("<f8", encode(|x| f64::from(x).to_le_bytes()), single()),
        (">f8", encode(|x| f64::from(x).to_be_bytes()), single()),
    ] {
        assert_eq!(
            read(npy(descr, "False", "(2, 6)", &data)).values,
            expected,
            "{descr}"
        );
    }
}

#[test]
fn npy_in_every_shape() {
    assert_eq!(read(plain_npy("(12,)")), clean(&[1, 12]));
    assert_eq!(read(plain_npy("(3L, 4L)")), clean(&[3, 4]));
    let positions = read(plain_npy("(2, 3, 2)"));
    assert!(matches!(positions.row(4), Row::F32([8.0, 9.0])));
    let last = positions.last_positions();
    assert_eq!(last.values, Values::F32(vec![4.0, 5.5, 10.0, -11.0]));
    assert_eq!(last.shape.rows(), 2);
}

#[test]
fn npy_in_fortran_order() {
    for (shape, dims, order) in [
        (
            "(3, 4)",
            &[3, 4][..],
            [0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11],
        ),
        (
            "(2, 3, 2)",
            &[2, 3, 2],
            [0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11],
        ),
    ] {
        let data = order.map(|i| NUMBERS[i].to_le_bytes());
        assert_eq!(
            read(npy("<f4", "True", shape, data.as_flattened())),
            clean(dims)
        );
    }
}

#[test]
fn npy_version_2_from_another_writer() {
    let header = br#"{"shape":(2,6),"fortran_order":False,"descr":"<f4"}"#;
    let len = (header.len() as u32).to_le_bytes();
    let file = [npy::MAGIC, &[2, 0], &len, header, &encode(f32::to_le_bytes)].concat();
    assert_eq!(read(file), clean(&[2, 6]));
}

#[test]
fn npy_that_is_not_logits() {
    assert_refused(npy("|O", "False", "(2,)", b"\x80\x04"), "pickle");
    assert_refused(npy("<i8", "False", "(1,)", &[0; 8]), "\"<i8\"");
    assert_refused(
        npy("<V2", "False", "(1,)", &[0; 2]),
        "bfloat16 as safetensors",
    );
    assert_refused(npy("<f4", "Maybe", "(1,)", &[0; 4]), "'fortran_order'");
    assert_refused(plain_npy("()"), "shape is []");
    assert_refused(plain_npy("(1, 2, 3, 2)"), "shape is [1, 2, 3, 2]");
    assert_refused(plain_npy("(0, 12)"), "no logits");
    assert_refused(plain_npy("(-1, 12)"), "'shape'");
    assert_refused(plain_npy("(1, 6)"), "more data follows");
    assert_refused(plain_npy("(4194305,)"), "largest vocabulary");
}

#[test]
fn safetensors_in_every_float_type() {
    let single = || Values::F32(NUMBERS.to_vec());
    let (halves, brains) = (NUMBERS.map(f16::from_f32), NUMBERS.map(bf16::from_f32));
    for (dtype, data, expected) in [
        (
            "F16",
            encode(|x| f16::from_f32(x).to_le_bytes()),
            Values::F16(halves.to_vec()),
        ),
        (
            "BF16",
            encode(|x| bf16::from_f32(x).to_le_bytes()),
            Values::Bf16(brains.to_vec()),
        ),
        ("F32", encode(f32::to_le_bytes), single()),
        ("F64", encode(|x| f64::from(x).to_le_bytes()), single()),
    ] {
        assert_eq!(
            read(safetensors(&[("x", dtype, data)])).values,
            expected,
            "{dtype}"
        );
    }
}

#[test]
fn safetensors_with_several_tensors() {
    let file = |name| {
        let scores = (name, "F32", encode(f32::to_le_bytes));
        safetensors(&[
            ("ids", "I64", vec![0; 96]),
            scores,
            ("mask", "U8", vec![1; 12]),
        ])
    };
    assert_eq!(read(file("logits")), clean(&[2, 6]));
    assert_eq!(
        read_tensor(&file("scores"), Some("scores")),
        Ok(clean(&[2, 6]))
    );
    assert_refused(file("scores"), r#"--tensor from ["ids", "scores", "mask"]"#);
    assert!(
        read_tensor(&file("scores"), Some("ids"))
            .unwrap_err()
            .contains("is I64")
    );
}

#[test]
fn json_in_every_shape() {
    assert_eq!(read(json_matrix()), clean(&[2, 6]));
    assert_eq!(read(JSON_ROWS.join(",").replace("],[", ",")), clean(&[12]));
    assert_eq!(read(format!("[{}]", json_matrix())), clean(&[1, 2, 6]));
    assert_eq!(read(JSON_ROWS.join("\n") + "\n"), clean(&[2, 6]));
    assert_eq!(
        read(json_matrix().replace("-Infinity", "\"-inf\"")),
        clean(&[2, 6])
    );
}

#[test]
fn json_lines_are_read_to_the_last_byte() {
    assert_eq!(read("[0, 1]\r\n".repeat(100_000)).shape.rows(), 100_000);
    assert_refused("[0, 1]\n[2, 3]\n[4, ", "truncated");
    assert_refused("[0, 1]\n[2, 3]\n]", "line 3");
    assert_refused("[0, 1]\n[2, 3]\n[4]", "differ in length");
}

#[test]
fn json_under_a_key() {
    let object = |key| format!(r#"{{"prompt": ["NaN"], "{key}": {}}}"#, json_matrix());
    assert_eq!(read(object("logits")), clean(&[2, 6]));
    assert_eq!(
        read_tensor(object("scores").as_bytes(), Some("scores")),
        Ok(clean(&[2, 6]))
    );
    assert_refused(object("scores"), "no key \"logits\"");
}

#[test]
fn json_with_a_byte_order_mark() {
    let text = format!("\u{FEFF}{}\r\n", json_matrix());
    assert_eq!(read(&text), clean(&[2, 6]));
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let utf16: Vec<u8> = text.encode_utf16().flat_map(to_bytes).collect();
        assert_eq!(read(utf16), clean(&[2, 6]));
    }
}

#[test]
fn json_keeps_bad_values_for_the_row_to_report() {
    let logits = read("[NaN, Infinity]");
    assert!(matches!(logits.row(0), Row::F32([nan, f32::INFINITY]) if nan.is_nan()));
}

#[test]
fn json_that_is_not_logits() {
    assert_refused("[[1, 2], [3]]", "differ in length");
    assert_refused("[1, [2]]", "differ in length");
    assert_refused("[1, 2]\n[3]", "differ in length");
    assert_refused("[1, null]", "null may stand for");
    assert_refused("[1, true]", "expected a logit");
    assert_refused(r#"[-Infinity "2"]"#, "line 1 column 12");
    assert_refused("[1, 2] and so on", "\"and\" is not a number");
    assert_refused("[]", "no logits");
    assert_refused("[".repeat(100_000), "nested too deeply");
}

#[test]
fn other_kinds_of_file_are_named() {
    assert_refused(b"\x80\x04\x95\x10\0\0\0\0\0\0\0]", "pickle");
    assert_refused(b"(lp0\nF1.0\na.", "pickle");
    assert_refused(b"cnumpy._core.multiarray\n_reconstruct\n", "pickle");
    assert_refused(b"\x1f\x8b\x08", "gzip");
    assert_refused("version https://git-lfs.github.com/spec/v1", "Git LFS");
    assert_refused(b"\x89HDF\r\n\x1a\n", "not text");
    assert_refused("", "empty");
    assert_refused(" \r\n", "empty");
}

#[test]
fn a_header_that_claims_more_than_the_file_holds() {
    assert_refused(
        plain_npy("(1000000000, 50257)"),
        "claims at least 201028000000",
    );
    assert_refused(
        plain_npy("(4294967296, 4294967296, 2)"),
        "more than any file holds",
    );
    assert_refused(
        [npy::MAGIC, &[2, 0], &[0xFF; 4]].concat(),
        "claims to be 4294967295 bytes",
    );
    assert_refused(b"\0\0\0\x01\0\0\0\0{}", "claims at least 16777224 bytes");
    assert_refused(
        safetensors(&[("x", "F32", vec![0; 4])]),
        "header is damaged",
    );
}

fn samples() -> [Vec<u8>; 5] {
    let tensor = ("logits", "F32", encode(f32::to_le_bytes));
    let safetensors = safetensors(&[tensor, ("mask", "U8", vec![1; 12])]);
    [
        plain_npy("(2, 6)"),
        safetensors,
        json_matrix().into_bytes(),
        npz::archive(&[("x.npy", &plain_npy("(2, 6)"))], true),
        printed::TORCH.into(),
    ]
}

#[test]
fn a_file_cut_anywhere_is_called_truncated() {
    for file in samples() {
        // A safetensors file cannot be recognised by fewer bytes.
        for len in 9..file.len() {
            assert_refused(&file[..len], "truncated");
        }
    }
}

#[test]
fn no_damaged_byte_panics_or_breaks_the_shape() {
    for file in samples().into_iter().chain([table::PANDAS.into()]) {
        for at in 0..file.len() {
            for byte in *b"\0\xFF9,'\"[](){}-" {
                let mut damaged = file.clone();
                damaged[at] = byte;
                if let Ok(Logits {
                    values: Values::F32(values),
                    shape,
                }) = read_tensor(&damaged, None)
                {
                    assert_eq!(values.len(), shape.len());
                }
            }
        }
    }
}
