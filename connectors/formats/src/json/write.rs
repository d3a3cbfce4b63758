//! Writes JSON Lines: numbers with all their digits, instants in UTC, and bytes in Base64.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StructArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datax_arrow_engine::convert::TextRenderer;
use datax_arrow_engine::{Batch, Input, JobContext, Logical, Rejection, Result, Want, Wants};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::compression::{Compression, Compressor};
use crate::output::{OutputColumns, Storing};
use crate::text_reader::{TextOptions, TextReader};
use crate::{ColumnList, Encoder, ReadFormat, WriteFormat};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct JsonWriteOptions {
    /// How each file is compressed.
    pub compress: Compression,
}

pub struct JsonWrite {
    compression: Compression,
    columns: OutputColumns,
}

impl JsonWrite {
    pub fn new(options: JsonWriteOptions, columns: OutputColumns) -> Self {
        Self { compression: options.compress, columns }
    }
}

impl WriteFormat for JsonWrite {
    fn column_list(&mut self) -> &mut dyn ColumnList {
        &mut self.columns
    }

    fn wants(&mut self, offered: &SchemaRef) -> Result<Wants> {
        let types = self.columns.wanted(offered)?;
        self.columns.check_names(offered)?;
        let want = |(index, wanted)| match Logical::of(offered.field(index)) {
            Some(Logical::Json | Logical::FromJson) if self.columns.keeps_logical_type(index) => {
                Want::Json
            }
            _ => Want::Type(wanted),
        };
        Ok(Wants::new(types.into_iter().enumerate().map(want).collect()))
    }

    fn encoder<'a>(
        &'a self,
        schema: &SchemaRef,
        sink: &'a mut (dyn Write + Send),
        job: &JobContext,
    ) -> Result<Box<dyn Encoder + 'a>> {
        let storing = self.columns.storing(schema, job)?;
        let record = Field::new_struct("record", storing.schema.fields().clone(), false);
        let renderer = TextRenderer::new(&record, None, job.conventions())?;
        let file = self.compression.encoder(sink)?;
        Ok(Box::new(JsonEncoder { storing, renderer, file, lines: Vec::new() }))
    }

    fn read_back(&self, job: &JobContext) -> Result<Box<dyn ReadFormat>> {
        Ok(Box::new(TextReader::new(TextOptions::of_lines(self.compression), job)?))
    }
}

struct JsonEncoder<'a> {
    storing: Storing,
    renderer: TextRenderer,
    file: Compressor<&'a mut (dyn Write + Send)>,
    lines: Vec<u8>,
}

impl Encoder for JsonEncoder<'_> {
    fn write(&mut self, batch: &Batch, input: &Input<'_>) -> Result<Vec<ArrayRef>> {
        let batch = self.storing.convert(batch, input)?;
        let mut rejections = Vec::new();
        let (mut fields, mut members) = (Vec::new(), Vec::new());
        for (index, array) in batch.records.columns().iter().enumerate() {
            let member = with_iso_times(array, index, &mut rejections)?;
            let field = batch.records.schema_ref().field(index).clone();
            fields.push(field.with_data_type(member.data_type().clone()));
            members.push(member);
        }
        let records = RecordBatch::try_new(Arc::new(Schema::new(fields)), members)?;
        input.reject(&batch, rejections.clone())?;
        let records = StructArray::from(Batch { records, ..batch }.without(&rejections)?.records);
        let objects = self.renderer.render(&records, 0, &mut Vec::new())?;
        self.lines.clear();
        for object in objects.iter().flatten() {
            self.lines.extend_from_slice(object.as_bytes());
            self.lines.push(b'\n');
        }
        self.file.write_all(&self.lines)?;
        Ok(vec![Arc::new(objects)])
    }

    fn size(&self) -> u64 {
        self.file.size()
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.file.finish()
    }
}

/// The job's own date formats would drop the zone of an instant, and JSON's readers expect ISO.
fn with_iso_times(
    array: &ArrayRef,
    column: usize,
    rejections: &mut Vec<Rejection>,
) -> Result<ArrayRef> {
    if !matches!(array.data_type(), DataType::Timestamp(..) | DataType::Date32) {
        return Ok(Arc::clone(array));
    }
    let as_text = |array: &ArrayRef| cast(array, &DataType::Utf8);
    if let Ok(text) = as_text(array) {
        return Ok(text);
    }
    let fits: Vec<bool> =
        (0..array.len()).map(|row| as_text(&array.slice(row, 1)).is_ok()).collect();
    rejections.extend((0..array.len()).filter(|row| !fits[*row]).map(|row| Rejection {
        row,
        column: Some(column),
        reason: "the date is too far away to be written".to_owned(),
    }));
    let unfit = arrow::compute::not(&fits.into())?;
    Ok(as_text(&arrow::compute::nullif(array, &unfit)?)?)
}
