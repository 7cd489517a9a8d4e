//! What one filter does with keys.

mod classic;
mod documents;
mod growing;
mod jobs;
mod key_form;
mod keys;
mod lifetimes;
mod mistakes;
mod rates;
mod table_limits;
mod table_windows;
mod tables;
mod windows;
mod writing;
