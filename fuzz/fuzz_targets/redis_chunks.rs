#![no_main]

use everbloom::Importer;

libfuzzer_sys::fuzz_target!(
    init: everbloom_fuzz::seed_corpus(Importer::RedisChunks.samples()),
    |data: &[u8]| {
        Importer::RedisChunks.feed(data);
    }
);
