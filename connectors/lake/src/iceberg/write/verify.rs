//! Reads back the columns that a job has written.

use datax_arrow_engine::{Error, Input, JobContext, ReadBack, Result, Verifier};

use super::IcebergWriter;
use super::params::WriteMode;
use super::task::Rows;
use crate::iceberg::read::{IcebergReader, label};

impl Verifier for IcebergWriter {
    fn check_alone(&self, job: &JobContext) -> Result<()> {
        if matches!(self.params.write_mode, WriteMode::Append | WriteMode::Upsert)
            && self.has_data(job)?
        {
            return Err(Error::new(format!(
                "cannot verify: {} has rows already",
                self.place.name()?
            ))
            .help(
                "overwrite it; or run the job without verifying, and then `datax-arrow verify`",
            ));
        }
        Ok(())
    }

    fn is_empty(&self, job: &JobContext) -> Result<bool> {
        Ok(!self.has_data(job)?)
    }

    fn rehearse(&self, input: &mut Input<'_>) -> Result<Vec<String>> {
        let (design, job) = (self.design()?, input.job());
        let (table, mut rows) =
            (self.place.load(job)?.ok_or_else(|| self.place.missing(job))?, Rows::new(design));
        while rows.next(input)?.is_some() {}
        Ok(rows
            .partitions
            .0
            .iter()
            .map(|partition| label(design.spec.spec_id, partition, &table.metadata))
            .collect())
    }

    fn read_back(&self, partitions: &[String], _: &JobContext) -> Result<ReadBack> {
        let design = self.design()?;
        let columns =
            design.targets.iter().map(|at| design.schema.fields[*at].name.clone()).collect();
        let leaves_others = self.params.write_mode == WriteMode::OverwritePartitions;
        let partitions = leaves_others.then(|| partitions.iter().cloned().collect());
        Ok(ReadBack::new(IcebergReader::of_columns(self.place.clone(), columns, partitions)))
    }
}
