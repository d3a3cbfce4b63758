//! Servers that take too long to start for CI. `tests/run --slow` runs these.

mod azure;
mod group_replication;
mod hadoop;
mod hdfs;
mod metastore;
mod oceanbase;
mod standby;
