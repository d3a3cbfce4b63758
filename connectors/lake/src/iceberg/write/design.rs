//! Works out the columns that a table will have, and which of the source's fills each.

use std::collections::HashSet;

use arrow::datatypes::{DataType, Field, SchemaRef};
use datax_arrow_engine::{DefinedSource, Error, JobContext, Logical, Result, Tag, Want, Wants};
use datax_arrow_formats::output::{natural_type, portable};
use serde_json::json;

use super::params::{MatchColumns, WriteMode, WriteParams};
use super::partitioning;
use crate::iceberg::catalog::TableName;
use crate::iceberg::read::find_column;
use crate::iceberg::spec::{Column, Metadata, Schema, Spec, Type};

pub(super) struct Design {
    /// The table's, once this job has added and widened columns.
    pub schema: Schema,
    pub last_column_id: i32,
    pub spec: Spec,
    /// For each of the source's columns, the position of the table's.
    pub targets: Vec<usize>,
    /// The positions of the columns that an upsert goes by.
    pub key: Vec<usize>,
    /// The columns that the table has before this job, if it is there.
    old_columns: Option<Vec<Column>>,
}

impl Design {
    pub fn new(
        table: Option<&Metadata>,
        offered: &SchemaRef,
        source: &dyn DefinedSource,
        params: &WriteParams,
        job: &JobContext,
    ) -> Result<(Self, Wants)> {
        table.map_or(Ok(()), check_writable)?;
        let mut design = Self {
            schema: table.map(|table| table.schema().clone()).unwrap_or_default(),
            last_column_id: table.map_or(0, |table| table.last_column_id),
            spec: Spec::default(),
            targets: Vec::new(),
            key: Vec::new(),
            old_columns: table.map(|table| table.schema().fields.clone()),
        };
        design.take_columns(offered, params, job)?;
        design.choose_key(offered, source, params, job)?;
        design.spec =
            partitioning::spec(&params.partition_by, &design.schema, table.map(Metadata::spec))
                .map_err(|error| error.key("partitionBy"))?;
        if params.write_mode == WriteMode::OverwritePartitions && design.spec.is_unpartitioned() {
            return Err(Error::new("the table has no partitions to overwrite")
                .key("writeMode")
                .help("replace all its rows with `overwrite`, or give a new table `partitionBy`"));
        }
        let want =
            |(field, at): (&_, &usize)| want(field, &design.schema.fields[*at], params.round);
        let wants = Wants::new(
            offered.fields().iter().map(AsRef::as_ref).zip(&design.targets).map(want).collect(),
        );
        Ok((design, wants))
    }

    fn take_columns(
        &mut self,
        offered: &SchemaRef,
        params: &WriteParams,
        job: &JobContext,
    ) -> Result<()> {
        let evolves = params.create_table != Some(false);
        let widens = params.widen_columns.unwrap_or(evolves && !job.guesses().has_guessed());
        let (mut seen, old_width) = (HashSet::new(), self.schema.fields.len());
        for (field, name) in offered.fields().iter().zip(self.target_names(offered, params)?) {
            let stored = field.as_ref().clone().with_data_type(natural_type(field));
            let columns = &mut self.schema.fields;
            let at = match find_column(columns, &name) {
                Ok(at) => at,
                Err(error) if !evolves => return Err(error),
                Err(_) => {
                    columns.push(Column::new(0, &name, type_of(&stored)));
                    columns.len() - 1
                }
            };
            if !seen.insert(at) {
                return Err(Error::new(format!("two columns are named `{name}`")).help(
                    "give each a name of its own in `column` (for `copy`, by `AS` in `--select`)",
                ));
            }
            if at < old_width {
                merge(&mut columns[at], type_of(&stored), (evolves, widens))?;
            }
            self.targets.push(at);
        }
        assign_ids(&mut self.schema.fields, &mut self.last_column_id);
        if self.schema.fields.is_empty() {
            return Err(Error::new("a new table needs a column, and the reader gives none"));
        }
        let is_upsert = params.write_mode == WriteMode::Upsert;
        // A source without files has no columns, and no rows.
        for (at, column) in
            self.schema.fields.iter().enumerate().filter(|_| !offered.fields().is_empty())
        {
            if !seen.contains(&at) && (column.required || is_upsert) {
                let need =
                    if column.required { "may not be null" } else { "an upsert would empty" };
                return Err(Error::new(format!(
                    "the source lacks the column `{}`, which {need}",
                    column.name
                ))
                .help("add it to the source's columns (for `copy`, in `--select`)"));
            }
        }
        Ok(())
    }

    /// The name in the table of each of the source's columns.
    fn target_names(&self, offered: &SchemaRef, params: &WriteParams) -> Result<Vec<String>> {
        let (own, columns) =
            (offered.fields().iter().map(|field| field.name().clone()), &self.schema.fields);
        if !params.column.is_empty() && params.column != ["*"] {
            let (listed, width) = (params.column.len(), own.len());
            if listed != width && width > 0 {
                return Err(Error::new(format!(
                    "it lists {listed} columns, but rows have {width}"
                ))
                .key("column")
                .help("list one for each of the reader's columns, in the same order"));
            }
            return Ok(params.column.iter().map(|name| name.trim().to_owned()).collect());
        }
        if params.match_columns == MatchColumns::Name {
            let own: Vec<String> = own.collect();
            let is_known = |name: &String| Schema::position(columns, name).is_some();
            if !columns.is_empty() && !own.is_empty() && !own.iter().any(is_known) {
                return Err(Error::new("the source and the table have no column name in common")
                    .help("name the source's columns as the table's, or set `matchColumns` to `position`"));
            }
            return Ok(own);
        }
        let by_position = |(at, name): (usize, String)| match Schema::position(columns, &name) {
            Some(other) if other != at => Err(Error::new(format!(
                "`{name}` is column {at} of the source, and column {other} of the table"
            ))
            .help("set `matchColumns` to `name`, or list the table's columns in `column`")),
            _ => Ok(columns.get(at).map_or(name, |column| column.name.clone())),
        };
        own.enumerate().map(by_position).collect()
    }

    fn choose_key(
        &mut self,
        offered: &SchemaRef,
        source: &dyn DefinedSource,
        params: &WriteParams,
        job: &JobContext,
    ) -> Result<()> {
        let (columns, is_upsert) = (&self.schema.fields, params.write_mode == WriteMode::Upsert);
        let can_identify =
            |at: &usize| !columns[*at].kind.is_nested() && !columns[*at].kind.is_floating();
        let named = params.primary_key.iter().flat_map(|names| names.split(','));
        self.key = named
            .map(|name| find_column(columns, name))
            .collect::<Result<_>>()
            .map_err(|it| it.key("primaryKey"))?;
        if let Some(captured) = job.captured() {
            self.key = captured.key.iter().map(|at| self.targets[*at]).collect();
        }
        if let Some(at) = self.key.iter().find(|at| !can_identify(at)) {
            let Column { name, kind, .. } = &columns[*at];
            return Err(Error::new(format!("`{name}` is a {kind}, which cannot identify a row"))
                .key("primaryKey"));
        }
        if self.key.is_empty() {
            let position = |id: &i32| columns.iter().position(|column| column.id == *id);
            self.key = self
                .schema
                .identifier_field_ids
                .iter()
                .map(position)
                .collect::<Option<_>>()
                .unwrap_or_default();
        }
        if self.key.is_empty()
            && (is_upsert || self.old_columns.is_none())
            && let Some(definition) = source.definition(job)?
            && let Some(primary) =
                definition.indexes.iter().find(|it| it.is_primary && it.is_plain())
        {
            let position = |name: &String| {
                Some(self.targets[offered.index_of(name).ok()?]).filter(can_identify)
            };
            self.key = primary.columns().map(position).collect::<Option<_>>().unwrap_or_default();
        }
        if is_upsert && self.key.is_empty() {
            return Err(Error::new(
                "an upsert needs a key, and neither the table nor the source has one",
            )
            .key("primaryKey")
            .help("name its columns (for `copy`, as in `--write primaryKey=id`)"));
        }
        if self.old_columns.is_none() {
            for at in &self.key {
                self.schema.fields[*at].required = true;
                self.schema.identifier_field_ids.push(self.schema.fields[*at].id);
            }
        }
        self.key.retain(|_| is_upsert);
        Ok(())
    }

    pub fn key_columns(&self) -> Vec<Column> {
        self.key.iter().map(|at| self.schema.fields[*at].clone()).collect()
    }

    pub fn changes_table(&self) -> bool {
        self.old_columns.as_ref() != Some(&self.schema.fields)
    }

    pub fn digest(&self) -> u64 {
        twox_hash::XxHash64::oneshot(
            0,
            json!([self.schema.fields, self.spec]).to_string().as_bytes(),
        )
    }

    /// What it changes, in the words of Spark's SQL.
    pub fn statements(&self, table: &TableName) -> Vec<String> {
        let spelt = |column: &Column| format!("{} {}", column.name, column.kind);
        let Some(old) = &self.old_columns else {
            let columns: Vec<String> = self.schema.fields.iter().map(spelt).collect();
            let partitions = match partitioning::spell(&self.spec, &self.schema) {
                none if none.is_empty() => none,
                fields => format!(" PARTITIONED BY ({fields})"),
            };
            return vec![format!(
                "CREATE TABLE {table} ({}) USING iceberg{partitions}",
                columns.join(", ")
            )];
        };
        let change = |(at, column): (usize, &Column)| match old.get(at) {
            None => Some(format!("ALTER TABLE {table} ADD COLUMN {}", spelt(column))),
            Some(same) if same == column => None,
            Some(_) => Some(format!(
                "ALTER TABLE {table} ALTER COLUMN {} TYPE {}",
                column.name, column.kind
            )),
        };
        self.schema.fields.iter().enumerate().filter_map(change).collect()
    }
}

pub(super) fn check_writable(table: &Metadata) -> Result<()> {
    if table.format_version != 2 {
        return Err(Error::new(format!(
            "the table has the format version {}, and only 2 is written",
            table.format_version
        ))
        .help("for version 1, have an engine set the table's property `format-version` to 2"));
    }
    match table.schema().fields.iter().find_map(|column| column.kind.unsupported()) {
        Some(kind) => Err(Error::new(format!(
            "the table has a column of the type {kind}, which cannot be written"
        ))),
        None if table.property("encryption.key-id").is_some() => {
            Err(Error::new("the table is encrypted")
                .help("write it with an engine that has the key"))
        }
        None => Ok(()),
    }
}

/// The type of a new column, whose parts have no ids yet. What Iceberg has no type for is text.
fn type_of(field: &Field) -> Type {
    let part = |name: &str, field: &Field| Column::new(0, name, type_of(field));
    match portable(field.data_type()) {
        DataType::Utf8 if Logical::of(field) == Some(Logical::Uuid) => Type::Uuid,
        DataType::Boolean => Type::Boolean,
        DataType::Int8 | DataType::Int16 | DataType::Int32 => Type::Int,
        DataType::Int64 => Type::Long,
        DataType::Float32 => Type::Float,
        DataType::Float64 => Type::Double,
        DataType::Decimal64(digits, scale) | DataType::Decimal128(digits, scale) => {
            Type::Decimal(digits, scale)
        }
        DataType::Date32 => Type::Date,
        DataType::Time32(_) | DataType::Time64(_) => Type::Time,
        DataType::Timestamp(_, zone) => {
            Type::Timestamp { is_instant: zone.is_some(), has_nanos: false }
        }
        DataType::Binary => Type::Binary,
        DataType::List(item) => Type::List(Box::new(part("element", &item))),
        DataType::Struct(members) if !members.is_empty() => {
            Type::Struct(members.iter().map(|member| part(member.name(), member)).collect())
        }
        DataType::Map(ref entries, _)
            if let DataType::Struct(pair) = entries.data_type()
                && let [key, value] = &pair[..] =>
        {
            Type::Map(Box::new([
                Column { required: true, ..part("key", key) },
                part("value", value),
            ]))
        }
        _ => Type::String,
    }
}

/// Changes `column` so that it holds values of the type `own`, as far as it `evolves` and `widens`.
fn merge(column: &mut Column, own: Type, (evolves, widens): (bool, bool)) -> Result<()> {
    if widens && column.kind.widens_to(&own) {
        column.kind = own;
        return Ok(());
    }
    match (&mut column.kind, own) {
        (Type::Struct(members), Type::Struct(own)) => {
            for member in own {
                match find_column(members, &member.name) {
                    Ok(at) => merge(&mut members[at], member.kind, (evolves, widens))?,
                    Err(_) if evolves => members.push(member),
                    Err(error) => return Err(error.at(format_args!("within `{}`", column.name))),
                }
            }
        }
        (Type::List(element), Type::List(own)) => merge(element, own.kind, (evolves, widens))?,
        (Type::Map(pair), Type::Map(own)) => {
            let [key, value] = *own;
            // Iceberg lets no key of a map change.
            merge(&mut pair[0], key.kind, (false, false))?;
            merge(&mut pair[1], value.kind, (evolves, widens))?;
        }
        (Type::Decimal(digits, scale), Type::Decimal(own_digits, own_scale))
            if widens && own_scale <= *scale =>
        {
            *digits = (own_digits + (*scale - own_scale) as u8).clamp(*digits, 38);
        }
        _ => {}
    }
    Ok(())
}

/// Gives ids to those that have none, in the order in which Iceberg's own library would.
fn assign_ids(columns: &mut [Column], last: &mut i32) {
    for column in columns.iter_mut().filter(|column| column.id == 0) {
        *last += 1;
        column.id = *last;
    }
    for column in columns {
        assign_ids(column.kind.parts_mut(), last);
    }
}

fn want(field: &Field, column: &Column, rounds: bool) -> Want {
    let data_type = column.field().data_type().clone();
    // DataX's `double` is text that stands for one.
    let is_double = Tag::of(field) == Some(Tag::Number) && column.kind == Type::Double;
    match natural_type(field) {
        // The task matches the members of structs by their names.
        own if own.is_nested() && column.kind.is_nested() => Want::Type(own),
        _ if rounds || is_double => Want::Type(data_type),
        _ => Want::Exactly(data_type),
    }
}
