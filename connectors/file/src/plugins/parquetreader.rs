//! `parquetreader`.

use datax_arrow_engine::{JobContext, Result};

use crate::format::parquet::{ParquetRead, ParquetReadOptions};
use crate::reader::{ReaderPlugin, Sources};

pub(super) struct ParquetReader;

impl ReaderPlugin for ParquetReader {
    type Params = (Sources, ParquetReadOptions);
    type Format = ParquetRead;

    fn configure((files, options): Self::Params, _: &JobContext) -> Result<(Sources, ParquetRead)> {
        Ok((files, ParquetRead::new(options)))
    }
}
