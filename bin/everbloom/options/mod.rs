//! The arguments that several verbs take, and the stores and filters that they open.

mod allocator;
pub mod filter;
pub mod key_form;
pub mod parse;
pub mod store;
pub mod target;

/// For the library's builders, whose defaults stand unless an option was given.
pub trait Given: Sized {
    fn given<T>(self, option: Option<T>, set: fn(Self, T) -> Self) -> Self {
        option.into_iter().fold(self, set)
    }
}

impl<B> Given for B {}
