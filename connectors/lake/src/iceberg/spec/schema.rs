//! Columns and their types, as JSON and in Arrow.

use std::fmt;

use arrow::datatypes::{DataType, Field, TimeUnit};
use datax_arrow_engine::{Logical, decimal_type};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case", tag = "type", rename = "struct")]
pub(crate) struct Schema {
    #[serde(default)]
    pub schema_id: i32,
    #[serde(default)]
    pub identifier_field_ids: Vec<i32>,
    pub fields: Vec<Column>,
}

/// A column, or a part of one.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Column {
    pub id: i32,
    pub name: String,
    pub required: bool,
    #[serde(rename = "type")]
    pub kind: Type,
    /// Its comment and its defaults.
    #[serde(flatten)]
    pub other: Map<String, Json>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(try_from = "Json", into = "Json")]
pub(crate) enum Type {
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Decimal(u8, i8),
    Date,
    Time,
    Timestamp {
        is_instant: bool,
        has_nanos: bool,
    },
    String,
    Uuid,
    Fixed(i32),
    Binary,
    /// It has only nulls.
    Unknown,
    Struct(Vec<Column>),
    List(Box<Column>),
    /// The key and the value.
    Map(Box<[Column; 2]>),
    /// Such as `variant`, whose values cannot be read.
    Other(String),
}

const NAMED: [(&str, Type); 15] = [
    ("boolean", Type::Boolean),
    ("int", Type::Int),
    ("long", Type::Long),
    ("float", Type::Float),
    ("double", Type::Double),
    ("date", Type::Date),
    ("time", Type::Time),
    ("timestamp", Type::Timestamp { is_instant: false, has_nanos: false }),
    ("timestamptz", Type::Timestamp { is_instant: true, has_nanos: false }),
    ("timestamp_ns", Type::Timestamp { is_instant: false, has_nanos: true }),
    ("timestamptz_ns", Type::Timestamp { is_instant: true, has_nanos: true }),
    ("string", Type::String),
    ("uuid", Type::Uuid),
    ("binary", Type::Binary),
    ("unknown", Type::Unknown),
];

impl Schema {
    /// The column or the part of one with this id.
    pub fn find(&self, id: i32) -> Option<&Column> {
        self.fields.iter().find_map(|column| column.find(id))
    }

    /// The position of the column with this name, or else of one that differs only in letter case.
    pub fn position(columns: &[Column], name: &str) -> Option<usize> {
        let alike = || columns.iter().position(|it| it.name.to_lowercase() == name.to_lowercase());
        columns.iter().position(|column| column.name == name).or_else(alike)
    }
}

impl Column {
    pub fn new(id: i32, name: &str, kind: Type) -> Self {
        Self { id, name: name.to_owned(), required: false, kind, other: Map::new() }
    }

    pub fn find(&self, id: i32) -> Option<&Self> {
        if self.id == id {
            return Some(self);
        }
        self.kind.parts().iter().find_map(|part| part.find(id))
    }

    /// The column as it travels between plugins.
    pub fn field(&self) -> Field {
        self.marked(Field::new(&self.name, self.kind.arrow(Self::field), true))
    }

    /// The column as a data file has it.
    pub fn stored_field(&self) -> Field {
        let data_type = match self.kind {
            Type::Fixed(bytes) => DataType::FixedSizeBinary(bytes),
            _ => self.kind.arrow(|part| part.stored_field().with_nullable(!part.required)),
        };
        let id = [(PARQUET_FIELD_ID_META_KEY.to_owned(), self.id.to_string())];
        let id = std::collections::HashMap::from(id);
        self.marked(Field::new(&self.name, data_type, true).with_metadata(id))
    }

    fn marked(&self, field: Field) -> Field {
        if self.kind == Type::Uuid { Logical::Uuid.mark(field) } else { field }
    }
}

impl Type {
    pub fn parts(&self) -> &[Column] {
        match self {
            Self::Struct(members) => members,
            Self::List(element) => std::slice::from_ref(element),
            Self::Map(pair) => &pair[..],
            _ => &[],
        }
    }

    pub fn parts_mut(&mut self) -> &mut [Column] {
        match self {
            Self::Struct(members) => members,
            Self::List(element) => std::slice::from_mut(element),
            Self::Map(pair) => &mut pair[..],
            _ => &mut [],
        }
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Struct(_) | Self::List(_) | Self::Map(_))
    }

    pub fn is_floating(&self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    /// The name of a type in it whose values cannot be read.
    pub fn unsupported(&self) -> Option<&str> {
        match self {
            Self::Other(name) => Some(name),
            _ => self.parts().iter().find_map(|part| part.kind.unsupported()),
        }
    }

    /// Whether a column may change from this type to `wider`, with its old files as they are.
    pub fn widens_to(&self, wider: &Self) -> bool {
        match (self, wider) {
            (Self::Int, Self::Long) | (Self::Float, Self::Double) => true,
            (Self::Decimal(digits, scale), Self::Decimal(more, same)) => {
                digits < more && scale == same
            }
            _ => false,
        }
    }

    fn arrow(&self, field_of: impl Fn(&Column) -> Field) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Int => DataType::Int32,
            Self::Long => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal(digits, scale) => decimal_type(*digits, *scale).unwrap_or(DataType::Null),
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp { is_instant, has_nanos } => DataType::Timestamp(
                if *has_nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond },
                is_instant.then(|| "UTC".into()),
            ),
            Self::String | Self::Uuid => DataType::Utf8,
            Self::Fixed(_) | Self::Binary => DataType::Binary,
            Self::Unknown | Self::Other(_) => DataType::Null,
            Self::Struct(members) => DataType::Struct(members.iter().map(field_of).collect()),
            Self::List(element) => DataType::List(field_of(element).with_name("item").into()),
            Self::Map(pair) => {
                let pair = vec![field_of(&pair[0]).with_nullable(false), field_of(&pair[1])];
                DataType::Map(Field::new_struct("entries", pair, false).into(), false)
            }
        }
    }

    fn named(name: &str) -> Self {
        let inside = |start: &str, end: char| name.strip_prefix(start)?.strip_suffix(end);
        let decimal = || {
            let (digits, scale) = inside("decimal(", ')')?.split_once(',')?;
            let (digits, scale) = (digits.trim().parse().ok()?, scale.trim().parse().ok()?);
            let is_valid = (1..=38).contains(&digits) && (0..=digits as i8).contains(&scale);
            is_valid.then_some(Self::Decimal(digits, scale))
        };
        let fixed = || inside("fixed[", ']')?.trim().parse().ok().filter(|bytes| *bytes > 0);
        let plain = NAMED.into_iter().find(|(known, _)| *known == name).map(|(_, kind)| kind);
        plain.or_else(decimal).or(fixed().map(Self::Fixed)).unwrap_or(Self::Other(name.to_owned()))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal(digits, scale) => write!(f, "decimal({digits}, {scale})"),
            Self::Fixed(bytes) => write!(f, "fixed[{bytes}]"),
            Self::Other(name) => f.write_str(name),
            Self::List(element) => write!(f, "list<{}>", element.kind),
            Self::Map(pair) => write!(f, "map<{}, {}>", pair[0].kind, pair[1].kind),
            Self::Struct(members) => {
                let members = members.iter().map(|it| format!("{}: {}", it.name, it.kind));
                write!(f, "struct<{}>", members.collect::<Vec<_>>().join(", "))
            }
            _ => f.write_str(NAMED.iter().find(|(_, kind)| kind == self).map_or("", |it| it.0)),
        }
    }
}

impl TryFrom<Json> for Type {
    type Error = serde_json::Error;

    fn try_from(json: Json) -> Result<Self, Self::Error> {
        let part = |name: &str| {
            let required = json.get(format!("{name}-required")).unwrap_or(&Json::Bool(true));
            let id = &json[format!("{name}-id")];
            Column::deserialize(
                json!({"id": id, "name": name, "required": required, "type": json[name]}),
            )
        };
        Ok(match (json.as_str(), json["type"].as_str()) {
            (Some(name), _) => Self::named(name),
            (_, Some("list")) => Self::List(Box::new(part("element")?)),
            (_, Some("map")) => Self::Map(Box::new([part("key")?, part("value")?])),
            _ => Self::Struct(Vec::deserialize(&json["fields"])?),
        })
    }
}

impl From<Type> for Json {
    fn from(kind: Type) -> Self {
        match kind {
            Type::Struct(members) => json!({"type": "struct", "fields": members}),
            Type::List(element) => json!({
                "type": "list",
                "element-id": element.id, "element": element.kind, "element-required": element.required,
            }),
            Type::Map(pair) => json!({
                "type": "map",
                "key-id": pair[0].id, "key": pair[0].kind,
                "value-id": pair[1].id, "value": pair[1].kind, "value-required": pair[1].required,
            }),
            primitive => primitive.to_string().into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schema_goes_back_to_the_json_that_it_came_from() {
        let map = json!({"type": "map", "key-id": 4, "key": "fixed[3]", "value-id": 5,
            "value": "decimal(9, 2)", "value-required": false});
        let list =
            json!({"type": "list", "element-id": 3, "element": map, "element-required": true});
        let json = json!({"type": "struct", "schema-id": 7, "identifier-field-ids": [1], "fields": [
            {"id": 1, "name": "a", "required": true, "type": "timestamptz", "doc": "when"},
            {"id": 2, "name": "b", "required": false, "type": list},
            {"id": 6, "name": "c", "required": false, "type": "decimal(99,1)"},
        ]});
        let schema = Schema::deserialize(&json).unwrap();
        assert_eq!(json!(schema), json);
        assert_eq!(schema.find(5).unwrap().kind, Type::Decimal(9, 2));
        assert_eq!(schema.fields[2].kind.unsupported(), Some("decimal(99,1)"));
    }
}
