//! `txtfilewriter`: delimited text, CSV or INSERT statements, in a folder.

use datax_arrow_engine::{JobContext, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::format::text_writer::{TextOptions, TextWriter};
use crate::writer::{Target, WriterPlugin};

pub(crate) struct TxtFileWriter;

/// Writes delimited text, CSV or INSERT statements.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Params {
    #[serde(flatten)]
    target: Target,
    #[serde(flatten)]
    text: TextOptions,
    /// Has no effect, as in DataX.
    #[serde(rename = "suffix")]
    _suffix: Option<String>,
}

impl WriterPlugin for TxtFileWriter {
    type Params = Params;
    type Format = TextWriter;

    fn configure(params: Params, _: &JobContext) -> Result<(Target, TextWriter)> {
        Ok((params.target, TextWriter::new(params.text)?))
    }
}
