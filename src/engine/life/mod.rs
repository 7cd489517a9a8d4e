//! A store from its opening to its close, and what it does for itself in between.

mod background;
pub(super) mod catch_up;
pub(super) mod forget_damage;
pub(super) mod lock;
pub(super) mod open;
pub(super) mod tick;
pub(super) mod writer_status;
