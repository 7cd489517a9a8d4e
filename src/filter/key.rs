//! Keys that are not bytes to begin with.

use std::any::TypeId;
use std::borrow::Cow;
use std::convert::Infallible;
use std::ptr;

use super::KeyForm;

/// An integer, or several values together, as a key. Any call that takes a key takes one.
///
/// - An integer of up to 64 bits is its 8 little-endian bytes, so `7u8` and `7i64` are one key.
/// - Text and bytes are themselves.
/// - Of several parts, each follows its length as 4 little-endian bytes, so `("ab", "c")` and
///   `("a", "bc")` differ. The command line joins a key's fields in the same way. A single part is
///   just that part.
/// - A filter's [`KeyForm`] applies to each part that is text, and never to an integer.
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
    Other(Vec<u8>, Makeup),
}

/// What a key's bytes were made of, which a [`KeyForm`] must know.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum Makeup {
    #[default]
    Bytes,
    Integer,
    /// It has a bit for each of the first 64 parts that is an integer.
    Parts(u64),
}

impl Makeup {
    /// Calls take any `AsRef<[u8]>`, and a [`Key`] is only one of those, so it is known by its type.
    /// For any other type this compiles to a constant.
    #[inline(always)]
    pub fn of<K>(key: &K) -> Self {
        let (id, key) = (typeid::of::<K>(), ptr::from_ref(key));
        // SAFETY: each cast is to the type that `K` is, apart from lifetimes, and the result does
        // not outlive the borrow of `key`.
        let key: &Key = unsafe {
            if id == TypeId::of::<Key>() {
                &*key.cast::<Key>()
            } else if id == TypeId::of::<&Key>() || id == TypeId::of::<&mut Key>() {
                *key.cast::<&Key>()
            } else if id == TypeId::of::<&&Key>() {
                *key.cast::<&&Key>()
            } else if id == TypeId::of::<&&&Key>() {
                *key.cast::<&&&Key>()
            } else {
                return Self::Bytes;
            }
        };
        match key.0 {
            Bytes::Integer(_) => Self::Integer,
            Bytes::Other(_, makeup) => makeup,
        }
    }

    /// A key as the text of a document: an integer in decimal, and several parts a line each.
    pub fn text(self, key: &[u8]) -> Cow<'_, [u8]> {
        match (self, <[u8; 8]>::try_from(key)) {
            (Self::Integer, Ok(bytes)) => u64::from_le_bytes(bytes).to_string().into_bytes().into(),
            (Self::Parts(integers), _) => {
                let mut out = Vec::with_capacity(key.len());
                for (part, is_integer) in parts(key, integers) {
                    let makeup = if is_integer { Self::Integer } else { Self::Bytes };
                    out.extend_from_slice(&makeup.text(part));
                    out.push(b'\n');
                }
                out.into()
            }
            _ => key.into(),
        }
    }

    /// The bytes that a filter of this form hashes for a key.
    #[inline(never)]
    pub fn formed(self, key: &[u8], form: KeyForm) -> Vec<u8> {
        let append = |part: &[u8], is_integer: bool, out: &mut Vec<u8>| {
            if is_integer || form.apply(part, out).is_err() {
                out.extend_from_slice(part);
            }
            Ok::<(), Infallible>(())
        };
        let mut out = Vec::with_capacity(key.len());
        let Self::Parts(integers) = self else {
            let Ok(()) = append(key, self == Self::Integer, &mut out);
            return out;
        };
        for (part, is_integer) in parts(key, integers) {
            let Ok(()) = append_part(&mut out, |out| append(part, is_integer, out));
        }
        out
    }
}

/// The parts of a key that has several, each with whether it is an integer.
fn parts(mut key: &[u8], mut integers: u64) -> impl Iterator<Item = (&[u8], bool)> {
    std::iter::from_fn(move || {
        let (length, rest) = key.split_first_chunk()?;
        let (part, later) = rest.split_at(u32::from_le_bytes(*length) as usize);
        let is_integer = integers & 1 == 1;
        (key, integers) = (later, integers >> 1);
        Some((part, is_integer))
    })
}

/// Appends the one of a key's several parts that `write` appends, after its length, so that no two
/// keys run together. Filters hold keys in this form, so it can never change.
#[inline]
pub fn append_part<E>(
    key: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
) -> Result<(), E> {
    key.extend_from_slice(&[0; 4]);
    let start = key.len();
    write(key)?;
    let length = (key.len() - start) as u32;
    key[start - 4..start].copy_from_slice(&length.to_le_bytes());
    Ok(())
}

impl AsRef<[u8]> for Key {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        match &self.0 {
            Bytes::Integer(bytes) => bytes,
            Bytes::Other(bytes, _) => bytes,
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
        let mut parts = parts.into_iter().map(Into::<Key>::into).zip(0..).peekable();
        let (mut bytes, mut integers) = (Vec::new(), 0);
        while let Some((part, place)) = parts.next() {
            if place == 0 && parts.peek().is_none() {
                return part;
            }
            integers |= u64::from(matches!(part.0, Bytes::Integer(_))).unbounded_shl(place);
            let Ok(()) = append_part::<Infallible>(&mut bytes, |bytes| {
                bytes.extend_from_slice(part.as_ref());
                Ok(())
            });
        }
        Self(Bytes::Other(bytes, Makeup::Parts(integers)))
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
                Self(Bytes::Other(AsRef::<[u8]>::as_ref(&bytes).into(), Makeup::Bytes))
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
