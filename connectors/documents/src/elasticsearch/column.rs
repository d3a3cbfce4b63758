//! One of the writer's columns: its mapping, and its values as JSON.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringArray};
use arrow::compute::cast;
use arrow::compute::kernels::numeric::{add, mul, sub};
use arrow::datatypes::{DataType, Field, Int64Type, TimeUnit};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use datax_arrow_engine::convert::{Conventions, DatePattern, TextParser, TextRenderer, Zone};
use datax_arrow_engine::{DeclaredType, Error, Rejection, Result, Want};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value as Json, json};

use crate::splitter::Splitter;

#[derive(Clone, Deserialize, JsonSchema)]
pub(super) struct Column {
    /// The field's name. `pk` is the id, whatever its type.
    pub name: String,
    /// One of the server's types; or `id`, `routing`, `parent` or `version`, which are not stored as fields.
    #[serde(rename = "type")]
    kind: String,
    /// Whether the text is split into an array, at `splitter`.
    #[serde(default)]
    array: bool,
    /// Whether those items become numbers, if the type is one.
    #[serde(default, rename = "dstArray")]
    dst_array: bool,
    /// Whether the text is a JSON array.
    #[serde(default)]
    json_array: bool,
    /// How a date is spelt in the source's text.
    format: Option<String>,
    /// The zone of a date that has none. By default the job's.
    timezone: Option<Zone>,
    /// Sends a date's text as it is, and puts `format` in the mapping.
    #[serde(default)]
    origin: bool,
    /// With `origin`, the mapping's format.
    #[serde(rename = "dstFormat")]
    dst_format: Option<String>,
    /// For an id: the columns that it is made of, which are then not stored.
    #[serde(default, rename = "combineFields")]
    pub combine_fields: Vec<String>,
    /// What stands between those. Default `-`.
    #[serde(rename = "combineFieldsValueSeparator")]
    pub combine_separator: Option<String>,
    /// For the mapping.
    analyzer: Option<Json>,
    /// For the mapping.
    doc_values: Option<Json>,
    /// For the mapping.
    dynamic: Option<Json>,
    /// For the mapping.
    eager_global_ordinals: Option<Json>,
    /// For the mapping.
    fields: Option<Json>,
    /// For the mapping.
    ignore_above: Option<Json>,
    /// For the mapping.
    index: Option<Json>,
    /// For the mapping.
    index_options: Option<Json>,
    /// For the mapping.
    norms: Option<Json>,
    /// For the mapping.
    precision: Option<Json>,
    /// For the mapping.
    tree: Option<Json>,
    /// All else for the mapping.
    #[serde(default)]
    other_params: Map<String, Json>,
}

/// What a value is in a document.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Whole,
    Real,
    Boolean,
    Date,
    Binary,
    Json,
    Text,
}

impl Column {
    /// In lower case.
    pub fn kind(&self) -> String {
        if self.name == "pk" { "id".to_owned() } else { self.kind.trim().to_lowercase() }
    }

    pub fn is_metadata(&self) -> bool {
        ["id", "routing", "parent", "version"].contains(&self.kind().as_str())
    }

    pub fn mapping(&self) -> Json {
        let format = self
            .dst_format
            .as_ref()
            .or(self.format.as_ref())
            .filter(|_| self.origin)
            .map(|format| json!(format));
        let options = [
            ("analyzer", &self.analyzer),
            ("doc_values", &self.doc_values),
            ("dynamic", &self.dynamic),
            ("eager_global_ordinals", &self.eager_global_ordinals),
            ("fields", &self.fields),
            ("format", &format),
            ("ignore_above", &self.ignore_above),
            ("index", &self.index),
            ("index_options", &self.index_options),
            ("norms", &self.norms),
            ("precision", &self.precision),
            ("tree", &self.tree),
        ];
        let given =
            options.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value.clone()?)));
        Json::Object(
            [("type".to_owned(), self.kind().into())]
                .into_iter()
                .chain(given)
                .chain(self.other_params.clone())
                .collect(),
        )
    }

    fn form(&self) -> Form {
        match self.kind().as_str() {
            _ if self.json_array => Form::Json,
            "long" | "integer" | "short" | "byte" => Form::Whole,
            "double" | "float" | "half_float" | "scaled_float" | "unsigned_long" => Form::Real,
            "boolean" => Form::Boolean,
            "date" | "date_nanos" if !self.origin => Form::Date,
            "binary" => Form::Binary,
            "object" | "nested" | "geo_shape" | "flattened" | "flat_object" | "join"
            | "dense_vector" | "knn_vector" => Form::Json,
            range if range.ends_with("_range") && range != "ip_range" => Form::Json,
            _ => Form::Text,
        }
    }
}

/// Writes a column's values, which [`Self::texts`] has made, into documents.
pub(super) struct Encoder {
    /// The name as JSON, and a colon.
    pub key: String,
    form: Form,
    /// With the form of the items.
    splitter: Option<(Splitter, Form)>,
    format: Option<DatePattern>,
    zone: Option<Zone>,
    keeps_fractions: bool,
}

impl Encoder {
    pub fn new(column: &Column, splitter: &Splitter) -> Result<Self> {
        let form = column.form();
        let item = if column.dst_array && matches!(form, Form::Whole | Form::Real) {
            Form::Real
        } else {
            Form::Text
        };
        let format =
            column.format.as_ref().filter(|_| form == Form::Date).map(|format| format.parse());
        Ok(Self {
            key: format!("{}:", json!(column.name)),
            form: if column.array { Form::Text } else { form },
            splitter: column.array.then(|| (splitter.clone(), item)),
            format: format.transpose().map_err(|error: Error| error.key("format"))?,
            zone: column.timezone.clone(),
            keeps_fractions: !column.origin && !column.is_metadata(),
        })
    }

    pub fn want(&self, offered: &Field) -> Want {
        match self.form {
            Form::Whole => Want::Type(DataType::Int64),
            Form::Boolean => Want::Type(DataType::Boolean),
            Form::Date if offered.data_type().is_temporal() => Want::Any,
            _ => Want::Text,
        }
    }

    /// A date becomes ISO 8601, with the offset of the job's zone. Text without a `format` is left to the server.
    pub fn texts(
        &self,
        array: &ArrayRef,
        at: usize,
        conventions: &Arc<Conventions>,
        rejections: &mut Vec<Rejection>,
    ) -> Result<StringArray> {
        let render = |array: &ArrayRef, format, rejections: &mut _| {
            let renderer = TextRenderer::new(
                &Field::new("", array.data_type().clone(), true),
                format,
                conventions,
            )?;
            if self.keeps_fractions { renderer.with_fractions() } else { renderer }
                .render(array, at, rejections)
        };
        let times = match (self.form, array.data_type(), &self.format) {
            (Form::Binary, DataType::Binary, _) => {
                return Ok(array
                    .as_binary::<i32>()
                    .iter()
                    .map(|bytes| bytes.map(|bytes| BASE64_STANDARD.encode(bytes)))
                    .collect());
            }
            (Form::Date, DataType::Date32 | DataType::Timestamp(..), _) => array.clone(),
            (Form::Date, _, Some(format)) => {
                let parser = TextParser::new(
                    "",
                    &DeclaredType::Timestamp,
                    Some(format),
                    &Want::Any,
                    conventions,
                )?;
                parser.parse(&render(array, None, rejections)?, at, rejections)?
            }
            _ => return render(array, None, rejections),
        };
        let is_instant = matches!(times.data_type(), DataType::Timestamp(_, Some(_)));
        let in_micros = |is_instant: bool| {
            DataType::Timestamp(TimeUnit::Microsecond, is_instant.then(|| "UTC".into()))
        };
        let micros = cast(&cast(&times, &in_micros(is_instant))?, &DataType::Int64)?;
        let (micros, zone) =
            (micros.as_primitive::<Int64Type>(), self.zone.as_ref().unwrap_or(conventions.zone()));
        let instants = micros.unary_opt::<_, Int64Type>(|micros| {
            if is_instant { Some(micros) } else { zone.to_instant(micros) }
        });
        for row in (0..times.len()).filter(|row| times.is_valid(*row) && instants.is_null(*row)) {
            rejections.push(Rejection {
                row,
                column: Some(at),
                reason: format!("the clocks of {zone} never show that time"),
            });
        }
        if let DataType::Timestamp(TimeUnit::Nanosecond, _) = times.data_type() {
            let nanos = cast(&times, &DataType::Int64)?;
            let nanos = nanos.as_primitive::<Int64Type>();
            if nanos.iter().flatten().any(|nanos| nanos % 1000 != 0) {
                // The zone moves a time by whole microseconds.
                let shifts = mul(&sub(&instants, micros)?, &Int64Array::new_scalar(1000))?;
                let in_nanos = DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into()));
                let pattern = "yyyy-MM-dd'T'HH:mm:ss.SSSSSSSSSXXX".parse()?;
                return render(
                    &cast(&add(nanos, &shifts)?, &in_nanos)?,
                    Some(&pattern),
                    rejections,
                );
            }
        }
        let has_micros = instants.iter().flatten().any(|micros| micros % 1000 != 0);
        let pattern = if has_micros {
            "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX"
        } else {
            "yyyy-MM-dd'T'HH:mm:ss.SSSXXX"
        }
        .parse()?;
        render(&cast(&instants, &in_micros(true))?, Some(&pattern), rejections)
    }

    pub fn push(&self, text: &str, out: &mut Vec<u8>) -> Result<(), String> {
        let Some((splitter, form)) = &self.splitter else {
            return push_value(self.form, text, out);
        };
        out.push(b'[');
        for (index, item) in splitter.split(text).enumerate() {
            out.extend((index > 0).then_some(b','));
            push_value(*form, item, out)?;
        }
        out.push(b']');
        Ok(())
    }
}

fn push_value(form: Form, text: &str, out: &mut Vec<u8>) -> Result<(), String> {
    let json = || serde_json::from_str::<&RawValue>(text).map(RawValue::get);
    match form {
        Form::Whole | Form::Boolean => out.extend_from_slice(text.as_bytes()),
        Form::Real | Form::Json if text.trim().is_empty() => out.extend_from_slice(b"null"),
        // Its own digits stay, where JSON can spell them so.
        Form::Real => match (text.trim().parse::<f64>(), json()) {
            (Ok(real), Ok(digits)) if real.is_finite() => out.extend_from_slice(digits.as_bytes()),
            (Ok(real), _) if real.is_finite() => drop(write!(out, "{real:?}")),
            _ => return Err(format!("`{text:.60}` is not a finite number")),
        },
        // A line break would end the document, and in valid JSON it is only white space.
        Form::Json => {
            let json = json().map_err(|error| format!("`{text:.60}` is not JSON: {error}"))?;
            out.extend(json.bytes().filter(|byte| !matches!(byte, b'\n' | b'\r')));
        }
        Form::Date | Form::Binary | Form::Text => push_string(text, out),
    }
    Ok(())
}

pub(super) fn push_string(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("a Vec takes any write");
}
