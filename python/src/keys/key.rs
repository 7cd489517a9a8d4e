//! One key, wherever it was read.

use everbloom::internal::Numbers;

#[derive(Clone, Copy)]
pub enum Key<'a> {
    Bytes(&'a [u8]),
    /// Little-endian, and in two's complement if negative.
    Integer([u8; 8]),
}

impl Key<'_> {
    #[inline(always)]
    pub fn is_integer(self) -> bool {
        matches!(self, Self::Integer(_))
    }

    #[inline(always)]
    pub fn is_number_in_text(self) -> bool {
        matches!(self, Self::Bytes(bytes) if Numbers::is_text(bytes))
    }
}

impl AsRef<[u8]> for Key<'_> {
    #[inline(always)]
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Integer(bytes) => bytes,
        }
    }
}

pub const IS_NULL: &str = "is null; drop the nulls first";

/// The integer that a float of so many binary digits was made from, or what is wrong with it.
#[inline]
pub fn whole(float: f64, digits: u32) -> Result<i64, &'static str> {
    if float.is_nan() {
        Err(IS_NULL)
    } else if float.abs() >= (1u64 << digits) as f64 {
        Err("is a float so large that it may have lost digits; read the column as integers, as \
             with dtype='Int64'")
    } else if float as i64 as f64 != float {
        Err("is a float with a fraction; keys must be strings, bytes or whole numbers")
    } else {
        Ok(float as i64)
    }
}
