//! The encoding of a module's value in Redis's `DUMP`: tagged numbers, doubles and strings.

use std::io::Read;

use crc::{CRC_64_REDIS, Crc, Digest, Table};

use super::Input;
use super::lzf::{STEP_BYTES_MAX, Unpacker};
use crate::error::{Error, Result};

static CRC: Crc<u64, Table<16>> = Crc::<u64, Table<16>>::new(&CRC_64_REDIS);

const END: u64 = 0;
const NUMBER: u64 = 2;
const DOUBLE: u64 = 4;
const STRING: u64 = 5;

const PACKED_BUFFER_BYTES: u64 = 64 << 10;

pub(super) struct Dump<'a, 'b> {
    input: &'a mut Input<'b>,
    crc: Digest<'static, u64, Table<16>>,
}

/// A string whose bytes come next.
pub(super) struct Text {
    pub len: u64,
    form: Form,
}

enum Form {
    Plain,
    /// It looked like an integer, and was stored as one.
    Digits(std::io::Cursor<String>),
    Packed(Packed),
}

#[derive(Default)]
struct Packed {
    /// Of the packed bytes, those not yet read into the buffer.
    unread: u64,
    buffer: Vec<u8>,
    used: usize,
    unpacker: Unpacker,
}

impl<'a, 'b> Dump<'a, 'b> {
    pub fn new(input: &'a mut Input<'b>) -> Self {
        Self { input, crc: CRC.digest() }
    }

    pub fn input(&self) -> &Input<'b> {
        self.input
    }

    fn malformed(&self, what: &str) -> Error {
        self.input.refuse(format!("it is damaged: {what}"))
    }

    fn read(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.input.read(bytes)?;
        self.crc.update(bytes);
        Ok(())
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.read(&mut bytes)?;
        Ok(bytes)
    }

    /// A number with no tag.
    pub fn bare_number(&mut self) -> Result<u64> {
        let [first] = self.array()?;
        self.number_after(first)
    }

    fn number_after(&mut self, first: u8) -> Result<u64> {
        Ok(match first {
            0..0x40 => first.into(),
            0x40..0x80 => u16::from_be_bytes([first & 0x3f, self.array::<1>()?[0]]).into(),
            0x80 => u32::from_be_bytes(self.array()?).into(),
            0x81 => u64::from_be_bytes(self.array()?),
            _ => return Err(self.malformed("a number has an unknown encoding")),
        })
    }

    fn tag(&mut self, wanted: u64) -> Result<()> {
        if self.bare_number()? == wanted {
            Ok(())
        } else {
            Err(self.malformed("a field is not of the kind that belongs there"))
        }
    }

    pub fn number(&mut self) -> Result<u64> {
        self.tag(NUMBER)?;
        self.bare_number()
    }

    pub fn double(&mut self) -> Result<f64> {
        self.tag(DOUBLE)?;
        self.array().map(f64::from_le_bytes)
    }

    /// Starts a string. All its bytes must be read, and then [`Dump::end_text`] called.
    pub fn text(&mut self) -> Result<Text> {
        self.tag(STRING)?;
        let digits = |number: i32| {
            let digits = number.to_string();
            Text { len: digits.len() as u64, form: Form::Digits(std::io::Cursor::new(digits)) }
        };
        Ok(match self.array()? {
            [0xc0] => digits(i8::from_le_bytes(self.array()?).into()),
            [0xc1] => digits(i16::from_le_bytes(self.array()?).into()),
            [0xc2] => digits(i32::from_le_bytes(self.array()?)),
            [0xc3] => {
                let (unread, len) = (self.bare_number()?, self.bare_number()?);
                self.input.check_left(unread)?;
                Text { len, form: Form::Packed(Packed { unread, ..Packed::default() }) }
            }
            [first] => {
                let len = self.number_after(first)?;
                self.input.check_left(len)?;
                Text { len, form: Form::Plain }
            }
        })
    }

    pub fn read_text(&mut self, text: &mut Text, bytes: &mut [u8]) -> Result<()> {
        match &mut text.form {
            Form::Plain => self.read(bytes),
            Form::Digits(digits) => {
                digits.read_exact(bytes).map_err(|_| self.malformed("a string is too short"))
            }
            Form::Packed(packed) => {
                while packed.unpacker.ready() < bytes.len() {
                    self.refill(packed)?;
                    let step = packed.unpacker.step(&packed.buffer[packed.used..]);
                    packed.used += step.ok_or_else(|| self.malformed("its LZF data is invalid"))?;
                }
                packed.unpacker.take(bytes);
                Ok(())
            }
        }
    }

    /// Makes the buffer hold a whole step, if the string has one left.
    fn refill(&mut self, packed: &mut Packed) -> Result<()> {
        if packed.buffer.len() - packed.used < STEP_BYTES_MAX && packed.unread > 0 {
            packed.buffer.drain(..std::mem::take(&mut packed.used));
            let (held, more) = (packed.buffer.len(), packed.unread.min(PACKED_BUFFER_BYTES));
            packed.buffer.resize(held + more as usize, 0);
            self.read(&mut packed.buffer[held..])?;
            packed.unread -= more;
        }
        Ok(())
    }

    pub fn end_text(&self, text: Text) -> Result<()> {
        if let Form::Packed(Packed { unread, buffer, used, unpacker }) = text.form
            && (unread > 0 || used < buffer.len() || unpacker.ready() > 0)
        {
            return Err(self.malformed("its LZF data is longer than it says"));
        }
        Ok(())
    }

    /// Reads the end of the value, the version of Redis's format, and the checksum.
    pub fn finish(mut self) -> Result<()> {
        self.tag(END)?;
        self.array::<2>()?;
        if u64::from_le_bytes(self.input.array()?) != self.crc.clone().finalize() {
            return Err(self.malformed("it fails its checksum"));
        }
        // `redis-cli --raw` ends each reply with a line break.
        self.input.check_end(&[b"", b"\n", b"\r\n"])
    }
}
