#![no_main]

use everbloom::{Durability, Filter, FilterConfig, Store};

thread_local! {
    static FILTERS: [Filter; 2] = {
        let seldom = Durability::Interval(std::time::Duration::from_secs(1));
        let store = Store::options().durability(seldom).open("artifacts/documents.db").unwrap();
        let config = FilterConfig::default;
        [("similar", config().similar(0.8)), ("ngrams", config().ngrams(3))]
            .map(|(name, config)| store.filter(name, config).unwrap())
    };
}

libfuzzer_sys::fuzz_target!(|text: &[u8]| FILTERS.with(|filters| {
    for filter in filters {
        filter.insert(text).unwrap();
        assert!(filter.contains(text).unwrap());
        if filter.stats().count > 100_000 {
            filter.clear().unwrap();
        }
    }
}));
