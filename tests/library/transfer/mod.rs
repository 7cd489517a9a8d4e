//! Filters and stores on their way out or in.

mod backup;
mod exporting;
mod following;
mod importing;
