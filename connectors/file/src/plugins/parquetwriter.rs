//! `parquetwriter`.

use datax_arrow_engine::{JobContext, Result};

use crate::format::parquet::{ParquetWrite, ParquetWriteOptions};
use crate::writer::{Target, WriterPlugin};

pub(super) struct ParquetWriter;

impl WriterPlugin for ParquetWriter {
    type Params = (Target, ParquetWriteOptions);
    type Format = ParquetWrite;

    fn configure(
        (target, options): Self::Params,
        _: &JobContext,
    ) -> Result<(Target, ParquetWrite)> {
        Ok((target, ParquetWrite::new(options)))
    }
}
