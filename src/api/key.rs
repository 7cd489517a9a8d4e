//! Keys that are not bytes to begin with.

/// An integer, or several values together, as a key. Any call that takes a key takes one.
///
/// - An integer of up to 64 bits is its 8 little-endian bytes, so `7u8` and `7i64` are one key.
/// - Text and bytes are themselves.
/// - Of several parts, each follows its length as 4 little-endian bytes, so `("ab", "c")` and
///   `("a", "bc")` differ. The command line joins a key's fields in the same way. A single part is
///   just that part.
///
/// ```
/// use everbloom::{FilterConfig, Key, Store};
///
/// let store = Store::temporary()?;
/// let seen = store.filter("seen", FilterConfig::default())?;
/// seen.insert_many([41, 42].map(Key::from))?;
/// seen.insert(Key::from(("tenant-7", 42)))?;
///
/// assert!(seen.contains(42u64.to_le_bytes())?);
/// assert!(seen.contains(Key::from(("tenant-7", 42u8)))?);
/// # Ok::<(), everbloom::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Key(Bytes);

#[derive(Debug, Clone)]
enum Bytes {
    /// Apart, so that it needs no allocation.
    Integer([u8; 8]),
    Other(Vec<u8>),
}

impl AsRef<[u8]> for Key {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        match &self.0 {
            Bytes::Integer(bytes) => bytes,
            Bytes::Other(bytes) => bytes,
        }
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.as_ref() == other.as_ref()
    }
}

impl Eq for Key {}

impl std::hash::Hash for Key {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.as_ref().hash(state);
    }
}

impl<T: Into<Key>> FromIterator<T> for Key {
    /// One key of all the parts.
    fn from_iter<I: IntoIterator<Item = T>>(parts: I) -> Self {
        let mut parts = parts.into_iter().map(Into::<Key>::into).peekable();
        let mut bytes = Vec::new();
        while let Some(part) = parts.next() {
            if bytes.is_empty() && parts.peek().is_none() {
                return part;
            }
            bytes.extend((part.as_ref().len() as u32).to_le_bytes());
            bytes.extend(part.as_ref());
        }
        Self(Bytes::Other(bytes))
    }
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Key {
            #[inline]
            fn from(integer: $integer) -> Self {
                // The cast extends the sign of a negative one.
                Self(Bytes::Integer((integer as u64).to_le_bytes()))
            }
        }

        impl From<&$integer> for Key {
            #[inline]
            fn from(integer: &$integer) -> Self {
                Self::from(*integer)
            }
        }
    )*};
}
from_integers!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

macro_rules! from_bytes {
    ($($bytes:ty),*) => {$(
        impl From<$bytes> for Key {
            fn from(bytes: $bytes) -> Self {
                Self(Bytes::Other(AsRef::<[u8]>::as_ref(&bytes).into()))
            }
        }
    )*};
}
from_bytes!(&str, String, &String, &[u8], Vec<u8>, &Vec<u8>);

impl<const N: usize> From<[u8; N]> for Key {
    fn from(bytes: [u8; N]) -> Self {
        Self::from(bytes.as_slice())
    }
}

impl<const N: usize> From<&[u8; N]> for Key {
    fn from(bytes: &[u8; N]) -> Self {
        Self::from(bytes.as_slice())
    }
}

macro_rules! from_tuple {
    ($($part:ident $place:tt),*) => {
        impl<$($part: Into<Key>),*> From<($($part),*)> for Key {
            fn from(parts: ($($part),*)) -> Self {
                [$(parts.$place.into()),*].into_iter().collect()
            }
        }
    };
}
from_tuple!(A 0, B 1);
from_tuple!(A 0, B 1, C 2);
from_tuple!(A 0, B 1, C 2, D 3);
from_tuple!(A 0, B 1, C 2, D 3, E 4);
from_tuple!(A 0, B 1, C 2, D 3, E 4, F 5);
