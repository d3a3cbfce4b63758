//! What the dialects' fuzz tests share.

use std::time::Instant;

/// The rounds of a fuzz test: `usual` many or, with `FUZZ_SECONDS`, for that long.
pub fn rounds(usual: usize) -> impl Iterator<Item = usize> {
    let seconds = std::env::var("FUZZ_SECONDS")
        .ok()
        .map(|text| text.parse().expect("`FUZZ_SECONDS` is a whole number"));
    let start = Instant::now();
    (0..).take_while(move |round| {
        seconds.map_or(*round < usual, |seconds| start.elapsed().as_secs() < seconds)
    })
}
