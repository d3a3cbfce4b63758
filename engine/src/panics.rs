//! Panics by which other people's decoders answer corrupt input.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

thread_local! {
    static IS_EXPECTED: Cell<bool> = const { Cell::new(false) };
}

/// Runs such a decoder, which is not to be used again after a `None`.
pub fn unless_it_panics<T>(decode: impl FnOnce() -> T) -> Option<T> {
    let before = IS_EXPECTED.replace(true);
    let outcome = catch_unwind(AssertUnwindSafe(decode)).ok();
    IS_EXPECTED.set(before);
    outcome
}

/// Tells a panic hook that this thread's panic will be reported as an error, and is no bug of ours.
pub fn is_panic_expected() -> bool {
    IS_EXPECTED.get()
}
