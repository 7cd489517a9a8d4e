//! Forgetting damage that is gone: its filter was dropped, replaced or rebuilt, or the bytes were
//! put back.

use crate::engine::Engine;
use crate::engine::state::stored_version::Version;
use crate::error::{Damage, Result};
use crate::filter::PAGE_WORDS;

pub(crate) fn forget_mended(engine: &Engine) {
    let findings = &engine.context().damage;
    let found = findings.list();
    if found.is_empty() {
        return;
    }
    let version = engine.versions.lock();
    if engine.journal.check_open().is_ok() && read_again(&version, &found).is_ok() {
        findings.forget(&found);
        tracing::info!("the damage is gone");
    }
}

/// Reads each of the damaged blocks again that a filter or a snapshot still uses.
fn read_again(version: &Version, found: &[Damage]) -> Result<()> {
    let mut page = [0; PAGE_WORDS];
    for (id, file) in version.files() {
        let name = file.entry().name();
        let in_file = found.iter().filter(|damage| damage.file.ends_with(&name));
        let offsets: Vec<u64> = in_file.map(|damage| damage.offset).collect();
        if offsets.is_empty() {
            continue;
        }
        for spec in version.manifest().page_maps().filter(|spec| spec.uses.contains_key(id)) {
            let page_map = version.page_map(&spec);
            for &leaf in spec.root.keys() {
                for (_, at) in page_map.leaf_entries(leaf, u32::MAX)? {
                    if at.file == *id && offsets.contains(&at.offset()) {
                        file.read(at, &mut page)?;
                    }
                }
            }
        }
    }
    Ok(())
}
