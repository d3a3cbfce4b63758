//! Named places at which a test can end the process, as a kill would.

/// In a debug build, ends the process here if `DATAX_ARROW_FAIL_AT` is `name`, or is `name:N` and
/// this is the Nth time. A release build does nothing.
#[doc(hidden)]
pub fn fail_point(name: &str) {
    use std::sync::atomic::{AtomicU32, Ordering};
    static PASSED: AtomicU32 = AtomicU32::new(0);
    if cfg!(debug_assertions)
        && let Ok(wanted) = std::env::var("DATAX_ARROW_FAIL_AT")
        && let (wanted, count) = wanted.split_once(':').unwrap_or((&wanted, "1"))
        && wanted == name
        && count.parse() == Ok(PASSED.fetch_add(1, Ordering::Relaxed) + 1)
    {
        std::process::exit(137);
    }
}
