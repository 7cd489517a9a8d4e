//! Bringing a window back to the system's clock, after a time in the future has stopped its own.

use crate::engine::Engine;
use crate::error::Result;
use crate::filter::Window;

/// No key expires early, as long as the system's clock is right now.
pub(super) fn redate(engine: &Engine, name: &str) -> Result<()> {
    engine.rewrite_filter(&*engine.directory().get(name)?, |_, entry, _| {
        let Some((window, logged)) = entry.definition.settings.window.zip(entry.time_micros) else {
            return Ok(());
        };
        let now = engine.context().now();
        let ahead = logged.saturating_sub(now);
        // A generation that a right clock began ends by then, and stays as it is.
        let plausible = now.saturating_add(window.micros / Window::PARTS);
        let (mut last_old, mut last_new) = (0, 0);
        for layer in &mut entry.layers {
            layer.move_ends(|end| {
                if end != last_old {
                    let moved = if end > plausible { end.saturating_sub(ahead) } else { end };
                    // Layers with one end are one generation, so those that were apart stay apart.
                    (last_old, last_new) = (end, moved.max(last_new + 1));
                }
                last_new
            });
        }
        let last_expiry = last_new.saturating_add(window.micros);
        for (until, digests) in std::mem::take(&mut entry.removals) {
            entry.removals.entry(until.min(last_expiry)).or_default().extend(digests);
        }
        entry.time_micros = Some(logged - ahead);
        Ok(())
    })
}
