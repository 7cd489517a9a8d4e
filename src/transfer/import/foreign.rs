//! Making a filter out of another library's arrays of bits.
//!
//! They become sealed layers. The filter's rate is twice the one that they came with, so that as
//! much again is left for the layers that it grows by.

use super::{Copied, Input};
use crate::engine::Engine;
use crate::error::Result;
use crate::filter::{
    BloomShape, ImportSource, LayerSpec, PAGE_BYTES, PAGE_WORDS, RateMeter, Settings, Shape,
};
use crate::storage::pages::{
    FileKind, FilterDefinition, FilterEntry, LEAF_PAGES, LayerDefinition, LayerEntry,
    PageMapEditor, PageMapSpec, PageWriter, files_by_id,
};

/// Bits that luck has made so much worse than the rate that they were made for still count as
/// having it. Growth gets the less.
const RATE_SLACK: f64 = 1.1;
/// Past this, a filter tells nothing.
const RATE_MAX: f64 = 0.95;

pub(super) struct Builder<'a> {
    engine: &'a Engine,
    out: PageWriter,
    layers: Vec<LayerEntry>,
    /// With those of empty arrays.
    bits: u64,
}

/// An array that has been stored.
pub(super) struct Array {
    shape: BloomShape,
    page_map: PageMapSpec,
    meter: RateMeter,
}

impl Array {
    pub fn set_bits(&self) -> u64 {
        self.meter.set_bits()
    }
}

/// What a filter was made for.
pub(super) struct Design {
    pub source: ImportSource,
    pub capacity: u64,
    pub fp_rate: f64,
    pub growth: Option<u64>,
}

impl<'a> Builder<'a> {
    pub fn new(engine: &'a Engine) -> Self {
        Self {
            engine,
            out: PageWriter::for_staging(engine.context(), FileKind::Bits),
            layers: Vec::new(),
            bits: 0,
        }
    }

    /// Stores so many bytes from `read`, a page at a time. Bit `b` is bit `b % 8` of byte `b / 8`.
    pub fn store(
        &mut self,
        shape: BloomShape,
        bytes: u64,
        read: &mut dyn FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<Array> {
        let mut editor = PageMapEditor::empty(&self.out);
        let mut meter = RateMeter::new(shape);
        for number in 0..bytes.div_ceil(PAGE_BYTES as u64) {
            if number.is_multiple_of(LEAF_PAGES.into()) {
                self.engine.check_writable()?;
            }
            let len = (bytes - number * PAGE_BYTES as u64).min(PAGE_BYTES as u64) as usize;
            let mut page = [0; PAGE_WORDS];
            read(&mut bytemuck::bytes_of_mut(&mut page)[..len])?;
            // No key lands on what lies past the layer's bits.
            if number < shape.pages().into() {
                meter.add(number as u32, &page);
                editor.put(number as u32, &page, &mut self.out)?;
            }
        }
        Ok(Array { shape, page_map: editor.finish(&mut self.out)?.spec.clone(), meter })
    }

    /// Makes an array the next layer, full with so many keys. An empty one is left out.
    pub fn add(&mut self, array: Array, keys: u64) {
        self.bits += array.shape.bits();
        if array.set_bits() > 0 {
            let count = keys.clamp(1, array.shape.bits());
            let budget = array.meter.rate().max(f64::MIN_POSITIVE);
            let spec = LayerSpec { shape: Shape::Bloom(array.shape), capacity: count, budget };
            let number = self.layers.len() as u32;
            let definition = LayerDefinition { number, end_micros: None, spec };
            let page_map = array.page_map;
            self.layers.push(LayerEntry { definition, count, page_map, table: None });
        }
    }

    pub fn finish(mut self, input: &Input, design: Design) -> Result<Copied> {
        let measured: f64 = self.layers.iter().map(|layer| layer.definition.spec.budget).sum();
        let is_as_designed = measured <= design.fp_rate * RATE_SLACK;
        let came_with = if is_as_designed { design.fp_rate } else { rounded_up(measured) };
        let spent = came_with.max(measured);
        if spent > RATE_MAX {
            return Err(input.refuse("it is so full that it reports nearly every key as present"));
        }
        for layer in &mut self.layers {
            let budget = &mut layer.definition.spec.budget;
            *budget = (*budget / measured * spent).max(f64::MIN_POSITIVE);
        }
        let fp_rate = if came_with < 0.5 { 2.0 * came_with } else { spent.midpoint(1.0) };
        // The next layer is sized by this, so it is not taken on the file's word alone.
        let capacity = design.capacity.min(self.bits);
        let settings = Settings::imported(design.source, capacity, fp_rate, design.growth)?;
        let definition = FilterDefinition { id: 0, lineage: 0, name: String::new(), settings };
        let entry = FilterEntry {
            next_layer: self.layers.len() as u32,
            layers: self.layers,
            ..FilterEntry::new(definition, true)
        };
        let files = files_by_id(self.out.finish()?);
        Ok(Copied { entry, files })
    }
}

/// To three digits, so that people can read it and type it again.
pub(super) fn rounded_up(rate: f64) -> f64 {
    let exponent = rate.log10().floor() as i32 - 2;
    let digits = (rate / 10f64.powi(exponent)).ceil();
    format!("{digits}e{exponent}").parse().unwrap_or(rate)
}
