//! The columns by which files tell changes apart.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use crate::{Error, Result, Transform, Transformed, Want};

const FIELDS: [(&str, DataType); 4] = [
    ("_op", DataType::Utf8),
    ("_position", DataType::Int64),
    ("_sequence", DataType::Int64),
    ("_unchanged", DataType::Utf8),
];

/// Adds them to the rows of a snapshot.
pub(crate) struct LogColumns {
    schema: SchemaRef,
    /// The snapshot's, which is taken after the types are agreed.
    offset: Arc<AtomicU64>,
}

impl LogColumns {
    pub fn new(input: &Schema, offset: Arc<AtomicU64>) -> Result<Self> {
        for (name, _) in FIELDS {
            if input.fields().iter().any(|field| field.name().eq_ignore_ascii_case(name)) {
                return Err(Error::new(format!("a log of changes has its own column `{name}`"))
                    .help("give the source's column another name, by `AS` in `--select`"));
            }
        }
        Ok(Self { schema: extended(input), offset })
    }
}

fn extended(input: &Schema) -> SchemaRef {
    let own = FIELDS.map(|(name, data_type)| Arc::new(Field::new(name, data_type, true)));
    Arc::new(Schema::new([&input.fields()[..], &own].concat()))
}

/// `records` with the four columns after its own.
pub(crate) fn append(records: &RecordBatch, columns: [ArrayRef; 4]) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new(
        extended(records.schema_ref()),
        [records.columns(), &columns].concat(),
    )?)
}

impl Transform for LogColumns {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn negotiate(&mut self, output: &[Want], input: &mut [Want]) {
        input.clone_from_slice(&output[..input.len()]);
    }

    fn receive(&mut self, delivered: &SchemaRef) -> Result<()> {
        self.schema = extended(delivered);
        Ok(())
    }

    fn apply(&self, records: &RecordBatch) -> Result<Transformed> {
        let (rows, offset) = (records.num_rows(), self.offset.load(Ordering::Relaxed));
        let columns: [ArrayRef; 4] = [
            Arc::new(StringArray::new_repeated("load", rows)),
            Arc::new(Int64Array::from_value(offset as i64, rows)),
            Arc::new(Int64Array::from_value(0, rows)),
            Arc::new(StringArray::new_null(rows)),
        ];
        Ok(Transformed { records: append(records, columns)?, kept: None, rejections: Vec::new() })
    }
}
