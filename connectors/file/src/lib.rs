//! The file plugins of datax-arrow: every format on every store.
//!
//! Formats know nothing of stores, and stores nothing of formats. One generic reader and one generic
//! writer join the two, and each plugin name only maps its parameters onto them. Listing,
//! partitions, and journals and state at URLs are here too.

mod incremental;
mod journal;
mod lake;
mod lease;
mod listing;
mod partition;
mod plugins;
mod reader;
mod state;
mod stored_file;
mod tables;
mod writer;

pub use listing::files_of_table;
pub use partition::{DEFAULT_PARTITION, Spill, escape, parse_folder};
pub use plugins::{FileType, HdfsWriterParams, HiveFormat, hdfs_writer, register};
pub use stored_file::StoredFile;
pub use writer::{Commit, FileWriter, StagedFile, WriteMode};
