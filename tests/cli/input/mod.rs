//! Keys and records, as people save them.

mod compressed;
mod csv;
mod fields;
mod jsonl;
mod lines;
mod recipes;
mod wrong_files;
