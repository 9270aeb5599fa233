//! One array of a `.npz` file, which is a zip archive of `.npy` files.

use std::io::{Read, Seek, SeekFrom};

use anyhow::{Context, Result, ensure};
use zip::ZipArchive;

use super::source::Source;
use super::{Logits, choose_tensor, npy};

/// A few megabytes can unpack to gigabytes. So an array may have this many bytes, which admits
/// masked rows, or `MAX_EXPANSION` times the archive's, which admits any model's own logits.
const ALWAYS_UNPACKED_BYTES: u64 = 256 << 20;
const MAX_EXPANSION: u64 = 16;

pub fn read(source: Source, tensor: Option<&str>) -> Result<Logits> {
    let keeps_f64 = source.keeps_f64();
    let mut file = source.into_seekable()?;
    let archive_len = file.seek(SeekFrom::End(0))?;
    let mut archive = ZipArchive::new(file).context("its zip archive is truncated or damaged")?;

    let files = archive
        .file_names()
        .map(|name| Ok(name?.into_owned()))
        .collect::<Result<Vec<_>>>()?;
    let arrays = Vec::from_iter(files.iter().filter_map(|file| file.strip_suffix(".npy")));
    ensure!(!arrays.is_empty(), other_archive(&files));
    let name = choose_tensor(&arrays, tensor)?;

    let failed = || format!("its array {name:?}");
    let entry = archive
        .by_name(&format!("{name}.npy"))
        .with_context(failed)?;
    let len = entry.size();
    ensure!(
        len <= ALWAYS_UNPACKED_BYTES.max(archive_len.saturating_mul(MAX_EXPANSION)),
        "its {archive_len} bytes would unpack to {len}, and the limit is {} MiB or {MAX_EXPANSION} \
         times the file; if you trust it, unzip it and read the .npy file",
        ALWAYS_UNPACKED_BYTES >> 20
    );
    // The checksum is compared only by a read past the end, so there is room for one.
    Source::new(entry.take(len.saturating_add(1)), Some(len))
        .and_then(|source| npy::read(source.keeping_f64(keeps_f64)))
        .with_context(failed)
}

/// Says what an archive without arrays seems to be, and what to do about it.
fn other_archive(files: &[String]) -> &'static str {
    let has = |ending| files.iter().any(|file| file.ends_with(ending));
    if has("data.pkl") {
        "torch.save wrote it as a pickle, which can run code when loaded; \
         save the logits with numpy.save or safetensors"
    } else if has("[Content_Types].xml") || has("content.xml") {
        "it is a spreadsheet or another office document; export the sheet as CSV"
    } else {
        "it is a zip archive with no .npy file in it"
    }
}
