//! The `datax-arrow` command.

mod cli;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // Freed batches kept for the default second, or in huge pages, add a fifth to peak memory.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 100);
    cli::main()
}
