//! The names by which job files know the file plugins. Each maps its keys onto a place and a format.

mod buckets;
mod by_format;
mod ftp;
mod hdfs;
mod warehouse;

use datax_arrow_engine::{Registry, RemoteStores};

pub use self::hdfs::{HdfsWriterParams, HiveFormat, hdfs_writer};
pub use self::warehouse::FileType;

/// Adds the file readers and writers but `hdfswriter`, which may know a metastore, and journals and watermarks on their stores.
pub fn register(registry: &mut Registry) {
    by_format::register(registry);
    hdfs::register(registry);
    buckets::register(registry);
    ftp::register(registry);
    registry
        .remote_state(RemoteStores { journal: crate::journal::open, folder: crate::state::open });
}
