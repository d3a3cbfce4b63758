//! Compares documents field by field, by the JSON that `_source` has for each.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringBuilder};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datax_arrow_engine::{JobContext, Result, Transform, Transformed, Transformer};
use serde_json::Value as Json;

use super::cluster::parse;
use super::reader::Members;

/// What is compared. As a transformer, it takes the columns `_id` and `_source`.
#[derive(Clone)]
pub(super) struct Comparison {
    pub fields: Vec<String>,
    pub has_ids: bool,
    /// Whether the server spells documents anew, as it does those that it updates.
    pub is_respelt: bool,
}

/// Gathers documents, as one column for each field and then one for the id.
pub(super) struct Documents<'a> {
    comparison: &'a Comparison,
    columns: Vec<StringBuilder>,
}

impl Comparison {
    pub fn documents(&self) -> Documents<'_> {
        Documents {
            comparison: self,
            columns: self.names().map(|_| StringBuilder::new()).collect(),
        }
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(String::as_str).chain(self.has_ids.then_some("_id"))
    }
}

impl Documents<'_> {
    pub fn add(&mut self, id: &str, source: &[u8]) -> Result<()> {
        let Comparison { fields, is_respelt, .. } = self.comparison;
        let members: Members<'_> = parse(source)?;
        for (name, column) in fields.iter().zip(&mut self.columns) {
            match members.get(name.as_str()).map(|json| json.get()) {
                Some(json) if *is_respelt => {
                    column.append_value(parse::<Json>(json.as_bytes())?.to_string())
                }
                json => column.append_option(json),
            }
        }
        if let Some(ids) = self.columns.get_mut(fields.len()) {
            ids.append_value(id);
        }
        Ok(())
    }

    pub fn finish(self) -> Vec<ArrayRef> {
        self.columns.into_iter().map(|mut column| Arc::new(column.finish()) as ArrayRef).collect()
    }
}

impl Transformer for Comparison {
    fn compile(&self, _: &SchemaRef, _: &JobContext) -> Result<Box<dyn Transform>> {
        Ok(Box::new(self.clone()))
    }
}

impl Transform for Comparison {
    fn schema(&self) -> SchemaRef {
        let fields = self.names().map(|name| Field::new(name, DataType::Utf8, true));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    fn apply(&self, records: &RecordBatch) -> Result<Transformed> {
        let [ids, sources] = [0, 1].map(|index| records.column(index).as_string::<i32>());
        let mut documents = self.documents();
        for row in 0..records.num_rows() {
            documents.add(ids.value(row), sources.value(row).as_bytes())?;
        }
        let records = RecordBatch::try_new(self.schema(), documents.finish())?;
        Ok(Transformed { records, kept: None, rejections: Vec::new() })
    }
}
