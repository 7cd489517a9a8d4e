//! Keys that lie side by side in memory, in the forms that Arrow and numpy hold them.

use std::borrow::Cow;

use super::key::{Key, whole};

pub struct Column<'a> {
    pub len: usize,
    pub values: Values<'a>,
    /// For a dictionary, each row's place in `values`.
    pub codes: Option<Integers<'a>>,
}

pub enum Values<'a> {
    Integers(Integers<'a>),
    /// The bits of floats, of 4 or 8 bytes, that stand for integers.
    Floats(Integers<'a>),
    /// Each key runs from its offset to the next.
    Ranges {
        offsets: Integers<'a>,
        data: &'a [u8],
    },
    /// Each view holds a length, and then a short key itself or a long one's place in `buffers`.
    Views {
        views: &'a [[u8; 16]],
        buffers: Vec<&'a [u8]>,
    },
    Fixed {
        width: usize,
        data: Cow<'a, [u8]>,
    },
    /// Like `Fixed`, but zeros at a key's end are no part of it.
    Padded {
        width: usize,
        data: &'a [u8],
    },
}

#[derive(Clone, Copy)]
pub enum IntegerType {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    /// Signed or not, the bytes are the key.
    Wide,
}

impl IntegerType {
    pub fn width(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 => 4,
            Self::Wide => 8,
        }
    }
}

/// Little-endian, and not necessarily aligned.
pub struct Integers<'a>(pub IntegerType, pub Cow<'a, [u8]>);

impl Integers<'_> {
    #[inline(always)]
    pub fn get(&self, row: usize) -> i64 {
        let Self(kind, bytes) = self;
        match kind {
            IntegerType::I8 => i8::from_le_bytes(bytes.as_chunks().0[row]).into(),
            IntegerType::U8 => bytes[row].into(),
            IntegerType::I16 => i16::from_le_bytes(bytes.as_chunks().0[row]).into(),
            IntegerType::U16 => u16::from_le_bytes(bytes.as_chunks().0[row]).into(),
            IntegerType::I32 => i32::from_le_bytes(bytes.as_chunks().0[row]).into(),
            IntegerType::U32 => u32::from_le_bytes(bytes.as_chunks().0[row]).into(),
            IntegerType::Wide => i64::from_le_bytes(bytes.as_chunks().0[row]),
        }
    }
}

impl Column<'_> {
    /// The first row that has no key, and what is wrong with it.
    pub fn first_fault(&self) -> Option<(usize, &'static str)> {
        let is_sound = match (&self.codes, &self.values) {
            (Some(_), _) | (_, Values::Floats(_) | Values::Views { .. }) => false,
            (_, Values::Ranges { offsets, data }) => {
                (0..=self.len).map(|row| offsets.get(row) as usize).chain([data.len()]).is_sorted()
            }
            (_, Values::Integers(_) | Values::Fixed { .. } | Values::Padded { .. }) => true,
        };
        let rows = if is_sound { 0..0 } else { 0..self.len };
        rows.into_iter().find_map(|row| Some((row, self.key(row).err()?)))
    }

    /// Any codes must be within the dictionary.
    #[inline(always)]
    fn key(&self, row: usize) -> Result<Key<'_>, &'static str> {
        let row = self.codes.as_ref().map_or(row, |codes| codes.get(row) as usize);
        let integer = |number: i64| Key::Integer(number.to_le_bytes());
        let bytes = match &self.values {
            Values::Integers(integers) => return Ok(integer(integers.get(row))),
            Values::Floats(bits @ Integers(IntegerType::Wide, _)) => {
                let float = f64::from_bits(bits.get(row) as u64);
                return whole(float, f64::MANTISSA_DIGITS).map(integer);
            }
            Values::Floats(bits) => {
                let float = f32::from_bits(bits.get(row) as u32);
                return whole(float.into(), f32::MANTISSA_DIGITS).map(integer);
            }
            Values::Ranges { offsets, data } => {
                data.get(offsets.get(row) as usize..offsets.get(row + 1) as usize)
            }
            Values::Views { views, buffers } => {
                let view = &views[row];
                let field = |index: usize| u32::from_le_bytes(view.as_chunks().0[index]) as usize;
                match field(0) {
                    len @ ..=12 => view.get(4..4 + len),
                    len => buffers.get(field(2)).and_then(|data| data.get(field(3)..)?.get(..len)),
                }
            }
            Values::Fixed { width, data } => data.get(row * width..(row + 1) * width),
            Values::Padded { width, data } => {
                let padded = &data[row * width..][..*width];
                padded.get(..padded.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1))
            }
        };
        bytes.map(Key::Bytes).ok_or("lies outside its array's data; the array is damaged")
    }
}

/// The keys of several columns that have no fault, one column after another.
#[derive(Clone)]
pub struct Rows<'a> {
    columns: &'a [Column<'a>],
    row: usize,
    left: usize,
}

impl<'a> Rows<'a> {
    pub fn new(columns: &'a [Column<'a>]) -> Self {
        Self { columns, row: 0, left: columns.iter().map(|column| column.len).sum() }
    }

    /// The columns of one batch are all of one type.
    pub fn are_integers(&self) -> bool {
        self.clone().next().is_some_and(Key::is_integer)
    }

    /// Takes the first rows off, at most so many.
    pub fn split_off(&mut self, count: usize) -> Self {
        let first = Self { left: count.min(self.left), ..self.clone() };
        (self.row, self.left) = (self.row + first.left, self.left - first.left);
        first
    }
}

impl<'a> Iterator for Rows<'a> {
    type Item = Key<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Key<'a>> {
        self.left = self.left.checked_sub(1)?;
        while self.row >= self.columns[0].len {
            self.row -= self.columns[0].len;
            self.columns = &self.columns[1..];
        }
        self.row += 1;
        Some(self.columns[0].key(self.row - 1).expect("the column has no fault"))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Rows<'_> {}
