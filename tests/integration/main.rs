//! Drives the real binary, one module a subject. `tests/README.md` says how to add a test.

mod commands;
mod conformance;
mod databases;
mod embedding;
mod examples;
mod excel;
mod fuzz;
mod hive;
mod job_files;
mod json;
mod lifecycle;
mod migration;
mod mysql;
mod orc;
mod parquet;
mod partitions;
mod postgres;
mod recovery;
mod sqlite;
mod stores;
mod support;
mod text_reader;
mod text_reader_large;
mod text_writer;
mod transformers;
mod verify;
