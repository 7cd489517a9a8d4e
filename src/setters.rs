//! The methods of a builder that each set one field.

/// Makes `fn name(value: Type) { self.field = expression }` a public method that takes the builder,
/// sets that field, and gives the builder back.
macro_rules! setters {
    ($($(#[$doc:meta])* fn $name:ident($arg:ident: $type:ty) { self.$($field:ident).+ = $value:expr })*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, $arg: $type) -> Self {
            self.$($field).+ = $value;
            self
        }
    )*};
}
pub(crate) use setters;
