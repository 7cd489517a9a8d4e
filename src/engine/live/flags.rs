//! Picking digests out of a batch by a flag for each.

use std::ops::Range;

use crate::filter::Digest;

/// The digests whose flag is `wanted`.
pub(in crate::engine) fn chosen(digests: &[Digest], flags: &[bool], wanted: bool) -> Vec<Digest> {
    let mut chosen = Vec::with_capacity(flags.iter().filter(|&&flag| flag == wanted).count());
    for run in runs_of(flags, wanted) {
        chosen.extend_from_slice(&digests[run]);
    }
    chosen
}

/// Where the flags are `wanted`. In a usual batch nearly all are alike, so the runs are long.
pub(super) fn runs_of(flags: &[bool], wanted: bool) -> impl Iterator<Item = Range<usize>> {
    let others = memchr::memchr_iter(u8::from(!wanted), bytemuck::cast_slice(flags));
    let mut start = 0;
    let run_up_to = move |end| std::mem::replace(&mut start, end + 1)..end;
    others.chain([flags.len()]).map(run_up_to).filter(|run| !run.is_empty())
}
