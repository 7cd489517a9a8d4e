//! Reading a RedisBloom filter: the payload of `DUMP`, or the chunks of `BF.SCANDUMP` end to end.

use std::path::Path;

use super::foreign::{Array, Builder, Design};
use super::mislabelled::mislabelled;
use super::rdb::Dump;
use super::{Copied, Input};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::filter::{BloomShape, ImportSource, RedisBloom};

/// Says that a module's value follows.
const MODULE_VALUE: u8 = 7;
/// `MBbloom--`, six bits a letter.
const MODULE_TYPE: u64 = 0x3016_e5a2_89be_f804 >> 10;

const HASH_64_BITS: u64 = 4;
const NON_SCALING: u64 = 8;
const KNOWN_OPTIONS: u64 = 15;

/// Each layer has half the rate of the last, so an `f64` runs out before this.
const LAYERS_MAX: u64 = 2048;

/// The fields of the whole filter.
struct RedisChain {
    items: u64,
    layers: u64,
    options: u64,
    /// Release 2.0 has none.
    growth: Option<u64>,
}

/// The fields of one layer.
struct Link {
    capacity: u64,
    fp_rate: f64,
    hashes: u64,
    bits: u64,
    /// If not 0, the layer uses two to this power of bits.
    n2: u64,
    bytes: u64,
    items: u64,
}

fn contradiction(input: &Input, what: impl std::fmt::Display) -> Error {
    input.refuse(format!("it contradicts itself: {what}"))
}

impl RedisChain {
    fn check(&self, input: &Input) -> Result<()> {
        if !(1..=LAYERS_MAX).contains(&self.layers) {
            Err(input.refuse(format!(
                "it has {} layers, where 1 to {LAYERS_MAX} are possible",
                self.layers
            )))
        } else if self.options & !KNOWN_OPTIONS != 0 {
            Err(input.refuse(format!("it has options {:#x}, which are not known", self.options)))
        } else if self.options & HASH_64_BITS == 0 {
            Err(input.refuse("it uses the 32-bit hash of RedisBloom 1, which is not supported"))
        } else {
            Ok(())
        }
    }

    fn check_items(&self, input: &Input, links: &[Link]) -> Result<()> {
        let items: u128 = links.iter().map(|link| u128::from(link.items)).sum();
        if items != u128::from(self.items) {
            return Err(contradiction(
                input,
                format!("it has {} items, and its layers {items}", self.items),
            ));
        }
        Ok(())
    }

    fn design(&self, links: &[Link]) -> Design {
        let halves_the_first = self.growth.is_some() && self.options & NON_SCALING == 0;
        let asked = links[0].fp_rate * if halves_the_first { 2.0 } else { 1.0 };
        Design {
            source: ImportSource::RedisBloom,
            capacity: links.iter().map(|link| link.capacity).fold(0, u64::saturating_add),
            // In release 2.0, the layers together pass the rate that was asked for.
            fp_rate: asked.max(links.iter().map(|link| link.fp_rate).sum()),
            growth: self.growth,
        }
    }
}

impl Link {
    fn shape(&self, input: &Input) -> Result<BloomShape> {
        let Self { capacity, fp_rate, hashes, bits, n2, bytes, .. } = *self;
        let used = if n2 == 0 { bits } else { 1 << n2.min(63) };
        let shape = BloomShape::RedisBloom(RedisBloom {
            bits: used,
            hashes: hashes.try_into().unwrap_or(0),
        });
        if !shape.is_valid() || capacity == 0 || !(0.0..1.0).contains(&fp_rate) {
            return Err(input.refuse(format!(
                "it has an impossible layer: {used} bits and {hashes} hashes, for {capacity} keys \
                 at a rate of {fp_rate:?}"
            )));
        }
        // The bytes are rounded up to whole words.
        if !(used.div_ceil(8)..=used.max(bits).min(BloomShape::BITS_MAX) / 8 + 8).contains(&bytes) {
            return Err(contradiction(input, format!("a layer of {used} bits has {bytes} bytes")));
        }
        Ok(shape)
    }

    /// Each item set a bit. If fewer are set, some were lost, and keys would be reported absent.
    fn add_to(&self, builder: &mut Builder, array: Array, input: &Input) -> Result<()> {
        let (items, set_bits) = (self.items, array.set_bits());
        if items > set_bits {
            return Err(contradiction(
                input,
                format!("a layer of {items} items has {set_bits} bits set"),
            ));
        }
        builder.add(array, items);
        Ok(())
    }
}

/// The first chunk of `BF.SCANDUMP`, which describes the layers whose bytes follow.
pub(crate) struct ChunkHeader {
    chain: RedisChain,
    links: Vec<Link>,
}

#[cfg_attr(not(feature = "server"), allow(dead_code))]
impl ChunkHeader {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let mut input = Input::stream(bytes, Path::new("the first chunk"))?;
        let u32_of = |bytes| u64::from(u32::from_le_bytes(bytes));
        let items = u64::from_le_bytes(input.array()?);
        let (layers, options) = (u32_of(input.array()?), u32_of(input.array()?));
        // It has no magic or version, so only its length tells which release wrote it.
        let (has_growth, is_wide) = match bytes.len() as u64 {
            len if len == 20 + 53 * layers => (true, true),
            len if len == 20 + 49 * layers => (true, false),
            len if len == 16 + 49 * layers => (false, false),
            _ => return Err(mislabelled(&input, "the header of a RedisBloom filter")),
        };
        let growth = if has_growth { Some(u32_of(input.array()?)) } else { None };
        let chain = RedisChain { items, layers, options, growth };
        chain.check(&input)?;

        let mut links = Vec::new();
        for _ in 0..layers {
            let mut word = || input.array().map(u64::from_le_bytes);
            let (bytes, bits, items) = (word()?, word()?, word()?);
            let (fp_rate, _bits_a_key) = (f64::from_bits(word()?), word()?);
            let hashes = u32_of(input.array()?);
            let capacity =
                if is_wide { u64::from_le_bytes(input.array()?) } else { u32_of(input.array()?) };
            let [n2] = input.array()?;
            let link = Link { capacity, fp_rate, hashes, bits, n2: n2.into(), bytes, items };
            link.shape(&input)?;
            links.push(link);
        }
        chain.check_items(&input, &links)?;
        Ok(Self { chain, links })
    }

    /// Of all later chunks together.
    pub fn bytes(&self) -> u64 {
        self.links.iter().map(|link| link.bytes).sum()
    }

    pub fn capacity(&self) -> u64 {
        self.chain.design(&self.links).capacity
    }

    pub(super) fn copy_chunks(self, engine: &Engine, mut input: Input) -> Result<Copied> {
        input.check_left(self.bytes())?;
        let mut builder = Builder::new(engine);
        for link in &self.links {
            let array =
                builder.store(link.shape(&input)?, link.bytes, &mut |page| input.read(page))?;
            link.add_to(&mut builder, array, &input)?;
        }
        input.check_end(&[b""])?;
        builder.finish(&input, self.chain.design(&self.links))
    }
}

/// From the payload of `DUMP`.
pub(super) fn copy_dump(engine: &Engine, mut input: Input) -> Result<Copied> {
    if !input.start().starts_with(&[MODULE_VALUE]) {
        return Err(mislabelled(&input, "the DUMP of a RedisBloom filter"));
    }
    let mut dump = Dump::new(&mut input);
    dump.array::<1>()?;
    let version = module_version(&mut dump)?;
    let (items, layers, options) = (dump.number()?, dump.number()?, dump.number()?);
    let growth = if version >= 4 { Some(dump.number()?) } else { None };
    let chain = RedisChain { items, layers, options, growth };
    chain.check(dump.input())?;

    let (mut builder, mut links) = (Builder::new(engine), Vec::new());
    for _ in 0..chain.layers {
        let (capacity, fp_rate, hashes) = (dump.number()?, dump.double()?, dump.number()?);
        let (_bits_a_key, bits, n2) = (dump.double()?, dump.number()?, dump.number()?);
        let mut text = dump.text()?;
        let mut link = Link { capacity, fp_rate, hashes, bits, n2, bytes: text.len, items: 0 };
        let shape = link.shape(dump.input())?;
        let array =
            builder.store(shape, link.bytes, &mut |page| dump.read_text(&mut text, page))?;
        dump.end_text(text)?;
        link.items = dump.number()?;
        link.add_to(&mut builder, array, dump.input())?;
        links.push(link);
    }
    dump.finish()?;
    chain.check_items(&input, &links)?;
    builder.finish(&input, chain.design(&links))
}

fn module_version(dump: &mut Dump) -> Result<u64> {
    const LETTERS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    let id = dump.bare_number()?;
    let (kind, version) = (id >> 10, id % 1024);
    if kind != MODULE_TYPE {
        let letter = |place: u64| char::from(LETTERS[(kind >> (6 * place)) as usize % 64]);
        let name: String = (0..9).rev().map(letter).collect();
        return Err(dump
            .input()
            .refuse(format!("it holds a {name}, not a Bloom filter (MBbloom--)")));
    }
    if !(3..=4).contains(&version) {
        let why = format!("it has RedisBloom's encoding {version}, and only 3 and 4 are known");
        return Err(dump.input().refuse(why));
    }
    Ok(version)
}
