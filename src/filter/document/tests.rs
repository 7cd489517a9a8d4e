//! The golden values here were worked out by a separate program, from `docs/format.md`.

use super::DocumentKeys;
use super::minhash::MinHash;
use super::words::Words;
use crate::filter::digest::xxh3;
use crate::filter::document_method::{Bands, Documents};
use crate::filter::kernel::Kernel;
use crate::filter::{Digest, Hash, Hasher, KeyForm};

const HASHER: Hasher = Hasher {
    hash: Hash::Xxh3,
    seed: 7,
    form: KeyForm { trim: false, lowercase: false, hex: false },
    documents: None,
};

fn ngrams(text: impl AsRef<[u8]>, n: usize) -> Vec<Vec<u8>> {
    let mut all = Vec::new();
    Words::default().for_each_ngram(text.as_ref(), n, |ngram| all.push(ngram.to_vec()));
    all
}

fn words(text: &str) -> String {
    String::from_utf8(ngrams(text, 1).join(&b'|')).unwrap()
}

fn keys(documents: Documents, texts: &[impl AsRef<[u8]>]) -> DocumentKeys {
    DocumentKeys::new(documents, HASHER, texts.iter(), usize::MAX)
}

/// What a filter with no false positives would say of each text, in one batch.
fn new_ones(documents: Documents, texts: &[impl AsRef<[u8]>]) -> Vec<bool> {
    let (keys, mut set) = (keys(documents, texts), std::collections::HashSet::new());
    keys.extents.new_ones(&keys.digests.iter().map(|&key| set.insert(key)).collect::<Vec<_>>())
}

fn numbered(prefix: &str, words: std::ops::Range<usize>) -> String {
    words.map(|number| format!("{prefix}{number} ")).collect()
}

fn checksum(digests: impl IntoIterator<Item = Digest>) -> u128 {
    digests.into_iter().fold(0, |sum, key| sum ^ (u128::from(key.high) << 64 | u128::from(key.low)))
}

#[test]
fn case_spacing_and_punctuation_do_not_matter() {
    for (text, expected) in [
        ("  Hello,\r\n\tWORLD -- it's_2026!", "hello|world|it|s|2026"),
        ("\u{feff}“Hello”\u{a0}wor\u{ad}ld… it’s—２０２６ 🎉", "hello|world|it|s|2026"),
        ("STRASSE Straße ﬁn", "strasse|strasse|fin"),
        ("Café CAFE\u{301} cafe", "cafe\u{301}|cafe\u{301}|cafe"),
        ("ΟΔΟΣ οδος МИР", "οδοσ|οδοσ|мир"),
        ("İSTANBUL istanbul IŞIK ışık", "istanbul|istanbul|is\u{327}ik|is\u{327}ik"),
        ("हिन्दी भाषा।", "हिन्दी|भाषा"),
        ("한 \u{1112}\u{1161}\u{11ab}", "\u{1112}\u{1161}\u{11ab}|\u{1112}\u{1161}\u{11ab}"),
    ] {
        assert_eq!(words(text), expected);
    }
}

#[test]
fn scripts_without_spaces_are_cut_into_characters() {
    assert_eq!(words("我爱Rust语言，2026年。"), "我|爱|rust|语|言|2026|年");
    assert_eq!(words("猫が ｶﾞラス"), "猫|か\u{3099}|カ\u{3099}|ラ|ス");
    assert_eq!(words("ภาษาไทยเป็น ๒๕"), "ภา|ษา|ไท|ย|เป็|น|๒๕");
}

#[test]
fn bytes_that_are_not_utf_8_are_letters() {
    assert_eq!(ngrams(b"Caf\xe9s, \xe8\xff", 1), [&b"caf\xe9s"[..], b"\xe8\xff"]);
}

#[test]
fn a_word_is_the_same_wherever_it_falls_in_a_block() {
    let text = "One two-three Naïve, 漢字four   five é 6 ".repeat(3) + &"A b ".repeat(200);
    let expected = "one|two|three|nai\u{308}ve|漢|字|four|five|e\u{301}|6|".repeat(3);
    let expected = expected + &["a|b"; 200].join("|");
    for shift in 0..300 {
        assert_eq!(words(&(" ".repeat(shift) + &text)), expected);
        let long = "x".repeat(shift + 1);
        assert_eq!(words(&format!("{long} {text}")), format!("{long}|{expected}"));
    }
}

#[test]
fn every_character_is_read_as_it_always_was() {
    let text: String = ('\0'..=char::MAX).flat_map(|c| ['a', c, 'ก', c, ' ']).collect();
    let spelled = ngrams(text, usize::MAX);
    assert_eq!(checksum([xxh3(&spelled[0], 0)]), 0x90cfef556794eacc2014c88691b4f43a);
}

#[test]
fn keys_are_what_they_always_were_on_every_kernel() {
    for (text, of_bands, of_ngrams) in [
        (
            "It was the best of times, it was the worst of times.",
            0xa79bcad984e065655281adce3222428e,
            0xa577b8893025c9951750a0bc2423a55c,
        ),
        (
            "Größe ﬁnden: 吾輩は猫である。ภาษาไทยเป็นภาษา 한국어",
            0x2528f52c083dfca6551792e82297056f,
            0x3ca8cac787aeacfaa77091dbbda5d4d9,
        ),
        ("Yes!", 0x83b08bc1c3d8a60923b6de7f10e8ecc2, 0x0d3ef812c05346a979da1149cb4f3d63),
        ("?! \n", 0x6244690838f3e6b8d5a035029d486372, 0x2e22ead8c74b3def57f366a53a3f161e),
        (
            &numbered("w", 0..1500),
            0x46ac30cce628278923e811d81038142f,
            0xbdc99c45dfa355a2f508cdf3c14498f5,
        ),
    ] {
        let trigrams = Documents::Ngrams { words: 3, overlap: 0.8 };
        assert_eq!(checksum(keys(trigrams, &[text]).digests), of_ngrams);
        assert_eq!(checksum(keys(Documents::similar(0.8), &[text]).digests), of_bands);
        for (name, kernel) in Kernel::available() {
            let (mut minhash, mut bands) =
                (MinHash::new(Bands::for_threshold(0.8), kernel), vec![]);
            ngrams(text, 5).iter().for_each(|ngram| minhash.add(ngram));
            minhash.finish(|key| bands.push(HASHER.digest(key)));
            assert_eq!(checksum(bands), of_bands, "{name}");
        }
    }
}

#[test]
fn every_threshold_has_bands_that_find_two_pairs_in_three() {
    for threshold in (20..=100).map(|percent| f64::from(percent) / 100.0) {
        let bands = Bands::for_threshold(threshold);
        let found = |s: f64| 1.0 - (1.0 - s.powi(bands.rows.into())).powi(bands.count.into());
        assert!(bands.is_valid() && found(threshold) >= 2.0 / 3.0, "{threshold}: {bands:?}");
        assert!(found(threshold / 2.0) < 0.07, "{threshold}: {bands:?}");
    }
    let chosen = [0.5, 0.8, 0.9].map(Bands::for_threshold).map(|bands| (bands.count, bands.rows));
    assert_eq!(chosen, [(35, 5), (16, 12), (9, 20)]);
}

#[test]
fn pairs_match_as_often_as_the_curve_says() {
    const PAIRS: usize = 400;
    // Two runs of 90 5-grams, `shift` apart, share 90 - shift of 90 + shift.
    for shift in [5, 10, 16, 30] {
        let pair = |p| [0, shift].map(|start| numbered(&format!("p{p}w"), start..start + 94));
        let texts: Vec<_> = (0..PAIRS).flat_map(pair).collect();
        let matched = new_ones(Documents::similar(0.8), &texts).iter().filter(|&&new| !new).count();
        let similarity = (90 - shift) as f64 / (90 + shift) as f64;
        let chance = 1.0 - (1.0 - similarity.powi(12)).powi(16);
        let (expected, variance) = (PAIRS as f64 * chance, PAIRS as f64 * chance * (1.0 - chance));
        assert!((matched as f64 - expected).abs() < 3.5 * variance.sqrt(), "{shift}: {matched}");
    }
}

#[test]
fn short_and_wordless_documents_match_only_their_like() {
    let distinct = ["yes", "no", "yes no", "no yes", "yesno", "", "!!!", "???", "🎉", "猫"];
    let repeats = ["Yes!", " no,\nYES", " \n", "! ! !", "🎉\n", "「猫」"];
    let texts = [&distinct[..], &repeats].concat();
    for documents in [Documents::similar(0.8), Documents::Ngrams { words: 13, overlap: 0.0 }] {
        let new = new_ones(documents, &texts);
        assert_eq!(new, [&[true; 10][..], &[false; 6]].concat(), "{documents:?}");
    }
}

#[test]
fn overlap_is_a_share_of_the_distinct_ngrams() {
    let is_new = |overlap, known, text: &str| {
        let texts = [&numbered("w", 0..known), text];
        new_ones(Documents::Ngrams { words: 1, overlap }, &texts)[1]
    };
    let hundred = numbered("w", 0..100);
    assert!(is_new(0.29, 29, &hundred) && !is_new(0.29, 30, &hundred));
    assert!(is_new(0.0, 0, &hundred) && !is_new(0.0, 1, &hundred));
    assert!(is_new(1.0, 99, &hundred) && !is_new(1.0, 100, &hundred));
    assert!(is_new(0.0, 0, &hundred.repeat(9)), "it does not match itself");
    assert!(is_new(0.5, 1, &("w0 ".repeat(50) + "x y")), "a repeat counts once");
}

#[test]
fn keys_are_the_same_on_any_number_of_threads() {
    let texts: Vec<_> = (0..300).map(|n| numbered("word", n..n + n * 7 % 200)).collect();
    let texts: Vec<_> = texts.iter().map(String::as_bytes).collect();
    for documents in [Documents::similar(0.9), Documents::Ngrams { words: 13, overlap: 0.8 }] {
        let singly = texts.iter().map(|text| keys(documents, &[text]));
        let singly = singly.reduce(DocumentKeys::followed_by).unwrap();
        for threads in [1, 3] {
            assert!(DocumentKeys::on_threads(threads, documents, HASHER, &texts) == singly);
        }
    }
}
