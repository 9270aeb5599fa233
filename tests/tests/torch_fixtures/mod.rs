//! Reads the files that PyTorch's answers name.

fn read(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

pub fn json(name: &str) -> serde_json::Value {
    serde_json::from_slice(&read(name)).unwrap()
}

/// The 16 rows of an f32 `.npy` file.
pub fn logits(name: &str) -> Vec<Vec<f32>> {
    let bytes = read(name);
    let (values, _) = bytes[128..].as_chunks();
    let widen = |row: &[[u8; 4]]| row.iter().copied().map(f32::from_le_bytes).collect();
    values.chunks(values.len() / 16).map(widen).collect()
}
