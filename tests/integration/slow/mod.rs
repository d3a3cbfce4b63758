//! Servers and builds that take too long for CI. `tests/run --slow` runs these.

mod airflow;
mod azure;
mod group_replication;
mod hadoop;
mod hdfs;
mod metastore;
mod oceanbase;
mod package;
mod standby;
