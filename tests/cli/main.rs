//! The `everbloom` binary, run as its users run it.

#![cfg(feature = "cli")]

mod documents;
mod faults;
mod hosting;
mod input;
mod manual;
mod support;
mod verbs;
