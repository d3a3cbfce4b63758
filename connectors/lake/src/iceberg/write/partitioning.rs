//! `partitionBy`, and the partition of each row.

use std::hash::{Hash, Hasher};

use arrow::array::RecordBatch;
use datax_arrow_engine::{Error, Rejection, Result};
use indexmap::{Equivalent, IndexSet};

use crate::iceberg::read::find_column;
use crate::iceberg::spec::{Partition, PartitionField, Schema, Spec, Transform, Value, Values};

const FIRST_FIELD_ID: i32 = 1000;

/// The spec that the job's `entries` describe. A table that is there keeps its `own`.
pub(super) fn spec(entries: &[String], schema: &Schema, own: Option<&Spec>) -> Result<Spec> {
    let mut fields: Vec<PartitionField> = Vec::new();
    for text in entries.iter().flat_map(|entry| outside_parentheses(entry, schema)) {
        let field = parse(text.trim(), schema, FIRST_FIELD_ID + fields.len() as i32)?;
        let repeats = |it: &PartitionField| {
            it.name == field.name
                || (it.source_id == field.source_id
                    && it.transform.is_of_time()
                    && field.transform.is_of_time())
        };
        if fields.iter().any(repeats) {
            return Err(Error::new(format!("`{}` repeats an earlier entry", text.trim()))
                .help("keep one of them"));
        }
        fields.push(field);
    }
    let wished = Spec { spec_id: 0, fields };
    let spec = own.unwrap_or(&wished);
    if !wished.fields.is_empty() && spell(spec, schema) != spell(&wished, schema) {
        return Err(Error::new(format!("the table is partitioned by ({})", spell(spec, schema)))
            .help("leave it out, or have an engine change the table's partitions"));
    }
    for field in spec.fields.iter().filter(|field| field.transform != Transform::Void) {
        let source = schema.fields.iter().find(|column| column.id == field.source_id);
        if source.and_then(|source| field.transform.result(&source.kind)).is_none() {
            let of = source.map_or("a part of a struct".to_owned(), |it| {
                format!("`{}`, which is a {}", it.name, it.kind)
            });
            return Err(Error::new(format!("`{}` cannot be applied to {of}", field.transform))
                .help("choose another transform, or give the column another type"));
        }
    }
    Ok(spec.clone())
}

/// The parts of `a, bucket(16, b)`.
fn outside_parentheses<'a>(entry: &'a str, schema: &Schema) -> Vec<&'a str> {
    let (is_name, mut depth) = (Schema::position(&schema.fields, entry).is_some(), 0);
    let is_end = |character| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        character == ',' && depth == 0 && !is_name
    };
    entry.split(is_end).collect()
}

fn parse(text: &str, schema: &Schema, field_id: i32) -> Result<PartitionField> {
    let call = text.strip_suffix(')').and_then(|call| call.split_once('('));
    let (word, arguments) = call
        .filter(|_| Schema::position(&schema.fields, text).is_none())
        .unwrap_or(("identity", text));
    let word = word.trim().to_lowercase();
    let (name, transform) = match arguments.split_once(',').filter(|_| word != "identity") {
        Some((number, name)) if number.trim().parse::<u32>().is_ok() => {
            (name, format!("{word}[{number}]"))
        }
        Some((name, number)) => (name, format!("{word}[{number}]")),
        None => (arguments, word.trim_end_matches('s').to_owned()),
    };
    let (column, transform) =
        (&schema.fields[find_column(&schema.fields, name)?], Transform::from(transform));
    let mut name = match &transform {
        Transform::Unknown(_) | Transform::Void => {
            return Err(Error::new(format!("`{text}` is no partition transform"))
                .help("use a column, `year(c)`, `month(c)`, `day(c)`, `hour(c)`, `bucket(16, c)` or `truncate(4, c)`"));
        }
        Transform::Identity => column.name.clone(),
        Transform::Bucket(_) => format!("{}_bucket", column.name),
        Transform::Truncate(_) => format!("{}_trunc", column.name),
        of_time => format!("{}_{of_time}", column.name),
    };
    // Only a copy of a column may have its name.
    while transform != Transform::Identity && Schema::position(&schema.fields, &name).is_some() {
        name.push('_');
    }
    Ok(PartitionField { name, transform, source_id: column.id, field_id })
}

/// As `partitionBy` would have it.
pub(super) fn spell(spec: &Spec, schema: &Schema) -> String {
    let spelt = |field: &PartitionField| {
        let name = schema.find(field.source_id).map_or("", |column| &column.name);
        Some(match &field.transform {
            Transform::Void => return None,
            Transform::Identity => name.to_owned(),
            Transform::Bucket(count) => format!("bucket({count}, {name})"),
            Transform::Truncate(width) => format!("truncate({width}, {name})"),
            other => format!("{other}({name})"),
        })
    };
    spec.fields.iter().filter_map(spelt).collect::<Vec<_>>().join(", ")
}

/// The partitions that a task has met. Each one's number is its position.
#[derive(Default)]
pub(super) struct Partitions(pub IndexSet<Partition>);

/// A row's partition, which still borrows from its batch.
struct Borrowed<'a>(&'a [Option<Value<'a>>]);

impl Hash for Borrowed<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl Equivalent<Partition> for Borrowed<'_> {
    fn equivalent(&self, known: &Partition) -> bool {
        self.0 == &known[..]
    }
}

impl Partitions {
    /// The number of the partition of each row that has one. The others are rejected.
    pub fn assign(
        &mut self,
        records: &RecordBatch,
        (spec, schema): (&Spec, &Schema),
        rejections: &mut Vec<Rejection>,
    ) -> Result<Vec<usize>> {
        let mut sources = Vec::new();
        for PartitionField { transform, source_id, .. } in &spec.fields {
            let at = schema
                .fields
                .iter()
                .position(|it| it.id == *source_id && *transform != Transform::Void);
            let source = at.and_then(|at| {
                Some((at, &schema.fields[at].kind, transform.result(&schema.fields[at].kind)?))
            });
            let with_values = |(at, kind, result)| {
                Values::new(records.column(at), kind).map(|it| (at, it, transform, kind, result))
            };
            sources.push(source.map(with_values).transpose()?);
        }
        let (mut numbers, mut partition) = (Vec::with_capacity(records.num_rows()), Vec::new());
        'rows: for row in 0..records.num_rows() {
            partition.clear();
            for source in &sources {
                let Some((Some(value), (at, _, transform, kind, result))) =
                    source.as_ref().map(|it| (it.1.get(row), it))
                else {
                    partition.push(None);
                    continue;
                };
                let Some(value) = transform.apply(value, kind).filter(|value| value.fits(result))
                else {
                    let reason = format!(
                        "the value is out of the range of the partition transform `{transform}`"
                    );
                    rejections.push(Rejection { row, column: Some(*at), reason });
                    continue 'rows;
                };
                partition.push(Some(value));
            }
            let owned =
                || partition.iter().map(|value| value.clone().map(Value::into_owned)).collect();
            numbers.push(
                self.0
                    .get_index_of(&Borrowed(&partition))
                    .unwrap_or_else(|| self.0.insert_full(owned()).0),
            );
        }
        Ok(numbers)
    }
}
