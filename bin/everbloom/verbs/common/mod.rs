//! The steps that several verbs take.

pub mod damage;
pub mod rebuild;
pub mod tally;
