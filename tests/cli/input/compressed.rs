//! gzip, zstd, xz and bzip2, read by their content.

use std::io::Write;

use crate::support::{Scratch, keys, next_line};

const FORMATS: [&str; 4] = ["gzip", "zstd", "xz", "bzip2"];

pub fn packed(format: &str, text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder: Box<dyn Write> = match format {
        "gzip" => Box::new(flate2::write::GzEncoder::new(&mut bytes, Default::default())),
        "xz" => Box::new(liblzma::write::XzEncoder::new(&mut bytes, 1)),
        "bzip2" => Box::new(bzip2::write::BzEncoder::new(&mut bytes, bzip2::Compression::fast())),
        _ => {
            let mut encoder = zstd::Encoder::new(&mut bytes, 1).unwrap();
            encoder.include_checksum(true).unwrap();
            Box::new(encoder.auto_finish())
        }
    };
    encoder.write_all(text.as_ref()).unwrap();
    drop(encoder);
    bytes
}

#[test]
fn each_format_is_read_from_a_file_of_any_name_and_from_a_pipe() {
    let (dir, text) = (Scratch::new(), keys(0..30_000));
    for format in FORMATS {
        dir.write("keys.txt", packed(format, &text));
        let run = dir.run(&format!("dedupe s {format} keys.txt --fp-rate 1e-12 -q")).ok();
        assert!(run.stdout() == text && run.stderr().is_empty(), "{format}");
        dir.pipe(&format!("check s {format} -c"), packed(format, &text)).prints("30000\n");
        dir.pipe(&format!("check s {format} -v"), packed(format, "")).status(1).prints("");
        dir.pipe("check s gzip -0", packed(format, "key-1\0x\0")).prints("key-1\0");
    }
}

#[test]
fn a_byte_order_mark_is_honoured_inside_an_archive() {
    let utf16: Vec<u8> = "\u{feff}é\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    Scratch::new().pipe("dedupe s f", packed("gzip", utf16)).ok().prints("é\n");
}

#[test]
fn joined_archives_are_one_stream() {
    let dir = Scratch::new();
    let skippable = b"\x50\x2a\x4d\x18\x04\0\0\0size".to_vec();
    for first in FORMATS {
        for second in FORMATS {
            // Parallel compressors cut in the middle of a line.
            let parts = [packed(first, "a\nb"), packed(first, ""), packed(second, "c\nd\n")];
            dir.pipe(&format!("dedupe s {first}{second}"), parts.concat())
                .ok()
                .prints("a\nbc\nd\n");
        }
    }
    let padded = [packed("xz", "a\n"), vec![0; 8], packed("xz", "b\n"), vec![0; 4]];
    dir.pipe("dedupe s padded", padded.concat()).ok().prints("a\nb\n");
    dir.pipe("dedupe s pzstd", [skippable, packed("zstd", "a\n")].concat()).ok().prints("a\n");
}

#[test]
fn an_archive_joined_to_plain_text_names_the_cause() {
    let (dir, plain) = (Scratch::new(), b"b\n".to_vec());
    let run = dir.pipe("dedupe s f", [packed("gzip", "a\n"), plain.clone()].concat());
    run.fails("not compressed follow its gzip data").prints("a\n");
    let run = dir.pipe("add s f --replace", [plain, packed("gzip", "a\n")].concat());
    run.fails("line 2: the input is not text");
}

#[test]
fn text_that_starts_like_an_archive_is_text() {
    let dir = Scratch::new();
    let long = [&b"BZh91AY&SY"[..], &[b'x'; 1000], b"\n"].concat();
    let texts: [&[u8]; _] = [
        b"BZh\n",
        b"BZh9\nb\n",
        b"BZh91AY&SY\n",
        b"BZh91AY&SY starts each bzip2 file\nb\n",
        b"\x1f\x8b\n",
        b"\xfd7zXZ\n",
        b"P*M\n",
        &long,
    ];
    for (n, text) in texts.iter().enumerate() {
        dir.pipe(&format!("dedupe s f{n} --raw"), text).ok().prints(text);
    }
    for (n, text) in ["(", "B", "BZh", "BZhx", "P*M"].iter().enumerate() {
        dir.pipe(&format!("dedupe s g{n}"), text).ok().prints(format!("{text}\n"));
    }
}

#[test]
fn a_truncated_or_damaged_archive_replaces_nothing() {
    let dir = Scratch::new();
    dir.run("add s f --key old").ok();
    for format in FORMATS {
        let whole = packed(format, keys(0..2000));
        let mut flipped = whole.clone();
        flipped[whole.len() / 2] ^= 0x10;
        for length in [4, 9, whole.len() / 2, whole.len() - 1] {
            dir.write("day", &whole[..length]);
            let cause = format!("day: its {format} data is truncated");
            dir.run("add s f --replace --yes day").fails(&cause).says("nothing was replaced");
        }
        dir.write("day", flipped);
        dir.run("add s f --replace --yes day").fails(&format!("day: its {format} data is"));
    }
    dir.pipe("check s f", "old\nkey-0\n").prints("old\n");
}

#[test]
fn the_line_that_a_truncation_cuts_is_no_key() {
    let (dir, text) = (Scratch::new(), keys(0..20_000));
    let whole = packed("gzip", &text);
    let printed = dir.pipe("dedupe s f --fp-rate 1e-12", &whole[..whole.len() / 2]).status(2);
    let printed = printed.stdout();
    assert!(!printed.is_empty() && text.starts_with(&printed));
    let rest = dir.pipe("dedupe s f", whole).ok().stdout();
    assert!(printed + &rest == text);
}

#[test]
fn a_decoder_may_have_2_gib_and_no_more() {
    let dir = Scratch::new();
    // A frame with a window of 2^bits bytes, and one raw block.
    let zstd = |bits: u8| [b"\x28\xb5\x2f\xfd\0", &[(bits - 10) << 3][..], b"\x11\0\0a\n"].concat();
    dir.pipe("dedupe s f", zstd(31)).ok().prints("a\n");
    dir.pipe("dedupe s f", zstd(32)).fails("limit of 2 GiB");

    // The first block's header asks for a dictionary of 4 GiB.
    let mut xz = packed("xz", "a\n");
    let end = 12 + 4 * usize::from(xz[12]);
    let filter = xz[12..end].windows(2).position(|pair| pair == [0x21, 1]).unwrap();
    xz[12 + filter + 2] = 40;
    let checksum = crc32fast::hash(&xz[12..end]);
    xz[end..end + 4].copy_from_slice(&checksum.to_le_bytes());
    dir.pipe("dedupe s f", xz).fails("limit of 2 GiB");
}

#[test]
fn a_slow_pipe_gets_the_answers_to_each_archive_as_it_ends() {
    let dir = Scratch::new();
    let mut child = dir.command("dedupe s f").spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    for format in FORMATS {
        for byte in packed(format, format!("{format}\n")) {
            stdin.write_all(&[byte]).unwrap();
        }
        assert_eq!(next_line(child.stdout.as_mut().unwrap()), format);
    }
    drop(stdin);
    assert!(child.wait().unwrap().success());
}
