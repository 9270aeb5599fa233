use std::io::{Cursor, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::{assert_refused, clean, npy, plain_npy, read, read_tensor};

/// An archive as `numpy.savez` or `numpy.savez_compressed` writes it.
pub fn archive(files: &[(&str, &[u8])], is_compressed: bool) -> Vec<u8> {
    let method = match is_compressed {
        true => CompressionMethod::Deflated,
        false => CompressionMethod::Stored,
    };
    let options = SimpleFileOptions::default().compression_method(method);
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in files {
        zip.start_file(*name, options).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// Changes the unpacked length that the archive's directory gives for its only file.
fn claim_len(archive: &mut [u8], len: u32) {
    let entry = archive.windows(4).rposition(|bytes| bytes == b"PK\x01\x02");
    archive[entry.unwrap() + 24..][..4].copy_from_slice(&len.to_le_bytes());
}

#[test]
fn the_only_array_or_the_named_one_is_read() {
    let (logits, ids) = (plain_npy("(2, 6)"), npy("<i8", "False", "(1,)", &[0; 8]));
    for is_compressed in [false, true] {
        let pair = |name| archive(&[("ids.npy", &ids), (name, &logits)], is_compressed);
        let lone = archive(&[("arr_0.npy", &logits)], is_compressed);
        assert_eq!(read(lone), clean(&[2, 6]));
        assert_eq!(read(pair("logits.npy")), clean(&[2, 6]));
        assert_eq!(read_tensor(&pair("x.npy"), Some("x")), Ok(clean(&[2, 6])));
        assert_refused(pair("x.npy"), r#"--tensor from ["ids", "x"]"#);
    }
}

#[test]
fn other_archives_are_named() {
    for (name, cause) in [
        ("logits/data.pkl", "torch.save"),
        ("[Content_Types].xml", "export the sheet as CSV"),
        ("logits.csv", "no .npy file"),
        ("logits.npy", "not a .npy file"),
    ] {
        assert_refused(archive(&[(name, b"1.5,2.5,3.5")], false), cause);
    }
    assert_refused(archive(&[], false), "no .npy file");
}

#[test]
fn a_changed_logit_fails_the_checksum() {
    let mut file = archive(&[("x.npy", &plain_npy("(2, 6)"))], false);
    let at = file.windows(4).position(|x| x == 5.5_f32.to_le_bytes());
    file[at.unwrap()] ^= 1;
    assert_refused(file, "checksum");
}

#[test]
fn an_archive_cannot_unpack_to_much_more_than_its_size() {
    let zeros = npy("<f4", "False", "(256, 1024)", &vec![0; 1 << 20]);
    let mut file = archive(&[("x.npy", &zeros)], true);
    assert!(file.len() < 1 << 14);
    assert_eq!(read(&file).shape.rows(), 256);

    claim_len(&mut file, 1 << 30);
    assert_refused(&file, "would unpack to 1073741824");
    // Nor does it help to claim less than there is.
    claim_len(&mut file, 1 << 10);
    assert_refused(&file, "but it holds 1024");
}
