//! Inserting a batch in two steps. Preparing reads pages and plans growth: it may fail, and changes
//! no answer. Applying cannot fail. So a batch goes in whole or not at all.

use std::borrow::Cow;

use super::flags::{chosen, runs_of};
use super::layer::{Layer, Logged, Placement};
use super::{LayerView, Writer};
use crate::error::{Error, Result};
use crate::filter::{Digest, LayerSpec, next_layer};
use crate::storage::log::Record;
use crate::storage::pages::LayerDefinition;

/// A batch that is prepared.
pub(crate) struct Insertion<'w, 'd> {
    writer: &'w mut Writer,
    /// By the filter's clock, if it has one.
    now: Option<u64>,
    /// Only those that fit, for a partial batch.
    digests: &'d [Digest],
    /// For each digest, whether an earlier generation has it. Empty if there is none.
    seen_earlier: Vec<bool>,
    /// For each digest, whether it has a tombstone. Empty if the filter has none.
    removed: Vec<bool>,
    open: Open<'d>,
    /// What the newest layer will do, if that had to be known.
    rehearsed: Option<Placement>,
    /// Enough further layers for every open digest.
    growth: Vec<LayerSpec>,
}

/// The digests that no sealed layer has.
struct Open<'d> {
    digests: Cow<'d, [Digest]>,
    /// Their places in the batch, unless they are the start of the batch.
    places: Option<Vec<u32>>,
}

impl Open<'_> {
    fn place(&self, index: usize) -> usize {
        self.places.as_ref().map_or(index, |places| places[index] as usize)
    }

    /// Copies a flag for each of these digests to its place in the batch.
    fn spread(&self, flags: &[bool], batch: &mut [bool]) {
        let Some(places) = &self.places else { return batch[..flags.len()].copy_from_slice(flags) };
        for (&place, &flag) in places.iter().zip(flags) {
            batch[place as usize] = flag;
        }
    }

    fn without(digests: &[Digest], held: &[bool]) -> Open<'static> {
        let mut places = Vec::with_capacity(digests.len());
        for run in runs_of(held, false) {
            places.extend(run.start as u32..run.end as u32);
        }
        Open { digests: Cow::Owned(chosen(digests, held, false)), places: Some(places) }
    }

    fn only(&self, indexes: impl Iterator<Item = usize>) -> Open<'static> {
        let (digests, places) = indexes.map(|i| (self.digests[i], self.place(i) as u32)).unzip();
        Open { digests: Cow::Owned(digests), places: Some(places) }
    }
}

/// What a batch did, and so what the log must say.
#[derive(Default)]
pub(crate) struct Applied {
    filter: u64,
    new: Vec<bool>,
    layers: Vec<LayerDefinition>,
    inserted: Vec<Logged>,
    repeats: Vec<Digest>,
}

impl<'w, 'd> Insertion<'w, 'd> {
    /// The filter's [`Writer::opening_records`] have been applied. With `partial`, a batch that
    /// overfills a fixed filter is cut short instead of refused.
    pub fn prepare(writer: &'w mut Writer, digests: &'d [Digest], partial: bool) -> Result<Self> {
        writer.use_layers(digests.len());
        let now = writer.head().now();
        let (newest, older) =
            writer.layers().split_last().expect("the opening records add a layer");
        let (earlier, sealed) = generations(older, newest, now.unwrap_or(0));
        // A table renews whatever it is given, so a key that must not be renewed is kept from it.
        let renews = writer.head().settings().renews();
        let own = newest.as_table().filter(|_| !renews).map(|_| newest);
        let stays_earlier = !renews && (!earlier.is_empty() || own.is_some());

        let mut seen_earlier = Vec::new();
        if !earlier.is_empty() || own.is_some() {
            seen_earlier = any_contains(earlier.iter().chain(own), now, digests)?;
            writer.head().removals().mask(digests, &mut seen_earlier);
        }
        let mut open = Open { digests: Cow::Borrowed(digests), places: None };
        if !sealed.is_empty() || stays_earlier {
            let mut held = any_contains(sealed.iter(), now, digests)?;
            if stays_earlier {
                for (held, &seen) in held.iter_mut().zip(&seen_earlier) {
                    *held |= seen;
                }
            }
            open = Open::without(digests, &held);
        }

        if newest.as_table().map_or(Ok(false), |table| table.refuses(&open.digests))? {
            return Err(Error::Invalid(format!(
                "too many keys of filter {:?} have digests that begin alike, which happens only to \
                 keys that were chosen for its seed; leave them out, or use a filter with a random seed",
                writer.head().name()
            )));
        }

        let settings = writer.head().settings();
        let mut excess = (open.digests.len() as u64).saturating_sub(newest.view().room());
        let mut rehearsed = None;
        if !newest.view().is_resident() || (excess > 0 && settings.fixed) {
            excess = rehearsed.insert(newest.rehearse(&open.digests)?).overflow.len() as u64;
        }
        let mut chain: Vec<LayerSpec> = Vec::new();
        if excess > 0 {
            chain.extend(sealed.iter().chain([newest]).map(|layer| layer.definition().spec));
        }
        let existing = chain.len();
        while excess > 0
            && let Some(spec) = next_layer(settings, &chain)?
        {
            excess = excess.saturating_sub(spec.capacity);
            chain.push(spec);
        }

        let mut digests = digests;
        if excess > 0 {
            if !partial {
                let (filter, capacity) =
                    (writer.head().name(), chain[0].capacity / settings.keys_each());
                return Err(Error::Full { filter, capacity });
            }
            let outcome = rehearsed.as_mut().expect("a fixed filter that may overflow rehearses");
            let first_left_out = outcome.overflow[0];
            digests = &digests[..open.place(first_left_out)];
            open = open.only(0..first_left_out);
            outcome.new.truncate(first_left_out);
            outcome.overflow.clear();
        }
        let (growth, removed) =
            (chain.split_off(existing), writer.head().tombstones().which(digests)?);
        Ok(Self { writer, now, digests, seen_earlier, removed, open, rehearsed, growth })
    }

    pub fn apply(self) -> Applied {
        let Self { writer, now, digests, seen_earlier, removed, mut open, mut rehearsed, growth } =
            self;
        let mut applied = Applied { filter: writer.id(), ..Applied::default() };
        let (mut set_a_bit, mut growth) = (vec![false; digests.len()], growth.into_iter());
        let mut seen_in_table = Vec::new();
        loop {
            let layer = newest_mut(writer);
            let definition = *layer.definition();
            let outcome = layer.insert(&open.digests, now, rehearsed, &mut applied.inserted);
            open.spread(&outcome.new, &mut set_a_bit);
            if !outcome.seen_earlier.is_empty() {
                seen_in_table.resize(digests.len(), false);
                open.spread(&outcome.seen_earlier, &mut seen_in_table);
            }
            if outcome.overflow.is_empty() {
                break;
            }
            let spec = growth.next().expect("room was made for every open digest");
            let added = writer.define_layer(definition.end_micros, spec);
            writer.add_layer(added);
            applied.layers.push(added);
            open = open.only(outcome.overflow.into_iter());
            let layer = newest_mut(writer);
            layer.use_for(open.digests.len());
            rehearsed = (!layer.view().is_resident())
                .then(|| layer.rehearse(&open.digests).expect("a new layer has no page to read"));
        }
        let lifted = writer.keep(digests, removed);
        if writer.head().settings().keep_digests {
            applied.repeats = chosen(digests, &set_a_bit, false);
        } else {
            // A table logs only a prefix, and a removal is lifted by the whole digest.
            let is_logged = |place: usize| set_a_bit[place] && seen_in_table.is_empty();
            let unlogged = (0..lifted.len()).filter(|&place| lifted[place] && !is_logged(place));
            applied.repeats = unlogged.map(|place| digests[place]).collect();
        }
        applied.new = set_a_bit;
        for seen in [seen_earlier, seen_in_table] {
            applied.new.iter_mut().zip(seen).for_each(|(new, seen)| *new &= !seen);
        }
        for (new, lifted) in applied.new.iter_mut().zip(lifted) {
            *new |= lifted;
        }
        applied
    }

    /// Both steps for one digest, with nothing allocated. Tells whether it is new, and gives `log`
    /// what it must say. `None`, with nothing changed, if it needs the disk, a new layer or a removal.
    #[inline]
    pub fn one(writer: &mut Writer, digest: Digest, log: impl Fn(&[Record])) -> Option<bool> {
        let (layers, head) = writer.layers_mut();
        let (newest, older) = layers.split_last_mut()?;
        let now = head.now();
        let generation_is_open = now < newest.end_micros() && now.is_some();
        if !newest.view().is_resident()
            || newest.view().room() == 0
            || head.tombstones().has_in_memory(digest) != Some(false)
            || (head.settings().window.is_some()
                && (!generation_is_open || head.removals().contains(&digest)))
        {
            return None;
        }
        let (mut seen_earlier, mut held) = (false, false);
        if let Layer::Table(table) = newest {
            table.view().prefetch(digest);
            held = !head.settings().renews() && table.view().contains(digest, now)?;
        }
        if !older.is_empty() {
            let (earlier, sealed) = generations(older, newest, now.unwrap_or(0));
            for layer in earlier.iter().chain(sealed).map(Layer::view) {
                layer.is_resident().then(|| layer.prefetch(digest))?;
            }
            let has = |layer: &Layer| layer.view().contains(digest, now) == Some(true);
            seen_earlier = earlier.iter().any(has);
            held |= sealed.iter().any(has) || (seen_earlier && !head.settings().renews());
        }

        let (filter, keeps, digests) = (head.id(), head.settings().keep_digests, &[digest]);
        // Each record is logged where it is made. It is large, and moving it would stall the CPU.
        let mut entered = [false];
        match newest {
            _ if held => {}
            Layer::Bloom(bloom) => {
                let layer = bloom.view().definition().number;
                bloom.insert_in_memory(digests, &mut entered);
                match bloom.logs_probes() {
                    _ if !entered[0] => {}
                    Some(kind) => {
                        let probes = &kind.probe(digest)[..kind.bytes()];
                        log(&[Record::Probes { filter, kind, probes }]);
                    }
                    None => log(&[Record::Insert { filter, layer, digests }]),
                }
            }
            Layer::Table(table) => {
                let (outcome, kind) = table.insert_one(digest, now)?;
                (entered[0], seen_earlier) = (outcome.entered, seen_earlier || outcome.seen);
                if outcome.entered {
                    let entries = &u128::from(digest).to_be_bytes()[..kind.bytes()];
                    log(&[Record::Enter { filter, kind, entries }]);
                }
            }
        }
        if keeps {
            writer.keep(digests, Vec::new());
            if !entered[0] {
                log(&[Record::Keep { filter, digests }]);
            }
        }
        Some(entered[0] && !seen_earlier)
    }
}

/// Splits the layers before the newest into the unexpired ones of earlier generations, and the
/// sealed ones of its own.
#[inline]
fn generations<'a>(older: &'a [Layer], newest: &Layer, now: u64) -> (&'a [Layer], &'a [Layer]) {
    let end = newest.definition().end_micros;
    if end.is_none() {
        return (&[], older);
    }
    let (earlier, sealed) =
        older.split_at(older.partition_point(|l| l.definition().end_micros < end));
    (&earlier[earlier.partition_point(|layer| layer.view().expiry() <= now)..], sealed)
}

fn newest_mut(writer: &mut Writer) -> &mut Layer {
    writer.layers_mut().0.last_mut().expect("the opening records add a layer")
}

fn any_contains<'a>(
    layers: impl DoubleEndedIterator<Item = &'a Layer> + Clone,
    now: Option<u64>,
    digests: &[Digest],
) -> Result<Vec<bool>> {
    let mut found = vec![false; digests.len()];
    LayerView::any_contains(layers.map(Layer::view), now, digests, &mut found)?;
    Ok(found)
}

impl Applied {
    /// How many of the batch's digests were taken.
    pub fn taken(&self) -> usize {
        self.new.len()
    }

    /// For each digest that was taken, whether it was certainly absent before.
    pub fn into_answers(self) -> Vec<bool> {
        self.new
    }

    pub fn answers(&self) -> &[bool] {
        &self.new
    }

    pub fn layer_records(&self) -> Vec<Record<'static>> {
        self.layers.iter().map(|&layer| Record::AddLayer { filter: self.filter, layer }).collect()
    }

    pub fn digest_records(&self) -> impl Iterator<Item = Record<'_>> {
        let filter = self.filter;
        let repeats = (!self.repeats.is_empty()).then_some(self.repeats.as_slice());
        (self.inserted.iter().filter_map(move |logged| logged.record(filter)))
            .chain(repeats.map(|digests| Record::Keep { filter, digests }))
    }
}
