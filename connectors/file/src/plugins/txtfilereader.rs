//! `txtfilereader`: delimited text files.

use datax_arrow_engine::{JobContext, Result};

use crate::format::text_reader::{TextOptions, TextReader};
use crate::reader::{ReaderPlugin, Sources};

pub(crate) struct TxtFileReader;

impl ReaderPlugin for TxtFileReader {
    type Params = (Sources, TextOptions);
    type Format = TextReader;

    fn configure(
        (sources, options): Self::Params,
        job: &JobContext,
    ) -> Result<(Sources, TextReader)> {
        Ok((sources, TextReader::new(options, job)?))
    }
}
