#![no_main]

use everbloom::Decoder;

libfuzzer_sys::fuzz_target!(
    init: everbloom_fuzz::seed_corpus(Decoder::Page.samples()),
    |data: &[u8]| {
        Decoder::Page.feed(data);
    }
);
