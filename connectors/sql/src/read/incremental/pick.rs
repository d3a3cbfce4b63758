//! Reads new rows that lie among old ones.

use std::sync::Arc;

use arrow::compute::filter_record_batch;
use arrow::datatypes::Schema;
use datax_arrow_engine::{Error, Result, Timing, Want, Wants};
use serde::{Deserialize, Serialize};

use super::cursor::aliased;
use super::fingerprints::{Fingerprints, Wanted};
use super::position::Columns;
use crate::connection::{Connection, Scan, Sink};
use crate::read::selection::Selection;

/// The rows with these fingerprints, among those that meet a condition.
#[derive(Clone, Deserialize, Serialize)]
pub(in crate::read) struct Pick {
    condition: String,
    columns: Columns,
    rows: Fingerprints,
}

impl Pick {
    /// `None` if there are no `rows`.
    pub(super) fn new(condition: String, columns: &Columns, rows: Fingerprints) -> Option<Self> {
        let content = if rows.needs_content() { columns.content.clone() } else { Vec::new() };
        let columns = Columns { id: columns.id.clone(), content };
        (!rows.is_empty()).then_some(Self { condition, columns, rows })
    }

    /// As [`Connection::scan`] of the job's own columns, whose `query` is not used.
    pub fn scan(
        &self,
        (selection, filter): (&Selection, Option<&str>),
        own: &Scan<'_>,
        connection: &mut dyn Connection,
        sink: &mut Sink<'_>,
    ) -> Result<()> {
        let list = aliased(self.columns.id.iter().chain(&self.columns.content));
        let table = selection.table.as_deref().unwrap_or_default();
        let more = connection.describe(&format!("SELECT {list} FROM {table}"))?;
        let more = more.iter().map(|column| Arc::new((column.deliver)(&column.field, &Want::Any)));
        let width = own.schema.fields().len();
        let schema =
            Arc::new(Schema::new(Vec::from_iter(own.schema.fields().iter().cloned().chain(more))));
        let mut wants: Wants = own.wants.clone();
        wants.columns.resize(schema.fields().len(), Want::Any);
        let query = selection.query_with(&list, filter, &self.condition);

        let _timing = Timing::of(&query);
        let (mut wanted, own_columns) = (Wanted::new(&self.rows), Vec::from_iter(0..width));
        connection.scan(
            &Scan { query: &query, schema: &schema, wants: &wants },
            &mut |records, mut rejections| {
                if records.num_columns() != schema.fields().len() {
                    return Err(Error::new("its columns changed while the job ran")
                        .help("run the job again"));
                }
                let is_picked = wanted
                    .pick(&Fingerprints::of(&records.columns()[width..], self.columns.id.len())?);
                rejections.retain(|it| {
                    is_picked.value(it.row) && it.column.is_none_or(|column| column < width)
                });
                for rejection in &mut rejections {
                    rejection.row = is_picked.slice(0, rejection.row).true_count();
                }
                let picked = filter_record_batch(&records.project(&own_columns)?, &is_picked)?;
                if picked.num_rows() == 0 { Ok(()) } else { sink(picked, rejections) }
            },
        )
    }
}
