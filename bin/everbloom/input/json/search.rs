//! Finding the values at dotted paths in one pass, while building nothing else.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// The value at the end of a path.
#[derive(Clone)]
pub struct Found {
    pub place: Range<usize>,
    depth: usize,
}

/// Checks all of `json`, and notes where each path leads. Its nesting must be within the limit.
pub fn search(
    json: &[u8],
    paths: &[String],
    found: &mut [Option<Found>],
) -> serde_json::Result<()> {
    found.fill(None);
    let mut parser = serde_json::Deserializer::from_slice(json);
    parser.disable_recursion_limit();
    // Not `b""`, whose address is in no page: with AVX-512, `memcmp` takes 100 ns over that.
    parser.deserialize_any(Search { json, paths, found, way: &json[..0], depth: 0 })?;
    parser.end()
}

/// The search within one value.
struct Search<'s> {
    json: &'s [u8],
    paths: &'s [String],
    found: &'s mut [Option<Found>],
    /// The names that lead to the value, each with a dot after it. A name may hold dots itself.
    way: &'s [u8],
    depth: usize,
}

/// A member of that value, or an element, whose name is its index.
struct Member<'m, 's>(&'m mut Search<'s>, &'m [u8]);

impl<'a> DeserializeSeed<'a> for Member<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, parser: D) -> Result<(), D::Error> {
        let (&mut Search { json, paths, way, depth, ref mut found }, name) = (self.0, self.1);
        let rest_of = |path: &'_ [u8]| {
            let rest = path.get(way.len()..)?.strip_prefix(name)?;
            (matches!(rest, [] | [b'.', ..]) && path.starts_with(way)).then_some(rest.len())
        };
        let rests =
            paths.iter().map(String::as_bytes).filter_map(|path| Some((rest_of(path)?, path)));
        match rests.min() {
            None => IgnoredAny::deserialize(parser).map(drop),
            Some((0, path)) => {
                let value = <&RawValue>::deserialize(parser)?.get();
                let start = value.as_ptr().addr() - json.as_ptr().addr();
                for (wanted, found) in paths.iter().zip(found.iter_mut()) {
                    // The shortest way wins, wherever it stands. Of two alike, the last does.
                    if wanted.as_bytes() == path && found.as_ref().is_none_or(|f| depth <= f.depth)
                    {
                        *found = Some(Found { place: start..start + value.len(), depth });
                    }
                }
                Ok(())
            }
            Some((rest, path)) => {
                let way = &path[..=path.len() - rest];
                parser.deserialize_any(Search { json, paths, found, way, depth: depth + 1 })
            }
        }
    }
}

/// Values that no path leads into.
macro_rules! pass_over {
    ($($visit:ident($($value:ty)?)),*) => {$(
        fn $visit<E>(self $(, _: $value)?) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'a> Visitor<'a> for Search<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut members: M) -> Result<(), M::Error> {
        while let Some(Text(name)) = members.next_key()? {
            members.next_value_seed(Member(&mut self, &name))?;
        }
        Ok(())
    }

    fn visit_seq<S: SeqAccess<'a>>(mut self, mut elements: S) -> Result<(), S::Error> {
        let mut index = 0_usize;
        while elements.next_element_seed(Member(&mut self, index.to_string().as_bytes()))?.is_some()
        {
            index += 1;
        }
        Ok(())
    }

    pass_over!(visit_unit(), visit_bool(bool), visit_str(&str));
    pass_over!(visit_u64(u64), visit_i64(i64), visit_f64(f64));
}

pub fn unescaped(string: &[u8]) -> serde_json::Result<Cow<'_, [u8]>> {
    serde_json::from_slice(string).map(|Text(bytes)| bytes)
}

/// A string, unescaped. As bytes, since half of a surrogate pair is legal JSON and no `str`.
#[derive(Deserialize)]
#[serde(transparent)]
struct Text<'a>(#[serde(borrow)] Cow<'a, [u8]>);
