//! Streams the rows of a query as batches.

use std::fmt::{Display, Write};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringBuilder};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Field, Float32Type, Float64Type, Schema, SchemaRef,
};
use datax_arrow_engine::convert::{Charset, ColumnSettings, Conventions, Converter, TextRenderer};
use datax_arrow_engine::{
    BATCH_BYTES, Error, Rejection, Result, Tag, WALL_CLOCK, Want, instant_type,
};
use datax_arrow_sql::connection::{Scan, Sink};
use mysql_common::packets::Column;

use super::client::{Done, Reply};
use super::decode::{Decoder, Protocol};
use super::error::CANNOT_PREPARE;
use super::session::Session;
use super::types::Kind;
use super::zone;

/// How the `TIMESTAMP` columns that are wanted as instants arrive.
#[derive(Clone, Copy)]
pub(super) enum Instants {
    /// As wall clocks that are so many microseconds ahead of UTC.
    Shifted(i64),
    /// Also as numbers, after the query's own columns.
    Appended,
}

pub(super) fn run(session: &mut Session, scan: &Scan<'_>, sink: &mut Sink<'_>) -> Result<()> {
    session.restore_names()?;
    let fields = scan.schema.fields();
    let is_instant = |field: &Field| *field.data_type() == instant_type();
    let offset = match fields.iter().any(|field| is_instant(field)) {
        true => zone::fixed_offset(session)?,
        false => Some(0),
    };
    if let Some(offset) = offset {
        return stream(session, scan, Instants::Shifted(offset), sink);
    }

    let columns = session.columns_of(scan.query)?;
    let timestamps =
        columns.iter().zip(fields).filter(|(column, _)| Kind::of(column) == Kind::Timestamp);
    let (instants, wall_clocks): (Vec<_>, Vec<_>) =
        timestamps.partition(|(_, field)| is_instant(field));
    let instants: Vec<&Column> = instants.into_iter().map(|(column, _)| column).collect();
    if let Some(query) = zone::with_epochs(session, scan.query, &instants)? {
        return stream(session, &Scan { query: &query, ..*scan }, Instants::Appended, sink);
    }

    const REMEDY: &str = "choose an offset in `session`, as by `SET time_zone = '+00:00'`";
    if let Some((_, field)) = wall_clocks.first() {
        let name = field.name();
        let cause =
            format!("this query cannot give `{name}` as a wall clock and also give instants");
        return Err(Error::new(cause).help(REMEDY));
    }
    let pinned = zone::pin(session)?;
    if pinned.has_seasons && !zone::gives_same_rows(session, scan.query, &columns, &pinned)? {
        return Err(Error::new(
            "this query gives exact instants only at a fixed offset, which may change the times that it names or computes",
        )
        .help(REMEDY));
    }
    stream(session, scan, Instants::Shifted(pinned.offset), sink)?;
    session.client.run(&format!("SET time_zone = {}", pinned.original)).map(drop)
}

fn stream(
    session: &mut Session,
    scan: &Scan<'_>,
    instants: Instants,
    sink: &mut Sink<'_>,
) -> Result<()> {
    let Scan { query, schema, wants } = *scan;
    let mut statement = None;
    if !session.options.compatible_only || rounded_float(session, query, schema)?.is_some() {
        match session.client.prepare(query)? {
            Ok(prepared) => statement = Some(prepared),
            Err(server_error) if !CANNOT_PREPARE.contains(&server_error.code) => {
                return Err(server_error.into());
            }
            Err(_) => {
                if let Some(name) = rounded_float(session, query, schema)? {
                    return Err(Error::new(format!(
                        "the server would round the FLOAT `{name}` to six digits"
                    ))
                    .help(format!("in `column`, write `{name} + 0e0`")));
                }
            }
        }
    }
    let (client, encoding) = (&mut session.client, session.options.mandatory_encoding);
    if encoding.is_some() {
        client.run("SET character_set_results = NULL")?;
    }
    let (reply, protocol) = match &statement {
        Some(statement) => (client.execute(statement)??, Protocol::Binary),
        None => (client.ask(query.as_bytes())??, Protocol::Text),
    };
    let Reply::Rows(columns) = reply else { return Err(changed()) };
    let wants = wants.columns.iter().chain(std::iter::repeat(&Want::Any));
    let kinds: Vec<Kind> =
        columns.iter().zip(wants).map(|(column, want)| Kind::of(column).in_form(want)).collect();
    let shaper = Shaper::new(&kinds, schema, instants)?;
    let mut decoder = Decoder::new(kinds, protocol, encoding.map(transcoder).transpose()?)?;
    decoder.rejects_zero_dates = session.options.rejects_zero_dates;

    // Nulls take no room on the wire, but do in a column.
    let most_rows = BATCH_BYTES / (4 * columns.len());
    let (mut rows, mut has_more) = (Vec::new(), true);
    while has_more {
        has_more = client.next_rows(&mut rows, most_rows)?;
        if !rows.is_empty() {
            let mut rejections = Vec::new();
            let arrays = decoder.decode(client.wire.socket.kept(), &rows, &mut rejections)?;
            sink(shaper.shape(arrays, &mut rejections)?, rejections)?;
        }
    }
    client.finish(Ok(Reply::Done(Done::default())))??;
    statement.map_or(Ok(()), |statement| client.close(&statement))?;
    encoding.map_or(Ok(()), |_| client.run("SET character_set_results = utf8mb4").map(drop))
}

/// The name of a `FLOAT` column of `query`, unless the server shows that its text keeps all digits.
fn rounded_float(session: &mut Session, query: &str, schema: &Schema) -> Result<Option<String>> {
    let may_be_float = |field: &Arc<Field>| {
        *field.data_type() == DataType::Float32 || Tag::of(field) == Some(Tag::Number)
    };
    if !schema.fields().iter().any(may_be_float) {
        return Ok(None);
    }
    let columns = session.columns_of(query)?;
    let Some(float) = columns.iter().find(|it| Kind::of(it) == Kind::Number(DataType::Float32))
    else {
        return Ok(None);
    };
    let shown = session.client.try_list("SELECT CAST(16777215 AS FLOAT) AS n")?.unwrap_or_default();
    let is_exact = shown.get(0, "n").and_then(|text| text.parse().ok()) == Some(16_777_215_f64);
    Ok((!is_exact).then(|| float.name_str().into_owned()))
}

fn transcoder(charset: Charset) -> Result<TextRenderer> {
    let (encoding, time_zone) = (charset.to_string(), Some("UTC".to_owned()));
    let conventions =
        Conventions::new(&ColumnSettings { encoding, time_zone, ..Default::default() })?;
    TextRenderer::new(&Field::new("", DataType::Binary, true), None, &Arc::new(conventions))
}

/// Makes the decoded columns into those that the job was promised.
pub(super) struct Shaper {
    instants: Instants,
    kinds: Vec<Kind>,
    schema: SchemaRef,
    /// For computed columns, which a server may give another type when it runs the query.
    converter: Converter,
}

impl Shaper {
    pub fn new(kinds: &[Kind], promised: &Schema, instants: Instants) -> Result<Self> {
        let (mut fields, mut wants, mut width) = (Vec::new(), Vec::new(), promised.fields().len());
        for (field, kind) in promised.fields().iter().zip(kinds) {
            let (given, wanted) = (kind.data_type(), field.data_type());
            let is_instant = given == WALL_CLOCK && *wanted == instant_type();
            if !is_instant && !fits_or_is_rejected(&given, wanted) {
                return Err(changed());
            }
            width += usize::from(is_instant && matches!(instants, Instants::Appended));
            // To name the type of JSON would make it plain text.
            wants.push(if given == *wanted { Want::Any } else { Want::Type(wanted.clone()) });
            fields.push(match is_instant || (given.is_floating() && *wanted == DataType::Utf8) {
                true => field.as_ref().clone(),
                false => field.as_ref().clone().with_data_type(given),
            });
        }
        if kinds.len() != width {
            return Err(changed());
        }
        let schema = Arc::new(Schema::new(fields));
        Ok(Self {
            instants,
            kinds: kinds.to_vec(),
            converter: Converter::new(&schema, &wants, &Arc::default())?,
            schema,
        })
    }

    pub fn shape(
        &self,
        arrays: Vec<ArrayRef>,
        rejections: &mut Vec<Rejection>,
    ) -> Result<RecordBatch> {
        let (records, unfit) = self.converter.convert(&self.records(arrays)?)?;
        rejections.extend(unfit);
        Ok(records)
    }

    fn records(&self, mut arrays: Vec<ArrayRef>) -> Result<RecordBatch> {
        let mut epochs = arrays.split_off(self.schema.fields().len()).into_iter();
        for ((array, field), kind) in arrays.iter_mut().zip(self.schema.fields()).zip(&self.kinds) {
            *array = match (array.data_type(), self.instants) {
                (given, _) if given == field.data_type() => continue,
                (DataType::Float32, _) => shortest_text::<Float32Type>(array)?,
                (DataType::Float64, _) => shortest_text::<Float64Type>(array)?,
                (_, Instants::Shifted(offset)) => zone::from_wall_clocks(array, offset),
                _ => zone::from_epochs(
                    &epochs.next().ok_or_else(changed)?,
                    *kind == Kind::TimestampOrZero,
                )?,
            };
        }
        Ok(RecordBatch::try_new(self.schema.clone(), arrays)?)
    }
}

fn shortest_text<T: ArrowPrimitiveType<Native: Display>>(floats: &ArrayRef) -> Result<ArrayRef> {
    let mut texts = StringBuilder::with_capacity(floats.len(), 8 * floats.len());
    for float in floats.as_primitive::<T>() {
        float.map_or(Ok(()), |float| write!(texts, "{float}")).map_err(Error::new)?;
        texts.append_option(float.map(|_| ""));
    }
    Ok(Arc::new(texts.finish()))
}

/// Whether the conversion changes no value.
fn fits_or_is_rejected(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    let scale = |data_type: &DataType| match data_type {
        Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => Some(*scale),
        _ => data_type.is_integer().then_some(0),
    };
    match (from, to) {
        (Null, _) | (Float32, Float64) | (Utf8, Binary) | (Binary, Utf8) => true,
        (_, Utf8) if from.is_numeric() => true,
        _ => from == to || scale(from).zip(scale(to)).is_some_and(|(from, to)| from <= to),
    }
}

fn changed() -> Error {
    Error::new("its columns are not those that the server described at the start of the job")
        .help("run the job again, and give a computed column its type with `CAST`")
}
