//! What a writing verb does before it exits, since nothing runs in the background afterwards.

use everbloom::internal::{Edit, Editor, FilterSummary};
use everbloom::{Result, Store};

use crate::console::{output, progress, signals};

/// Rebuilds the filters that are due. The verb's own work is safe either way, and closing the store
/// tells if it is not.
pub fn settle(store: &Store) {
    let spinner = progress::spinner("Rebuilding the filter for its new size");
    let outcome = store.flush().map(|()| {
        // The keys are durable now, so a signal need not wait for a rebuild.
        signals::spare_writes(false);
        store.settle()
    });
    drop(spinner);
    if let Ok(Err(error)) = outcome {
        let warning = format_args!("the keys are safe, but a rebuild that was due failed: {error}");
        output::alert("warning", warning);
    }
}

/// Closes the store, and gives the filter as it was left. A service does its rebuilds by itself.
pub fn finish_edit(mut editor: Editor, filter: &str) -> Result<FilterSummary> {
    if let Some(store) = editor.store() {
        settle(store);
    }
    let filter = editor.apply(filter, Edit::Look)?;
    editor.close().map(|()| filter)
}
