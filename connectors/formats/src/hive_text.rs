//! The text files of a Hive table: each value is first made its column's type, and then text.

use std::io::Write;

use arrow::datatypes::SchemaRef;
use datax_arrow_engine::{JobContext, Result, Wants};

use crate::output::OutputColumns;
use crate::text_writer::{TextOptions, TextWriter};
use crate::{ColumnList, Encoder, ReadFormat, WriteFormat};

pub struct HiveText {
    text: TextWriter,
    columns: OutputColumns,
}

impl HiveText {
    pub fn new(options: TextOptions, columns: OutputColumns) -> Result<Self> {
        // Hive reads a fraction of a second, and takes the text of a BINARY for Base64.
        // Its TIMESTAMP has no zone, and it reads one with an offset as null.
        let options = TextOptions {
            fractions: options.fractions.or(Some(true)),
            offsets: options.offsets.or(Some(false)),
            byte_encoding: Some("base64".into()),
            ..options
        };
        Ok(Self { text: TextWriter::new(options)?, columns })
    }
}

impl WriteFormat for HiveText {
    fn column_list(&mut self) -> &mut dyn ColumnList {
        &mut self.columns
    }

    fn wants(&mut self, offered: &SchemaRef) -> Result<Wants> {
        let mut wants = self.text.wants(offered)?.columns;
        let types = self.columns.wanted(offered)?;
        for (index, wanted) in types.into_iter().enumerate() {
            if self.columns.is_declared(index) {
                wants[index] = self.columns.want(index, wanted);
            }
        }
        Ok(Wants::new(wants))
    }

    fn encoder<'a>(
        &'a self,
        schema: &SchemaRef,
        sink: &'a mut (dyn Write + Send),
        job: &JobContext,
    ) -> Result<Box<dyn Encoder + 'a>> {
        self.text.encoder(schema, sink, job)
    }

    fn read_back(&self, job: &JobContext) -> Result<Box<dyn ReadFormat>> {
        self.text.read_back(job)
    }
}
