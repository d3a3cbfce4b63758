//! The Arrow type of each PostgreSQL type. The server describes a domain as its base type.

use crate::types::Column;
use arrow::datatypes::{DataType, Field, Fields};
use datax_arrow_engine::{Logical, Tag, Want, decimal_type};
use datax_arrow_sql::connection::SourceColumn;
use postgres_types::{Kind, Type};

use crate::types::arrow_type;

/// The type of a column that is not simply left as the server prints it.
fn decoded_type(column: &Column) -> Option<DataType> {
    match column.sql_type {
        Type::NUMERIC => declared_decimal(column.modifier).or(Some(DataType::Utf8)),
        Type::JSON => Some(DataType::Utf8),
        _ => arrow_type(&column.sql_type),
    }
}

/// A negative scale shows as one above 1,000, and is left to text like the others that do not fit.
fn declared_decimal(modifier: i32) -> Option<DataType> {
    let shape = u32::try_from(modifier.checked_sub(4)?).ok()?;
    decimal_type((shape >> 16).try_into().ok()?, (shape & 0xFFFF).try_into().ok()?)
}

/// `field` with the mark of the type that its text stands for.
fn with_logical_type(field: Field, sql_type: &Type) -> Field {
    match *sql_type {
        Type::UUID => Logical::Uuid.mark(field),
        Type::JSON | Type::JSONB => Logical::Json.mark(field),
        _ => field,
    }
}

/// The type of the items, if `column` holds arrays that are printed with braces and commas.
pub(super) fn array_items(column: &Column) -> Option<&Type> {
    match (&column.sql_type, column.sql_type.kind()) {
        (&Type::INT2_VECTOR | &Type::OID_VECTOR | &Type::BOX_ARRAY, _) => None,
        // PostGIS puts colons between them.
        (_, Kind::Array(items)) if !matches!(items.name(), "geometry" | "geography") => Some(items),
        _ => None,
    }
}

fn list_type(column: &Column, items: &Type, dimensions: usize) -> DataType {
    let data_type = match *items {
        Type::NUMERIC => declared_decimal(column.modifier),
        // Spark and Hive have no time of day.
        Type::TIME => None,
        _ => arrow_type(items),
    };
    let data_type = match data_type {
        Some(DataType::Decimal64(precision, scale)) => DataType::Decimal128(precision, scale),
        None | Some(DataType::Decimal256(..)) => DataType::Utf8,
        Some(other) => other,
    };
    let item = with_logical_type(Field::new_list_field(data_type, true), items);
    (1..dimensions).fold(DataType::List(item.into()), |list, _| DataType::new_list(list, true))
}

/// `dimensions` are those that the table declares for an array.
pub(super) fn source_column(column: &Column, dimensions: usize) -> SourceColumn {
    let sql_type = &column.sql_type;
    let data_type = match *sql_type {
        Type::OID => DataType::Int64,
        _ => decoded_type(column).unwrap_or(DataType::Utf8),
    };
    let field = Field::new(&column.name, data_type, true);
    let field = match array_items(column) {
        Some(items) => Logical::Array.mark_folded(field, list_type(column, items, dimensions)),
        None => with_logical_type(field, sql_type),
    };
    let splittable = !matches!(*sql_type, Type::BOOL | Type::JSON | Type::OID)
        && (decoded_type(column).is_some() || *sql_type == Type::UUID);
    match *sql_type {
        Type::NUMERIC | Type::MONEY if *field.data_type() == DataType::Utf8 => SourceColumn {
            field: number_text(&field, Tag::Decimal),
            deliver: SourceColumn::natural,
            splittable,
            may_have_nanos: false,
        },
        Type::NUMERIC => {
            SourceColumn { field, deliver: deliver_decimal, splittable, may_have_nanos: false }
        }
        Type::FLOAT4 | Type::FLOAT8 => {
            SourceColumn { field, deliver: deliver_float, splittable, may_have_nanos: false }
        }
        _ if wkb_of(column, "").is_some() => {
            SourceColumn { field, deliver: deliver_geometry, splittable, may_have_nanos: false }
        }
        _ => SourceColumn {
            field,
            deliver: SourceColumn::natural,
            splittable,
            may_have_nanos: false,
        },
    }
}

/// A decimal cannot hold NaN, so it goes as text to the targets that can.
fn deliver_decimal(field: &Field, want: &Want) -> Field {
    match want {
        Want::Text
        | Want::Number
        | Want::Type(DataType::Utf8)
        | Want::Type(DataType::Float32 | DataType::Float64)
        | Want::Exactly(DataType::Float32 | DataType::Float64) => number_text(field, Tag::Decimal),
        _ => field.clone(),
    }
}

/// As in DataX, the text of a float is the server's.
fn deliver_float(field: &Field, want: &Want) -> Field {
    match want {
        Want::Text | Want::Type(DataType::Utf8) => number_text(field, Tag::Number),
        _ => field.clone(),
    }
}

fn deliver_geometry(field: &Field, want: &Want) -> Field {
    if *want == Want::Wkb { field.clone().with_data_type(DataType::Binary) } else { field.clone() }
}

/// If `column` holds geometry, the expression for the WKB of a value with this `name`.
fn wkb_of(column: &Column, name: &str) -> Option<String> {
    match column.sql_type.name() {
        "point" => Some(format!("decode('0000000001', 'hex') || point_send({name})")),
        // PostGIS prints it in hexadecimal.
        "geometry" | "geography" => Some(format!("decode(nullif(concat({name}), ''), 'hex')")),
        _ => None,
    }
}

fn number_text(field: &Field, tag: Tag) -> Field {
    tag.mark(Field::new(field.name(), DataType::Utf8, true))
}

/// `query`, with each column that we cannot decode into its field turned into one that we can.
pub(super) fn decodable(query: &str, columns: &[Column], fields: &Fields) -> String {
    let names: Vec<String> = (0..columns.len()).map(|index| format!("c{index}")).collect();
    let expression = |(index, name): (usize, &String)| {
        let (column, is_bytes) = (&columns[index], *fields[index].data_type() == DataType::Binary);
        match column.sql_type {
            // Its own text depends on the server's locale.
            Type::MONEY => format!("{name}::numeric"),
            _ if is_bytes => wkb_of(column, name).unwrap_or_else(|| name.clone()),
            _ => name.clone(),
        }
    };
    let expressions: Vec<String> = names.iter().enumerate().map(expression).collect();
    if expressions == names {
        return query.to_owned();
    }
    format!("SELECT {} FROM ({query}\n) AS q ({})", expressions.join(", "), names.join(", "))
}
