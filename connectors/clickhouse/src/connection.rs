//! A session as the core uses it: statements, scans and what the catalogue says.

use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field};
use datax_arrow_engine::{BATCH_BYTES, Error, Rejection, Result, Timing, Want};
use datax_arrow_engine::{ErrorKind, JobContext};
use datax_arrow_sql::connection::{
    Connection, Keys, Scan, Server, Sink, SourceColumn, TableColumn, TableFacts, Target,
    TargetSpec, TextRows,
};
use datax_arrow_sql::schema::{parse_name, rows};
use datax_arrow_sql::url::without;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::client::Endpoint;
use super::client::explain;
use super::decode::Decoder;
use super::session::{Column, Session};
use super::target::Table;
use super::types::{Shape, Type, arguments};
use super::{escaped, unescaped};

impl Server for Endpoint {
    fn connect(&self, job: &JobContext) -> Result<Box<dyn Connection>> {
        let mut outcome = Err(Error::new("the URL names no host"));
        for client in self.clients(job) {
            outcome = Session::open(client);
            if !outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Transient) {
                break;
            }
        }
        Ok(Box::new(outcome?))
    }
}

impl Connection for Session {
    fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.client.set_timeout(timeout);
    }

    /// The server would forget a session's settings after an idle minute, so they go with each request.
    fn execute(&mut self, sql: &str) -> Result<()> {
        let _timing = Timing::of(sql);
        let Some(settings) =
            without(sql.trim_start(), "SET").filter(|rest| rest.starts_with(char::is_whitespace))
        else {
            return self.client.post(&[], sql.into())?.bytes().map(drop);
        };
        for setting in arguments(settings) {
            let (name, value) = setting
                .split_once('=')
                .ok_or_else(|| Error::new("it sets no value").help("write `SET name = value`"))?;
            self.client.set(name.trim(), &unescaped(value.trim()));
        }
        self.query("SELECT 1").map(drop)
    }

    fn query(&mut self, sql: &str) -> Result<TextRows> {
        let _timing = Timing::of(sql);
        #[derive(Deserialize)]
        struct Reply {
            data: Vec<Vec<Box<RawValue>>>,
            exception: Option<String>,
        }
        let body = self.client.post(&[("default_format", "JSONCompact")], sql.into())?.bytes()?;
        let broken = |_| {
            Error::new(format!(
                "the reply is not ClickHouse's: {}",
                String::from_utf8_lossy(&body[body.len().saturating_sub(500)..])
            ))
        };
        let Reply { data, exception } = serde_json::from_slice(&body).map_err(broken)?;
        let text = |value: &RawValue| {
            serde_json::from_str(value.get()).unwrap_or_else(|_| Some(value.get().to_owned()))
        };
        let rows = data.iter().map(|row| row.iter().map(|value| text(value)).collect());
        exception.map_or_else(|| Ok(rows.collect()), |message| Err(explain(Error::new(message))))
    }

    fn literal(&self, text: &str) -> String {
        escaped(text, '\'')
    }

    fn describe(&mut self, query: &str) -> Result<Vec<SourceColumn>> {
        let source = |Column { name, kind, .. }: Column| {
            let field = kind.field(&name);
            let deliver = match kind.shape {
                Shape::Instant { .. } => SourceColumn::on_server_clock,
                Shape::String | Shape::FixedString(_) => bytes_on_request,
                _ => SourceColumn::natural,
            };
            let is_ordered =
                field.data_type().is_integer() || *field.data_type() == DataType::Date32;
            SourceColumn {
                field,
                deliver,
                splittable: is_ordered || matches!(kind.shape, Shape::String),
                may_have_nanos: false,
            }
        };
        Ok(self.columns_of(&format!("({query}\n)"))?.into_iter().map(source).collect())
    }

    fn scan(&mut self, scan: &Scan<'_>, sink: &mut Sink<'_>) -> Result<()> {
        let (columns, fields) =
            (self.columns_of(&format!("({}\n)", scan.query))?, scan.schema.fields());
        let changed =
            || Error::new("its columns changed while the job ran").help("run the job again");
        let is_same = |(column, field): (&Column, &std::sync::Arc<Field>)| match (
            &column.kind.shape,
            field.data_type(),
        ) {
            (Shape::Instant { .. }, DataType::Timestamp(..))
            | (Shape::String | Shape::FixedString(_), DataType::Binary) => true,
            (_, data_type) => column.kind.field("").data_type() == data_type,
        };
        if columns.len() != fields.len() || !columns.iter().zip(fields).all(is_same) {
            return Err(changed());
        }
        let mut decoder = Decoder(
            self.client
                .post(&[("default_format", "Native")], with_casts(scan.query, &columns).into())?,
        );
        while let Some(count) = decoder.start_block(fields.len())? {
            let (mut arrays, mut rejections) = (Vec::new(), Vec::new());
            for (index, (Column { kind, .. }, field)) in columns.iter().zip(fields).enumerate() {
                let (sent, mut faults) =
                    (Type::parse(&decoder.start_column()?, &self.zone)?, Vec::new());
                if count > 0 && layout(&sent) != layout(kind) {
                    return Err(changed());
                }
                arrays.push(decoder.column(kind, field.data_type(), count, &mut faults)?);
                let reason =
                    "it is not UTF-8; a target of bytes takes it, and so does `hex()` in `column`";
                rejections.extend(faults.into_iter().map(|row| Rejection {
                    row,
                    column: Some(index),
                    reason: reason.to_owned(),
                }));
            }
            send_in_batches(
                &RecordBatch::try_new(scan.schema.clone(), arrays)?,
                &rejections,
                sink,
            )?;
        }
        Ok(())
    }

    fn inspect(&mut self, table: &str) -> Result<TableFacts> {
        let Some(name) = parse_name(table, false) else { return Ok(TableFacts::default()) };
        let database =
            name.schema.map_or("currentDatabase()".to_owned(), |name| self.literal(&name));
        let own = format!("database = {database} AND table = {}", self.literal(&name.name));
        let sql = format!(
            "SELECT sum(data_uncompressed_bytes), sum(rows) FROM system.parts WHERE active AND {own}"
        );
        // A user need not be allowed to see these.
        let [bytes, count] =
            rows(self, &sql).ok().and_then(|mut rows| rows.pop()).unwrap_or_default();
        let sql = format!(
            "SELECT primary_key FROM system.tables WHERE {}",
            own.replacen(" AND table = ", " AND name = ", 1)
        );
        let key = rows::<1>(self, &sql).unwrap_or_default().concat().concat();
        let first = arguments(&key).next().map(unescaped);
        let key = self
            .columns_of(table)?
            .into_iter()
            .find(|column| Some(&column.name) == first.as_ref() && !column.kind.is_nullable);
        Ok(TableFacts {
            bytes: bytes.parse().ok(),
            rows: count.parse().ok(),
            key: key.map(|key| escaped(&key.name, '`')),
            ..TableFacts::default()
        })
    }

    /// A `MATERIALIZED` column is stored, and may hold what no other does, such as a time of arrival.
    fn table_columns(&mut self, table: &str) -> Result<Vec<TableColumn>> {
        let described = match rows::<3>(self, &format!("DESCRIBE TABLE {table}")) {
            // The statement that needs the table says what is wrong with it.
            Err(error) if error.kind() == ErrorKind::Fatal => Vec::new(),
            described => described?,
        };
        let stored =
            described.into_iter().filter(|[.., kind]| kind != "ALIAS" && kind != "EPHEMERAL");
        let column = |[name, _, kind]: [String; 3]| {
            let is_generated = kind == "MATERIALIZED";
            TableColumn { name, is_hidden: is_generated, is_generated }
        };
        Ok(stored.map(column).collect())
    }

    fn row_policy(&mut self, table: &str) -> Result<Option<String>> {
        let Some(name) = parse_name(table, false) else { return Ok(None) };
        let database =
            name.schema.map_or("currentDatabase()".to_owned(), |name| self.literal(&name));
        let sql = format!(
            "WITH arrayPushBack(enabledRoles(), currentUser()) AS own SELECT short_name FROM system.row_policies \
             WHERE database = {database} AND table IN ({}, '') AND select_filter != '1' \
             AND (hasAny(apply_to_list, own) OR apply_to_all AND NOT hasAny(apply_to_except, own))",
            self.literal(&name.name)
        );
        match rows(self, &sql) {
            // A user need not be allowed to see them.
            Err(error) if error.kind() == ErrorKind::Fatal => Ok(None),
            policies => Ok(policies?.pop().map(|[name]| name)),
        }
    }

    fn sample_keys(
        &mut self,
        Keys { table, column, condition }: &Keys<'_>,
        share: f64,
    ) -> Result<Vec<String>> {
        let chosen = format!("rand() < {}", (share * 2_f64.powi(32)).ceil());
        let sql = format!(
            "SELECT {column} FROM {table} WHERE {condition} AND {chosen} ORDER BY {column}"
        );
        let is_number =
            self.describe(&sql)?.iter().all(|column| column.field.data_type().is_integer());
        let keys = self.query(&sql)?.into_iter().flatten().flatten();
        let whole =
            keys.filter(|key| key.len() < 200 && !key.contains(char::REPLACEMENT_CHARACTER));
        Ok(whole.map(|key| if is_number { key } else { self.literal(&key) }).collect())
    }

    fn target(&mut self, spec: &TargetSpec<'_>) -> Result<Box<dyn Target + '_>> {
        Ok(Box::new(Table::open(self, spec)?))
    }
}

/// A `String` holds any bytes.
fn bytes_on_request(field: &Field, want: &Want) -> Field {
    match want {
        Want::Type(DataType::Binary) => field.clone().with_data_type(DataType::Binary),
        _ => field.clone(),
    }
}

/// The same for all types whose values are read alike. `Native` leaves zones and some names out.
fn layout(kind: &Type) -> String {
    match &kind.shape {
        Shape::Array(item) | Shape::Map(item) => format!("[{}]", layout(item)),
        Shape::Tuple(members) => members.iter().map(|(_, member)| layout(member) + ",").collect(),
        Shape::Instant { digits, .. } => format!("{digits:?} {}", kind.is_nullable),
        Shape::Fixed(width, _) => format!("{width} {}", kind.is_nullable),
        _ => kind.name_for_reading(),
    }
}

/// The query, with the server turning each column into a type that is read here.
fn with_casts(query: &str, columns: &[Column]) -> String {
    let needs_cast =
        |column: &Column| column.is_wrapped || column.kind.name_for_reading() != column.kind.name;
    if !columns.iter().any(needs_cast) {
        return query.to_owned();
    }
    let expression = |column: &Column| match (escaped(&column.name, '`'), needs_cast(column)) {
        (name, true) => format!("CAST({name}, {})", escaped(&column.kind.name_for_reading(), '\'')),
        (name, false) => name,
    };
    format!(
        "SELECT {} FROM ({query}\n)",
        columns.iter().map(expression).collect::<Vec<_>>().join(", ")
    )
}

/// A block has up to 65,000 rows, however wide they are.
fn send_in_batches(
    block: &RecordBatch,
    rejections: &[Rejection],
    sink: &mut Sink<'_>,
) -> Result<()> {
    let length = block
        .num_rows()
        .div_ceil(block.get_array_memory_size().div_ceil(2 * BATCH_BYTES).max(1))
        .max(1);
    (0..block.num_rows()).step_by(length).try_for_each(|start| {
        let own =
            rejections.iter().filter(|rejection| (start..start + length).contains(&rejection.row));
        let own =
            own.map(|rejection| Rejection { row: rejection.row - start, ..rejection.clone() });
        sink(block.slice(start, length.min(block.num_rows() - start)), own.collect())
    })
}
