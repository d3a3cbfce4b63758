//! Drives the real binary, one module a subject. `tests/README.md` says how to add a test.

mod conformance;
mod examples;
mod parquet;
mod support;
mod text_reader;
mod text_reader_large;
mod text_writer;
