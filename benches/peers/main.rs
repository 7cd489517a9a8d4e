//! Everbloom, through its public API, beside other Rust filters on the same keys in one run.
//!
//! `cargo bench --bench peers -- [SECTION]...`

#[path = "../common/mod.rs"]
mod common;
mod exact;
mod growth;
mod lookups;
mod rivals;
mod writes;

fn main() {
    common::run(&[
        ("small", lookups::small),
        ("large", lookups::large),
        ("urls", lookups::urls),
        ("strict", lookups::strict),
        ("growing", growth::growing),
        ("sizes", growth::sizes),
        ("stalls", growth::stalls),
        ("window", growth::window),
        ("kept", growth::kept_inserts),
        ("curves", growth::curves),
        ("exact", exact::exact),
        ("inserts", writes::batched),
        ("single", writes::single),
        ("interval", writes::interval),
        ("writers", writes::writers),
        ("replay", writes::replay),
    ]);
}
