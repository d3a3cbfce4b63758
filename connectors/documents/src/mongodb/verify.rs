//! Compares documents field by field, each by its type and its bytes as BSON has them.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryBuilder, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use bson::RawDocument;
use datax_arrow_engine::{
    BATCH_BYTES, Batch, Error, JobContext, Origin, Output, Reader, Result, Source, Split,
    SplitAdvice,
};
use serde_json::Value as Json;

use super::collection::{Collection, document_of};
use super::reader::MongoReader;

/// Gathers the fields of documents, as one column for each name.
pub(super) struct Fields<'a> {
    names: &'a [String],
    columns: Vec<BinaryBuilder>,
    is_found: Vec<bool>,
    bytes: usize,
}

impl<'a> Fields<'a> {
    pub fn new(names: &'a [String]) -> Self {
        let columns = names.iter().map(|_| BinaryBuilder::new()).collect();
        Self { names, columns, is_found: vec![false; names.len()], bytes: 0 }
    }

    /// A field that it lacks is null. One that has no column, such as an `_id` that the server has
    /// made, is passed over.
    pub fn add(&mut self, document: &RawDocument) -> Result<()> {
        // A document starts with its length, and a field with its type and its name.
        let (mut start, mut expected) = (4, 0);
        self.is_found.fill(false);
        for element in document.iter_elements() {
            let element = element.map_err(Error::new)?;
            let name = element.key().as_str();
            let end = start + name.len() + 2 + element.size();
            let index = match self.names.get(expected) {
                Some(next) if next == name => Some(expected),
                _ => self.names.iter().position(|own| own == name),
            };
            if let Some(index) = index.filter(|index| !self.is_found[*index]) {
                self.columns[index].append_value(&document.as_bytes()[start..end]);
                (self.is_found[index], expected) = (true, index + 1);
            }
            start = end;
        }
        for (column, is_found) in self.columns.iter_mut().zip(&self.is_found) {
            if !is_found {
                column.append_null();
            }
        }
        self.bytes += document.as_bytes().len() + 4 * self.names.len();
        Ok(())
    }

    pub fn take(&mut self) -> Vec<ArrayRef> {
        self.bytes = 0;
        self.columns.iter_mut().map(|column| Arc::new(column.finish()) as ArrayRef).collect()
    }
}

/// Reads a collection as [`Fields`].
pub(super) struct StoredFields {
    documents: MongoReader,
    label: String,
    names: Vec<String>,
}

impl StoredFields {
    pub fn new(collection: Collection, names: Vec<String>) -> Self {
        Self {
            label: collection.label(),
            documents: MongoReader::of_whole_documents(collection),
            names,
        }
    }
}

impl Reader for StoredFields {
    type Split = Json;

    fn init(&mut self, _: &JobContext) -> Result<SchemaRef> {
        let fields = self.names.iter().map(|name| Field::new(name, DataType::Binary, true));
        Ok(Arc::new(Schema::new(fields.collect::<Vec<_>>())))
    }

    fn split(&self, advice: SplitAdvice, job: &JobContext) -> Result<Vec<Split<Json>>> {
        self.documents.split(advice, job)
    }

    fn read(&self, range: Json, output: &mut Output<'_>) -> Result<()> {
        let (job, schema, mut fields) = (output.job(), output.schema(), Fields::new(&self.names));
        let (label, mut sent) = (Source::rows(&self.label), 0);
        let mut send = |fields: &mut Fields<'_>| {
            let records = RecordBatch::try_new(schema.clone(), fields.take())?;
            let origin = Origin::consecutive(&label, sent + 1);
            sent += records.num_rows() as u64;
            output.send(Batch { records, origin })
        };
        self.documents.find(document_of(range)?, 0, job, |document| {
            fields.add(document)?;
            if fields.bytes >= BATCH_BYTES { send(&mut fields) } else { Ok(()) }
        })?;
        if fields.bytes > 0 { send(&mut fields) } else { Ok(()) }
    }
}
