//! Fetches the first bytes of the next files while one is read, so that a small remote file costs
//! one request, and no wait of its own.

use std::ops::Range;

use datax_arrow_engine::{JobContext, Result, look_ahead};

use crate::SourceFile;

/// A file up to this size arrives in about the time of one more request.
const TINY_FILE: u64 = 256 << 10;
/// A file up to this size comes in one request, if all of it is wanted.
const SMALL_FILE: u64 = 4 << 20;
const HEAD_BYTES: u64 = 1 << 20;
/// Enough for most footers.
const TAIL_BYTES: u64 = 64 << 10;

/// What to fetch first of a file of `size` that is read from its start.
pub(crate) fn head(size: u64) -> Range<u64> {
    0..if size <= SMALL_FILE { size } else { HEAD_BYTES }
}

/// The same where only its start is wanted.
pub(crate) fn glimpse(size: u64) -> Range<u64> {
    0..size.min(TINY_FILE)
}

/// The same for a file whose footer says what else to read.
pub(crate) fn tail(size: u64) -> Range<u64> {
    if size <= TINY_FILE { 0..size } else { size - TAIL_BYTES..size }
}

/// The same where all else will be read too.
pub(crate) fn tail_of_whole(size: u64) -> Range<u64> {
    if size <= SMALL_FILE { 0..size } else { tail(size) }
}

/// Shows `visit` each of `files`, for as long as it answers true. `first_bytes` says which bytes of
/// a file of some size it starts with.
pub(crate) fn each_file<'a>(
    files: &[&'a dyn SourceFile],
    first_bytes: fn(u64) -> Range<u64>,
    job: &JobContext,
    mut visit: impl FnMut(&'a dyn SourceFile) -> Result<bool>,
) -> Result<()> {
    let wanted = files.iter().map(|&file| (file, first_bytes(file.size())));
    let preloaded = look_ahead(
        wanted,
        job.memory_for_requests(),
        |(_, range)| range.end - range.start,
        |(file, range)| (file, file.preload(range)),
    );
    for (file, _bytes) in preloaded {
        job.check_cancelled()?;
        if !visit(file)? {
            break;
        }
    }
    Ok(())
}
