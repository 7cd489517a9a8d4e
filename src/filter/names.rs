//! The names by which users choose a layout, a hashing scheme or a source.

use std::fmt;
use std::str::FromStr;

use serde::de::{IntoDeserializer, value};
use serde::{Deserialize, Serialize};

use super::{Hashing, ImportSource, LayerKind, Layout};
use crate::{Error, Result};

/// Borrows the names that serde derives, so that flags and JSON cannot disagree.
macro_rules! named_by_serde {
    ($choice:ty) => {
        impl fmt::Display for $choice {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }

        impl FromStr for $choice {
            type Err = Error;

            fn from_str(name: &str) -> Result<Self> {
                Self::deserialize(name.into_deserializer())
                    .map_err(|unknown: value::Error| Error::Invalid(unknown.to_string()))
            }
        }
    };
}

named_by_serde!(Layout);
named_by_serde!(LayerKind);
named_by_serde!(Hashing);
named_by_serde!(ImportSource);
