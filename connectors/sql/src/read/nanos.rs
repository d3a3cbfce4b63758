//! Chooses a type for times that can be finer than a microsecond.
//!
//! No Arrow type holds them all: nanoseconds span only the years 1677 to 2262, and 9999-12-31 is a
//! common value. So the server is asked what the column holds. A later value that does not fit is dirty.

use arrow::datatypes::{DataType, TimeUnit};
use datax_arrow_engine::{ErrorKind, Result};

use crate::connection::{Connection, SourceColumn};
use crate::schema::quoted;

/// Gives the `columns` of `query` nanoseconds if they need them, and text if those are too short.
pub(super) fn choose_types(
    columns: &mut [SourceColumn],
    query: &str,
    connection: &mut dyn Connection,
    quote: char,
) -> Result<()> {
    let mut fine: Vec<_> = columns.iter_mut().filter(|column| column.may_have_nanos).collect();
    let mut questions = Vec::new();
    for SourceColumn { field, .. } in fine.iter().map(|column| &**column) {
        let name = quoted(field.name(), quote);
        let Some(has_nanos) = connection.has_nanos(&name) else { return Ok(()) };
        let is_far_off = match field.data_type() {
            DataType::Timestamp(..) => format!(
                "{name} NOT BETWEEN {} AND {}",
                connection.time_literal("1677-09-23 00:00:00"),
                connection.time_literal("2262-04-10 00:00:00")
            ),
            _ => "1 = 0".to_owned(),
        };
        questions
            .extend([has_nanos, is_far_off].map(|it| format!("MAX(CASE WHEN {it} THEN 1 END)")));
    }
    if questions.is_empty() {
        return Ok(());
    }
    let answers =
        match connection.query(&format!("SELECT {} FROM ({query}\n) q", questions.join(", "))) {
            // Not every query can stand inside another.
            Err(error) if error.kind() == ErrorKind::Fatal => return Ok(()),
            rows => rows?.concat(),
        };
    for (column, [has_nanos, is_far_off]) in fine.iter_mut().zip(answers.as_chunks().0) {
        if has_nanos.is_some() {
            let data_type = finer(column.field.data_type(), is_far_off.is_some());
            column.field = column.field.clone().with_data_type(data_type);
        }
    }
    Ok(())
}

fn finer(micros: &DataType, is_far_off: bool) -> DataType {
    match micros {
        DataType::Timestamp(..) if is_far_off => DataType::Utf8,
        DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Nanosecond, zone.clone()),
        DataType::Time64(_) => DataType::Time64(TimeUnit::Nanosecond),
        DataType::Duration(_) => DataType::Duration(TimeUnit::Nanosecond),
        other => other.clone(),
    }
}
