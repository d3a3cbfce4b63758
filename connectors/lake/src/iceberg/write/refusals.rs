//! The reasons for which a table is refused, before a load as well as at its commit.

use datax_arrow_engine::{Error, JobContext};

use crate::iceberg::catalog::TableName;

pub(super) fn has_rows(name: &TableName, job: &JobContext) -> Error {
    job.refusal_of_rows(name, "`append`, `overwrite` or `upsert`")
}

pub(super) fn has_other_columns(name: &TableName) -> Error {
    Error::new(format!("the columns or the partitions of {name} have changed since the job began"))
        .help("run the job again")
}
