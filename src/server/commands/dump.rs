//! `DUMP` and `BF.SCANDUMP` give a filter's export. `RESTORE` and `BF.LOADCHUNK` take that, or what
//! RedisBloom's commands of those names give.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use super::{Context, Failure, Outcome, integer, keyword};
use crate::engine::EXPIRY_MICROS_MAX;
use crate::server::name;
use crate::server::reply::{Refusal, Reply};
use crate::server::request::Request;
use crate::server::transfers::{Awaited, Load, Receipt, Receipts};
use crate::storage::disk::Dir;
use crate::storage::pages::NAME_BYTES_MAX;
use crate::transfer::import::{ChunkHeader, Format, Input, Spool, Terms, stage};
use crate::{Error, ExportOptions, transfer::export};

const CHUNK_BYTES_MAX: u64 = 4 << 20;
/// What a reply needs beside its payload.
const FRAMING_BYTES: usize = 64;

/// The iterator that comes with a chunk of an export. It is larger than any of RedisBloom's, and
/// small enough to be exact in a client that has only doubles.
#[derive(Clone, Copy)]
struct Place {
    scan: u64,
    /// From 0.
    chunk: u64,
    is_last: bool,
}

impl Place {
    const MARK: u64 = 1 << 52;
    const SCANS: u64 = 1 << 28;
    const CHUNKS: u64 = 1 << 23;

    fn of(iterator: u64) -> Option<Self> {
        let rest = iterator.checked_sub(Self::MARK).filter(|&rest| rest < Self::MARK)?;
        let (scan, chunk) = (rest / 2 / Self::CHUNKS, rest / 2 % Self::CHUNKS);
        Some(Self { scan, chunk, is_last: rest % 2 == 1 })
    }

    fn iterator(self) -> u64 {
        Self::MARK + (self.scan * Self::CHUNKS + self.chunk) * 2 + u64::from(self.is_last)
    }
}

/// With the digests, so that the copy can do all that the filter can.
fn whole() -> ExportOptions {
    ExportOptions::new().digests(true)
}

fn payload_bytes_max(context: &Context) -> usize {
    context.state().options().reply_bytes_max.saturating_sub(FRAMING_BYTES)
}

/// Fails once it would be longer than `room`.
struct Bounded {
    bytes: Vec<u8>,
    room: usize,
}

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.bytes.len() + bytes.len() > self.room {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn dump(context: &mut Context, request: &Request) -> Outcome {
    let Some(filter) = context.filter_to_read(request.word(1))? else { return Ok(Reply::Null) };
    context.check_may_block()?;
    let _turn = context.state().transfers().dump_turn();
    let mut out = Bounded { bytes: Vec::new(), room: payload_bytes_max(context) };
    match filter.export_to(&mut out, &whole()) {
        Ok(_) => Ok(Reply::Bulk(out.bytes)),
        Err(Error::Io { action: "write", path, .. }) if path == Path::new(export::STREAM_NAME) => {
            let why = "the filter is too large for one reply (--max-replies); use BF.SCANDUMP";
            Err(Refusal::new(why).into())
        }
        Err(error) => Err(error.into()),
    }
}

pub fn restore(context: &mut Context, request: &Request) -> Outcome {
    let (mut replace, mut from_micros) = (false, context.store()?.context().now());
    let mut words = request.words_from(4);
    while let Some(option) = words.next() {
        match keyword(option).as_slice() {
            b"replace" => replace = true,
            b"absttl" => from_micros = 0,
            // They guide eviction, of which there is none.
            b"idletime" | b"freq" => _ = integer(words.next().ok_or_else(Refusal::syntax)?)?,
            _ => return Err(Refusal::syntax().into()),
        }
    }
    let millis = u64::try_from(integer(request.word(2))?)
        .map_err(|_| Refusal::new("Invalid TTL value, must be >= 0"))?;
    let expiry_micros =
        (millis > 0).then(|| millis.saturating_mul(1000).saturating_add(from_micros));
    if expiry_micros > Some(EXPIRY_MICROS_MAX) {
        return Err(Refusal::new("invalid expire time in 'restore' command").into());
    }

    let (name, payload) = (request.word(1), request.word(3));
    context.state().transfers().check_not_loading(name)?;
    let is_export = payload.starts_with(&export::MAGIC);
    let format = if is_export { Format::Export } else { Format::RedisDump };
    let input = Input::stream(payload, Path::new("the payload"))?;
    // As in Redis, `REPLACE` is all the consent that a client can give.
    let terms = Terms { replace, shrink: true, expiry_micros, ..terms(context) };
    match take_in(context, name, input, format, &terms) {
        Err(Failure::Store(Error::FilterExists(_))) => {
            Err(Refusal::coded("BUSYKEY", "Target key name already exists.").into())
        }
        outcome => outcome.map(|()| Reply::OK),
    }
}

fn terms(context: &Context) -> Terms {
    Terms { capacity_max: Some(context.state().options().capacity_max), ..Terms::default() }
}

fn take_in(
    context: &mut Context,
    name: &[u8],
    input: Input,
    format: Format,
    terms: &Terms,
) -> Outcome<()> {
    let staged = stage(context.store()?.engine(), &name::stored(name)?, input, format, terms)?;
    context.wait_for(staged.take_over()?.1);
    Ok(())
}

fn iterator(word: &[u8]) -> Result<u64, Refusal> {
    u64::try_from(integer(word)?).map_err(|_| Refusal::new("an iterator is never negative"))
}

/// On the store's disk, unless the store is not this server's to write in.
fn new_spool(context: &Context) -> Outcome<Spool> {
    let store = context.store()?;
    let dir = if store.engine().check_writable().is_ok() || context.loaded()?.remote.is_some() {
        store.context().dir.clone()
    } else {
        Dir::new(store.context().env.disk.clone(), &std::env::temp_dir())
    };
    Ok(Spool::new(store.context(), dir)?)
}

/// The first call makes the whole export, so all chunks are of one moment.
pub fn scan_dump(context: &mut Context, request: &Request) -> Outcome {
    let (name, given) = (request.word(1), iterator(request.word(2))?);
    let (transfers, place) = (context.state().transfers(), Place::of(given));
    context.check_may_block()?;
    // Only this shows that the last chunk arrived, and will not be asked for again.
    if let Some(Place { scan, is_last: true, .. }) = place {
        transfers.end_scan(scan);
        return Ok(Reply::Array(vec![Reply::Integer(0), Reply::bulk("")]));
    }
    let unknown =
        || Refusal::new("no dump has this iterator, or it has lapsed; start again from 0");
    let (scan, chunk, export) = if given == 0 {
        let filter = context.filter_to_read(name)?.ok_or_else(|| Refusal::new("not found"))?;
        transfers.check_room_to_scan()?;
        let mut spool = new_spool(context)?;
        filter.export_to(&mut spool, &whole())?;
        (context.store()?.context().new_id()? % Place::SCANS, 0, Arc::new(spool))
    } else {
        let Place { scan, chunk, .. } = place.ok_or_else(unknown)?;
        (scan, chunk + 1, transfers.scan(scan, name).ok_or_else(unknown)?)
    };

    let chunk_bytes = CHUNK_BYTES_MAX.min(payload_bytes_max(context) as u64);
    let (start, end) = (chunk * chunk_bytes, export.len().min((chunk + 1) * chunk_bytes));
    if start >= end || chunk == Place::CHUNKS {
        return Err(unknown().into());
    }
    let (data, is_last) = (export.read(start..end)?, end == export.len());
    if chunk == 0 && !is_last {
        transfers.begin_scan(scan, name, export)?;
    }
    let next = Place { scan, chunk, is_last }.iterator();
    Ok(Reply::Array(vec![Reply::count(next), Reply::Bulk(data)]))
}

/// A chunk that is refused ends the load. One that was taken before changes nothing.
pub fn load_chunk(context: &mut Context, request: &Request) -> Outcome {
    let (name, given, data) = (request.word(1), iterator(request.word(2))?, request.word(3));
    let transfers = context.state().transfers();
    if let Some(filter) = context.filter(name)? {
        // Some scripts send on the empty reply that ends a dump.
        if given == 0 && data.is_empty() {
            return Ok(Reply::OK);
        }
        if let Some(lineage) = transfers.finished_with(name, Receipt::new(given, data))
            && lineage == filter.identity()?.lineage
        {
            return Ok(Reply::OK);
        }
        transfers.end_load(name);
        return Err(Refusal::new("item exists").into());
    }
    let outcome = if given == 1 || Place::of(given).is_some_and(|place| place.chunk == 0) {
        if !(1..=NAME_BYTES_MAX).contains(&name::stored(name)?.len()) {
            return Err(Refusal::new(format_args!("a name has 1 to {NAME_BYTES_MAX} bytes")).into());
        }
        transfers.begin_load(name, context.caller())?;
        first_chunk(context, name, given, data)
    } else {
        let load = transfers.take_load(name, context.caller())?;
        next_chunk(context, name, load, given, data)
    };
    if let Ok(Some(unfinished)) = outcome {
        transfers.put_load(name, unfinished);
        return Ok(Reply::OK);
    }
    transfers.end_load(name);
    outcome.map(|_| Reply::OK)
}

/// Each of these gives the load back, unless the filter is now whole.
fn first_chunk(
    context: &mut Context,
    name: &[u8],
    given: u64,
    data: &[u8],
) -> Outcome<Option<Load>> {
    let (spool, receipts) = (new_spool(context)?, Receipts::default());
    if let Some(place) = Place::of(given) {
        let awaited = Awaited::Export(Place { is_last: false, ..place }.iterator());
        return next_chunk(context, name, Load { spool, awaited, receipts }, given, data);
    }
    let header = ChunkHeader::parse(data)?;
    terms(context).check_capacity(header.capacity())?;
    // The chunks, and then the pages that are made of them.
    context.store()?.context().dir.check_space(2 * header.bytes())?;
    Ok(Some(Load { spool, awaited: Awaited::RedisBloom(header), receipts }))
}

fn next_chunk(
    context: &mut Context,
    name: &[u8],
    Load { mut spool, mut awaited, mut receipts }: Load,
    given: u64,
    data: &[u8],
) -> Outcome<Option<Load>> {
    let receipt = Receipt::new(given, data);
    if receipts.has(receipt) {
        return Ok(Some(Load { spool, awaited, receipts }));
    }
    let end = spool.len() + data.len() as u64;
    let (fits, is_last) = match &mut awaited {
        Awaited::RedisBloom(header) => {
            (given == end + 1 && end <= header.bytes(), end == header.bytes())
        }
        Awaited::Export(iterator) => {
            let due = std::mem::replace(iterator, *iterator + 2);
            (given == due || given == due + 1, given != due)
        }
    };
    if !fits || data.is_empty() {
        return Err(Refusal::new(
            "this chunk does not follow the last one, so the load is given up; send the chunks \
             in order, each with the iterator that came with it",
        )
        .into());
    }
    spool.append(data)?;
    receipts.add(receipt);
    if !is_last {
        return Ok(Some(Load { spool, awaited, receipts }));
    }
    let format = match awaited {
        Awaited::RedisBloom(header) => Format::RedisChunks(header),
        Awaited::Export(_) => Format::Export,
    };
    let input = Input::file(spool.into_file(), Path::new("the chunks"))?;
    take_in(context, name, input, format, &terms(context))?;
    if let Some(identity) = context.filter(name)?.and_then(|filter| filter.identity().ok()) {
        context.state().transfers().note_finished(name, identity.lineage, receipts);
    }
    Ok(None)
}
