//! Whole stores on the simulated disk: under faults, with damaged files, and fed arbitrary bytes.

pub(crate) mod decoders;
pub(crate) mod imports;
#[cfg(test)]
mod model;
pub(crate) mod rig;
#[cfg(test)]
mod tests;
