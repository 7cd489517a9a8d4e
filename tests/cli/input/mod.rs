//! Keys and records, as people save them.

mod compressed;
mod csv;
mod fields;
mod jsonl;
mod key_form;
mod lines;
mod wrong_files;
