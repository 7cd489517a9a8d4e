//! The table against a plain set of prefixes.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;

use super::*;
use crate::filter::kernel::Kernel;
use crate::filter::{Digest, PAGE_WORDS, Page};

/// Each prefix, with its generation.
#[derive(Default, Clone)]
struct Model {
    entries: HashMap<Entry, Generation>,
    lengths: Vec<u8>,
}

impl Model {
    fn newest(&self, digest: Digest) -> Option<Generation> {
        let held = |&length: &u8| self.entries.get(&Entry::new(digest, length, 0)).copied();
        self.lengths.iter().filter_map(held).max()
    }

    fn insert(&mut self, digest: Digest, terms: &Terms) -> (bool, bool) {
        let newest = self.newest(digest);
        if newest < Some(terms.generation) {
            self.entries.insert(Entry::new(digest, terms.length, 0), terms.generation);
            if !self.lengths.contains(&terms.length) {
                self.lengths.push(terms.length);
            }
        }
        (newest >= Some(terms.live), newest < Some(terms.generation))
    }
}

fn terms(length: u8, generation: Generation) -> Terms {
    Terms::settled(length, generation, generation.saturating_sub(4))
}

fn digests(rng: &mut fastrand::Rng, count: usize) -> Vec<Digest> {
    (0..count).map(|_| rng.u128(..).into()).collect()
}

fn insert(writer: &mut TableMut, model: &mut Model, digests: &[Digest], terms: &Terms) {
    let mut outcomes = vec![Outcome::default(); digests.len()];
    for (digests, outcomes) in digests.chunks(500).zip(outcomes.chunks_mut(500)) {
        writer.insert(digests, terms, outcomes);
        // Or else the inserts themselves repack.
        while digests.len() > 1 && digests[0].low % 2 == 0 && writer.repack_ahead(terms) {}
    }
    for (&digest, outcome) in digests.iter().zip(outcomes) {
        assert_eq!((outcome.seen, outcome.entered), model.insert(digest, terms), "{digest:x?}");
    }
}

fn assert_agrees(table: &Table, model: &Model, digests: &[Digest], live: Generation) {
    let mut found = vec![false; digests.len()];
    table.contains_many(digests, live, &mut found);
    for (&digest, found) in digests.iter().zip(found) {
        let expected = model.newest(digest) >= Some(live);
        assert_eq!([found, table.contains(digest, live)], [expected; 2], "{digest:x?}");
    }
}

/// Digests that differ from these in one bit near where their entries end.
fn near(rng: &mut fastrand::Rng, digests: &[Digest], length: u8) -> Vec<Digest> {
    let flip = |&digest: &Digest| u128::from(digest) ^ 1 << (127 - rng.u8(length - 8..length + 3));
    digests.iter().map(flip).map(Digest::from).collect()
}

#[test]
fn every_kernel_agrees_with_the_model_at_every_width() {
    for (seed, (_, kernel)) in Kernel::available().into_iter().enumerate() {
        let mut rng = fastrand::Rng::with_seed(seed as u64);
        for (lines, first) in [(1, 13), (1, 19), (1, 25), (2, 33), (4, 47), (4, 60), (4, 73)] {
            let shape = TableShape { lines, tagged: false, expected: 0 };
            let mut writer = TableMut::with_kernel(shape, shape.depth_for(0, first), kernel);
            let (mut model, mut all) = (Model::default(), Vec::new());
            for step in 0..8 {
                let (mut batch, length) = (digests(&mut rng, 40 << step), first + step);
                batch.extend(near(&mut rng, &batch[..20], length));
                batch.extend(all.iter().take(20));
                insert(&mut writer, &mut model, &batch, &terms(length, 0));
                all.extend(batch);
            }
            assert!(writer.shared().crowd().is_empty());
            all.extend(near(&mut rng, &all.clone(), first + 5));
            assert_agrees(writer.shared(), &model, &all, 0);
        }
    }
}

#[test]
fn no_insert_repacks_more_than_a_few_regions() {
    let (mut rng, shape) =
        (fastrand::Rng::with_seed(5), TableShape { lines: 4, tagged: false, expected: 0 });
    let (mut writer, mut model) = (TableMut::new(shape, 5), Model::default());
    // One region is full when the others have five pages.
    let early = |digest: Digest| Digest { high: digest.high >> 5, ..digest };
    insert(&mut writer, &mut model, &digests(&mut rng, 90_000), &terms(60, 0));
    let all: Vec<_> = digests(&mut rng, 3000).into_iter().map(early).collect();
    for digest in &all {
        let before = writer.pages();
        insert(&mut writer, &mut model, std::slice::from_ref(digest), &terms(60, 0));
        assert!(writer.pages() - before <= 8 * 4);
    }
    assert!(writer.shared().depth() == 6 && !writer.has_crowd());
    assert_agrees(writer.shared(), &model, &all, 0);
}

#[test]
fn a_window_agrees_with_the_model_through_many_turns_of_its_tags() {
    for (seed, (_, kernel)) in Kernel::available().into_iter().enumerate() {
        let mut rng = fastrand::Rng::with_seed(seed as u64);
        for (lines, first) in [(1, 20), (4, 55)] {
            let shape = TableShape { lines, tagged: true, expected: 0 };
            let mut writer = TableMut::with_kernel(shape, 0, kernel);
            let (mut model, mut all, mut generation) = (Model::default(), digests(&mut rng, 1), 0);
            for step in 0..40 {
                generation += if step % 13 == 12 { 11 } else { 1 };
                let terms = terms(first + step / 10, generation);
                let mut batch = digests(&mut rng, if step % 7 == 0 { 1500 } else { 150 });
                batch.extend(
                    (0..300).map(|_| all[all.len() - 1 - rng.usize(..all.len().min(3000))]),
                );
                insert(&mut writer, &mut model, &batch, &terms);
                all.extend(batch);
                let recent = &all[all.len().saturating_sub(2500)..];
                assert_agrees(writer.shared(), &model, recent, terms.live + u16::from(step % 3));
            }
        }
    }
}

/// A table as checkpoints stored it.
#[derive(Default)]
struct Stored {
    depth: u8,
    pages: BTreeMap<u32, Page>,
    crowd: Crowd,
}

impl Stored {
    fn save(&mut self, frozen: &FrozenTable) {
        if frozen.depth() != self.depth {
            self.pages.clear();
        }
        (self.depth, self.crowd) = (frozen.depth(), frozen.crowd().clone());
        let Ok(()) = frozen.for_each_change(|number, page| {
            self.pages.insert(number, *page);
            Ok::<_, Infallible>(())
        });
    }

    fn of(&self, region: Region) -> Vec<Page> {
        let numbers = region.page_number(0)..region.page_number(REGION_PAGES);
        self.pages.range(numbers).map(|(_, page)| *page).collect()
    }

    fn load(&self, shape: TableShape) -> TableMut {
        let mut writer = TableMut::new(shape, self.depth);
        for region in Region::all(self.depth).filter(|&region| !self.of(region).is_empty()) {
            writer.load(region, &self.of(region), &self.crowd).unwrap();
        }
        writer
    }

    fn contains(&self, shape: TableShape, digest: Digest, live: Generation) -> bool {
        let pages = self.of(Region::of(digest, self.depth));
        let mut finding = Finding::in_crowd(&self.crowd, digest, 0);
        if !pages.is_empty() {
            let page = &pages[shape.page_of(digest, self.depth, pages.len())];
            finding.join(
                StoredPage::new(page, shape, self.depth, pages.len()).unwrap().find(digest, 0),
            );
        }
        finding.is_present(live)
    }
}

/// Reads a region's pages bit by bit, by the formulas of docs/format.md alone.
fn newest_by_the_format(pages: &[Page], lines: u64, depth: u8, digest: Digest) -> Option<u64> {
    let (k, buckets, after_region) = (pages.len() as u64, 60 / lines, u128::from(digest) << depth);
    let q_bits = 12 - lines.ilog2() + k.ilog2();
    let q = (after_region >> (128 - q_bits)) as u64;
    let g = (q * k * buckets) >> q_bits;
    let p = q - (g << q_bits).div_ceil(k * buckets);
    let (page, bucket) = (&pages[(g / buckets) as usize], g % buckets);
    let bits = |from: u64, count: u64| {
        (0..count)
            .map(|i| (page[(from + i) as usize / 64] >> ((from + i) % 64) & 1) << i)
            .sum::<u64>()
    };
    let (w, spared, base) = (bits(32_704, 8), bits(32_712, 8), bits(32_720, 16));
    let zeros = (1u64 << q_bits).div_ceil(k * buckets) + 1;
    let (slots, start) = (((512 * lines - zeros) / (w + 1)).min(128 - zeros), bucket * lines * 512);
    let ones = (0..zeros + slots).filter(|&bit| bits(start + bit, 1) == 1);
    let own = ones.zip(0..).filter(|&(bit, slot)| bit - slot - 1 == p);
    let in_bucket = own.map(|(_, slot)| bits(start + zeros + slots + slot * w, w));
    let own =
        (0..spared).filter(|slot| bits(30_720 + 16 * slot, 16) == 128 * lines * bucket + p + 1);
    let in_spare = own.map(|slot| bits(30_720 + 1984 / (16 + w) * 16 + slot * w, w));
    let print = (after_region << q_bits >> (128 - w)) as u64;
    let covers = |slot: &u64| (slot ^ print) >> (slot & !7).trailing_zeros() >> 1 == 0;
    in_bucket.chain(in_spare).filter(covers).map(|slot| base + slot % 8).max()
}

#[test]
fn pages_are_as_the_format_says() {
    let mut rng = fastrand::Rng::with_seed(6);
    for (lines, length) in [(1, 24), (2, 35), (4, 58)] {
        let shape = TableShape { lines, tagged: true, expected: 0 };
        let (mut writer, mut model, mut stored) =
            (TableMut::new(shape, 0), Model::default(), Stored::default());
        for generation in 0..12 {
            let mut batch =
                digests(&mut rng, (200 + 350 * usize::from(generation)) / usize::from(lines));
            insert(&mut writer, &mut model, &batch, &terms(length, generation));
            stored.save(&writer.freeze());
            batch.truncate(100);
            batch.extend(near(&mut rng, &batch.clone(), length));
            for digest in batch {
                let pages = stored.of(Region::of(digest, stored.depth));
                let in_crowd =
                    stored.crowd.covering(digest).map(|entry| entry.generation().into()).max();
                let newest =
                    newest_by_the_format(&pages, lines.into(), stored.depth, digest).max(in_crowd);
                assert_eq!(
                    newest == Some(generation.into()),
                    model.newest(digest) == Some(generation)
                );
            }
        }
    }
}

#[test]
fn a_checkpoint_stores_the_frozen_moment_whatever_follows() {
    let mut rng = fastrand::Rng::with_seed(1);
    for tagged in [false, true] {
        let shape = TableShape { lines: 4, tagged, expected: 0 };
        let (mut writer, mut model) = (TableMut::new(shape, 0), Model::default());
        let (mut stored, mut all) = (Stored::default(), digests(&mut rng, 1));
        for step in 0..18 {
            let (frozen, then) = (writer.freeze(), model.clone());
            let terms = terms(40 + step / 4, if tagged { step.into() } else { 0 });
            let mut batch = digests(&mut rng, [5, 200, 3000][usize::from(step % 3)]);
            batch.extend((0..50).map(|_| all[rng.usize(..all.len())]));
            insert(&mut writer, &mut model, &batch, &terms);
            all.extend(batch);
            // A checkpoint that fails leaves its changes to the next.
            if step % 5 == 4 {
                continue;
            }
            stored.save(&frozen);
            writer.thaw();
            let recent = &all[all.len().saturating_sub(4000)..];
            for live in [terms.live, terms.generation] {
                assert_agrees(stored.load(shape).shared(), &then, recent, live);
            }
            for &digest in recent.iter().step_by(40) {
                let expected = then.newest(digest) >= Some(terms.live);
                assert_eq!(stored.contains(shape, digest, terms.live), expected);
            }
        }
        assert!(stored.depth > 0);
    }
}

#[test]
fn a_lost_page_answers_present_after_any_repack_and_spreads_little() {
    let (mut rng, shape) =
        (fastrand::Rng::with_seed(2), TableShape { lines: 4, tagged: false, expected: 0 });
    let (mut writer, mut stored, before) =
        (TableMut::new(shape, 0), Stored::default(), digests(&mut rng, 2500));
    insert(&mut writer, &mut Model::default(), &before, &terms(50, 0));
    stored.save(&writer.freeze());
    let share = 1.0 / stored.pages.len() as f64;
    stored.pages.insert(2, [u64::MAX; PAGE_WORDS]);

    let (mut writer, after) = (stored.load(shape), digests(&mut rng, 30_000));
    writer.insert(&after, &terms(50, 0), &mut vec![Outcome::default(); after.len()]);
    stored.save(&writer.freeze());
    let table = stored.load(shape).shared().clone();
    assert!(before.iter().chain(&after).all(|&digest| table.contains(digest, 0)));
    let strangers =
        digests(&mut rng, 10_000).into_iter().filter(|&digest| table.contains(digest, 0));
    let rate = strangers.count() as f64 / 10_000.0;
    assert!(rate > share * 0.9 && rate < share * 1.6, "{rate} for {share}");
}

#[test]
fn keys_that_crowd_one_page_are_kept_and_then_refused() {
    let (mut rng, shape) =
        (fastrand::Rng::with_seed(3), TableShape { lines: 4, tagged: false, expected: 0 });
    let (mut writer, mut model, mut stored) =
        (TableMut::new(shape, 0), Model::default(), Stored::default());
    let crowd = |digest: Digest| Digest { high: 0xabcdef << 40 | digest.high >> 24, ..digest };
    let mut all: Vec<_> = digests(&mut rng, 2000).into_iter().map(crowd).collect();
    insert(&mut writer, &mut model, &all, &terms(60, 0));
    assert_eq!(writer.pages(), 8);
    assert!(writer.shared().refuses(crowd(rng.u128(..).into())));
    assert!(!writer.shared().refuses(Digest::default()));

    all.extend(digests(&mut rng, 20_000));
    insert(&mut writer, &mut model, &all, &terms(60, 0));
    assert!(writer.pages() <= 128, "{}", writer.pages());
    stored.save(&writer.freeze());
    all.extend(near(&mut rng, &all[..3000], 60));
    assert_agrees(stored.load(shape).shared(), &model, &all, 0);
}

#[test]
fn no_page_makes_a_load_or_a_repack_panic() {
    let (mut rng, shape) =
        (fastrand::Rng::with_seed(4), TableShape { lines: 1, tagged: true, expected: 0 });
    let (mut writer, mut stored, keys) =
        (TableMut::new(shape, 0), Stored::default(), digests(&mut rng, 1100));
    insert(&mut writer, &mut Model::default(), &keys[..1000], &terms(30, 0));
    stored.save(&writer.freeze());
    let (whole, mut refused) = (Region { depth: 0, number: 0 }, 0);
    for _ in 0..400 {
        let mut pages = stored.of(whole);
        let word = [rng.usize(..60) * 8, rng.usize(..PAGE_WORDS), rng.usize(480..PAGE_WORDS)]
            [rng.usize(..3)];
        pages[0][word] ^= [1 << rng.u32(..64), rng.u64(..)][rng.usize(..2)];
        let mut writer = TableMut::new(shape, 0);
        if writer.load(whole, &pages, &Crowd::default()).is_none() {
            refused += 1;
            continue;
        }
        writer.insert(&keys[1000..], &terms(31, 1), &mut [Outcome::default(); 100]);
        assert!(keys[1000..].iter().all(|&digest| writer.shared().contains(digest, 0)));
    }
    assert!((50..350).contains(&refused), "{refused}");
}

#[test]
fn the_rate_holds_to_the_largest_table_and_two_fit_one_budget() {
    for budget in [0.5, 1e-2, 1e-6, 1e-12, 1e-15, 1e-18] {
        let (lengths, rate) = Lengths::growing(budget, 0).after(budget, 1 << 40);
        assert!(rate < budget && lengths.length() < Entry::LENGTH_MAX, "{budget}");
        let (_, rate) = Lengths::growing(budget, 0).after(budget, 65_000_000);
        assert!(2.0 * rate <= budget || budget < 1e-14, "{budget}");
    }
}

#[test]
fn an_entry_that_spans_regions_goes_into_each() {
    let mut rng = fastrand::Rng::with_seed(5);
    let mut writer = TableMut::new(TableShape { lines: 1, tagged: false, expected: 0 }, 3);
    let (mut model, probes) = (Model::default(), digests(&mut rng, 200));
    insert(&mut writer, &mut model, &probes[..1], &terms(2, 0));
    assert_agrees(writer.shared(), &model, &probes, 0);
}

/// An insert into that bucket would put its entries out of order.
#[test]
fn a_page_that_spares_an_entry_of_a_bucket_with_room_is_refused() {
    let (shape, whole) =
        (TableShape { lines: 4, tagged: false, expected: 0 }, Region { depth: 0, number: 0 });
    let mut rng = fastrand::Rng::with_seed(6);
    let mut contents = Contents::default();
    let in_first_bucket = |_| Entry::new((rng.u128(..) >> 5).into(), 60, 0);
    contents.add((0..45).map(in_first_bucket));
    let mut pages = contents.pack(shape, whole, 1, &terms(60, 0)).pages;
    assert!(TableMut::new(shape, 0).load(whole, &pages, &Crowd::default()).is_some());
    pages[0][..32].fill(0);
    assert!(TableMut::new(shape, 0).load(whole, &pages, &Crowd::default()).is_none());
}
