//! A stream's bytes with any compression undone, on a thread of its own.

use std::io::{self, BufRead, Cursor, ErrorKind, Read};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::thread::{self, JoinHandle};

use super::archive::{self, Format, Start};
use super::buffer::Buffer;

/// A decoder may keep 2 GiB of history, which is what `zstd --long=31` needs.
const HISTORY_BITS_MAX: u32 = 31;
const BLOCK_BYTES: usize = 128 << 10;
/// How far the decoder may run ahead of its reader.
const BLOCKS_AHEAD: usize = 16;

pub fn unpacked(stream: impl Read + Send + 'static) -> io::Result<Box<dyn BufRead>> {
    let mut input = Buffer::new(stream);
    let Some(format) = next_format(&mut input)? else {
        return Ok(Box::new(input));
    };
    let (sender, blocks) = mpsc::sync_channel(BLOCKS_AHEAD);
    let (spent, spare) = mpsc::channel();
    let decoder =
        thread::Builder::new().spawn(move || decode_all(format, input, &sender, &spare))?;
    let inflated =
        InflatedBlocks { blocks, spent, current: Cursor::default(), decoder: Some(decoder) };
    Ok(Box::new(Buffer::new(inflated)))
}

fn next_format(input: &mut Buffer<impl Read>) -> io::Result<Option<Format>> {
    let mut at_end = false;
    loop {
        match archive::start(input.held(), at_end) {
            Start::Archive(format) => return Ok(Some(format)),
            Start::Text => return Ok(None),
            Start::Undecided => at_end = input.read_more()? == 0,
        }
    }
}

/// Decodes one archive after another, as `cat` leaves them, until nobody listens.
fn decode_all(
    mut format: Format,
    mut input: Buffer<impl Read>,
    blocks: &SyncSender<Vec<u8>>,
    spare: &Receiver<Vec<u8>>,
) -> io::Result<()> {
    loop {
        let mut decoder = decoder(format, &mut input)?;
        loop {
            let mut block = spare.try_recv().unwrap_or_default();
            block.resize(BLOCK_BYTES, 0);
            let length = decoder.read(&mut block).map_err(|error| explained(format, error))?;
            if length == 0 {
                break;
            }
            block.truncate(length);
            if blocks.send(block).is_err() {
                return Ok(());
            }
        }
        drop(decoder);
        // xz allows zeros between archives, and tapes pad the others.
        while input.fill_buf()?.first() == Some(&0) {
            input.consume(1);
        }
        if input.fill_buf()?.is_empty() {
            return Ok(());
        }
        // Not read as text: it may as well be an archive whose start is damaged.
        format = next_format(&mut input)?.ok_or_else(|| {
            io::Error::other(format!(
                "bytes that are not compressed follow its {format} data; it is damaged, or was \
                 joined to a plain file, which must be named apart"
            ))
        })?;
    }
}

/// Reads one archive, and not a byte past its end.
fn decoder<'a>(format: Format, input: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match format {
        Format::Gzip => Box::new(flate2::bufread::GzDecoder::new(input)),
        Format::Bzip2 => Box::new(bzip2::bufread::BzDecoder::new(input)),
        Format::Xz => {
            let stream = liblzma::stream::Stream::new_stream_decoder(1 << HISTORY_BITS_MAX, 0)?;
            Box::new(liblzma::bufread::XzDecoder::new_stream(input, stream))
        }
        Format::Zstd => {
            let mut decoder = zstd::Decoder::with_buffer(input)?.single_frame();
            decoder.window_log_max(HISTORY_BITS_MAX)?;
            Box::new(decoder)
        }
    })
}

fn explained(format: Format, error: io::Error) -> io::Error {
    if error.raw_os_error().is_some() {
        return error;
    }
    // The zstd crate gives its errors as text only.
    io::Error::other(if error.to_string().contains("memory") {
        format!("its {format} data needs more memory than the limit of 2 GiB, or is damaged")
    } else if error.kind() == ErrorKind::UnexpectedEof {
        format!("its {format} data is truncated")
    } else {
        format!("its {format} data is damaged ({error})")
    })
}

/// What the decoder's thread sends, and then its error if it had one.
struct InflatedBlocks {
    blocks: Receiver<Vec<u8>>,
    /// Blocks go back to be filled again.
    spent: Sender<Vec<u8>>,
    current: Cursor<Vec<u8>>,
    decoder: Option<JoinHandle<io::Result<()>>>,
}

impl Read for InflatedBlocks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.fill_buf()?.is_empty() {
            if let Ok(block) = self.blocks.recv() {
                let old = std::mem::replace(&mut self.current, Cursor::new(block));
                // It fails only once the decoder has ended.
                let _ = self.spent.send(old.into_inner());
            } else if let Some(decoder) = self.decoder.take() {
                decoder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            }
        }
        self.current.read(buffer)
    }
}
