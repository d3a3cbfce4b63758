//! Benchmarks of single steps, to find where time goes. `benches/run` measures the whole program.

mod convert;
mod jobs;

/// The binary's allocator, so that allocation costs here what it costs there.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    divan::main();
}
