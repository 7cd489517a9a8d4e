#![no_main]

use everbloom::Importer;

libfuzzer_sys::fuzz_target!(
    init: everbloom_fuzz::seed_corpus(Importer::Export.samples()),
    |data: &[u8]| {
        Importer::Export.feed(data);
    }
);
