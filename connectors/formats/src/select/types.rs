//! The Arrow types that columns are read as, and how those of several files are reconciled.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};
use datax_arrow_engine::{Logical, decimal_type};

/// The type in which a column is offered to the engine.
pub(super) fn offered(decoded: &DataType) -> DataType {
    use DataType::*;
    match decoded {
        Timestamp(TimeUnit::Second | TimeUnit::Millisecond, zone) => {
            Timestamp(TimeUnit::Microsecond, zone.clone())
        }
        Decimal128(p, s) | Decimal256(p, s) => decimal_type(*p, *s).unwrap_or(decoded.clone()),
        FixedSizeBinary(_) => Binary,
        Float16 => Float32,
        other => relaxed(other),
    }
}

/// A type that holds the values of both offered types and means the same, if there is one.
pub(super) fn common(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    let digits = |data_type: &DataType| match *data_type {
        Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => {
            Some((i16::from(p) - i16::from(s), s))
        }
        _ => data_type
            .primitive_width()
            .filter(|_| data_type.is_integer())
            .map(|bytes| (if bytes < 8 { 10 } else { 20 }, 0)),
    };
    let wider = if a.primitive_width() >= b.primitive_width() { a } else { b };
    match (a, b) {
        (Null, other) | (other, Null) => Some(other.clone()),
        _ if a == b => Some(a.clone()),
        _ if a.is_floating() && b.is_floating() => Some(wider.clone()),
        // An integer that no double holds makes its row dirty.
        _ if [a, b].iter().all(|it| it.is_integer() || it.is_floating())
            && a.is_integer() != b.is_integer() =>
        {
            Some(Float64)
        }
        (Date32, wall_clock @ Timestamp(_, None)) | (wall_clock @ Timestamp(_, None), Date32) => {
            Some(wall_clock.clone())
        }
        (List(a), List(b)) => Some(List(common_part(a, b)?)),
        (Map(a, _), Map(b, _)) => Some(Map(common_part(a, b)?, false)),
        (Struct(a), Struct(b)) => {
            let mut members = a.to_vec();
            for other in b {
                match member(a, other.name(), b) {
                    Some(at) => members[at] = common_part(&a[at], other)?,
                    None => members.push(other.clone()),
                }
            }
            Some(Struct(members.into()))
        }
        _ if a.is_integer() && b.is_integer() => {
            if a.is_signed_integer() == b.is_signed_integer() {
                Some(wider.clone())
            } else if [a, b].contains(&&UInt64) {
                decimal_type(20, 0)
            } else {
                Some(Int64)
            }
        }
        // A year beyond the range of nanoseconds makes its row dirty.
        (Timestamp(unit, zone), Timestamp(other_unit, other)) if zone == other => {
            Some(Timestamp(*unit.max(other_unit), zone.clone()))
        }
        _ => {
            let ((whole_a, scale_a), (whole_b, scale_b)) = digits(a).zip(digits(b))?;
            let scale = scale_a.max(scale_b);
            decimal_type((whole_a.max(whole_b) + i16::from(scale)).try_into().ok()?, scale)
        }
    }
}

fn common_part(a: &Field, b: &Field) -> Option<FieldRef> {
    let both = Field::new(a.name(), common(a.data_type(), b.data_type())?, a.is_nullable());
    Some(marked(both, Logical::of(a).filter(|own| Logical::of(b) == Some(*own))).into())
}

/// Where `fields` have the member that `others` call `name`, perhaps in another letter case.
pub(super) fn member(fields: &Fields, name: &str, others: &Fields) -> Option<usize> {
    let is_respelt = |field: &FieldRef| {
        field.name().to_lowercase() == name.to_lowercase() && others.find(field.name()).is_none()
    };
    fields.find(name).map(|(at, _)| at).or_else(|| fields.iter().position(is_respelt))
}

/// A nested type with standard names for the parts of lists and maps, and all optional that may be.
pub(super) fn relaxed(data_type: &DataType) -> DataType {
    let part = |name: &str, field: &Field| {
        marked(Field::new(name, relaxed(field.data_type()), true), Logical::of(field))
    };
    match data_type {
        DataType::List(item) => DataType::List(part("item", item).into()),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| part(field.name(), field)).collect())
        }
        DataType::Map(entries, is_sorted) => match entries.data_type() {
            DataType::Struct(pair) if pair.len() == 2 => {
                let pair =
                    vec![part("key", &pair[0]).with_nullable(false), part("value", &pair[1])];
                DataType::Map(Field::new_struct("entries", pair, false).into(), *is_sorted)
            }
            _ => data_type.clone(),
        },
        _ => data_type.clone(),
    }
}

pub(crate) fn marked(field: Field, logical: Option<Logical>) -> Field {
    match logical {
        Some(logical) => logical.mark(field),
        None => field,
    }
}

/// `field` with the field of every leaf replaced, in the order of the file's columns.
pub(crate) fn map_leaf_fields(field: &Field, leaf: &mut impl FnMut(&Field) -> Field) -> Field {
    use DataType::*;
    let mut child = |field: &FieldRef| Arc::new(map_leaf_fields(field, leaf));
    let data_type = match field.data_type() {
        List(item) => List(child(item)),
        Struct(fields) => Struct(fields.iter().map(child).collect()),
        Map(entries, is_sorted) => Map(child(entries), *is_sorted),
        _ => return leaf(field),
    };
    field.clone().with_data_type(data_type)
}

/// `data_type` with every leaf replaced, in the order of the file's columns. Lists of all kinds
/// become plain ones, and dictionaries their values.
pub(crate) fn map_leaves(
    data_type: &DataType,
    leaf: &mut impl FnMut(&DataType) -> DataType,
) -> DataType {
    use DataType::*;
    let mut child = |field: &FieldRef| {
        Arc::new(Field::clone(field).with_data_type(map_leaves(field.data_type(), leaf)))
    };
    match data_type {
        List(item) | LargeList(item) | FixedSizeList(item, _) => List(child(item)),
        ListView(item) | LargeListView(item) => List(child(item)),
        Struct(fields) => Struct(fields.iter().map(child).collect()),
        Map(entries, is_sorted) => Map(child(entries), *is_sorted),
        Dictionary(_, values) => map_leaves(values, leaf),
        _ => leaf(data_type),
    }
}
