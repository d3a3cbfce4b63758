//! Hive's names for types.

use arrow::datatypes::{DataType, Field};
use datax_arrow_engine::{Error, Result, WALL_CLOCK, decimal_type, instant_type};
use datax_arrow_formats::output::portable;

use crate::metastore::HiveColumn;

const MAX_DEPTH: usize = 32;

const PLAIN: [(&str, DataType); 11] = [
    ("boolean", DataType::Boolean),
    ("tinyint", DataType::Int8),
    ("smallint", DataType::Int16),
    ("int", DataType::Int32),
    ("bigint", DataType::Int64),
    ("float", DataType::Float32),
    ("double", DataType::Float64),
    ("string", DataType::Utf8),
    ("binary", DataType::Binary),
    ("date", DataType::Date32),
    ("timestamp", WALL_CLOCK),
];

pub(super) fn field((name, kind): &HiveColumn) -> Result<Field> {
    let data_type = parse(kind, 0).ok_or_else(|| {
        Error::new(format!("`{name}` has the type {kind}, which is not supported"))
    })?;
    Ok(Field::new(name, data_type, true))
}

/// The most characters of a `varchar` or a `char`.
pub(super) fn length(kind: &str) -> Option<usize> {
    kind.trim_start_matches("var").strip_prefix("char(")?.strip_suffix(')')?.trim().parse().ok()
}

fn parse(text: &str, depth: usize) -> Option<DataType> {
    let text = Some(text.trim()).filter(|_| depth < MAX_DEPTH)?;
    let (word, rest) = text.split_at(text.find(['<', '(']).unwrap_or(text.len()));
    let parts = arguments(rest.get(1..rest.len().saturating_sub(1)).unwrap_or_default());
    let part = |name: &str, kind: &str| Some(Field::new(name, parse(kind, depth + 1)?, true));
    Some(match (word.trim().to_lowercase().as_str(), &parts[..]) {
        ("varchar" | "char", _) => DataType::Utf8,
        ("timestamp with local time zone", _) => instant_type(),
        ("decimal", [""]) => decimal_type(10, 0)?,
        ("decimal", [digits]) => decimal_type(digits.parse().ok()?, 0)?,
        ("decimal", [digits, scale]) => decimal_type(digits.parse().ok()?, scale.parse().ok()?)?,
        ("array", [item]) => DataType::List(part("item", item)?.into()),
        ("map", [key, value]) => {
            let pair = vec![part("key", key)?.with_nullable(false), part("value", value)?];
            DataType::Map(Field::new_struct("entries", pair, false).into(), false)
        }
        ("struct", members) => {
            let member = |text: &&str| {
                text.split_once(':').and_then(|(name, kind)| part(name.trim_matches('`'), kind))
            };
            DataType::Struct(members.iter().map(member).collect::<Option<_>>()?)
        }
        (word, [""]) => PLAIN.into_iter().find(|(name, _)| *name == word)?.1,
        _ => return None,
    })
}

/// The parts of `a, b<c, d>`.
fn arguments(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_end = |character| {
        depth += i32::from("<(".contains(character)) - i32::from(">)".contains(character));
        character == ',' && depth == 0
    };
    text.split(is_end).map(str::trim).collect()
}

/// The type of a new column. What Hive has no type for is text.
pub(super) fn spell(data_type: &DataType) -> String {
    match portable(data_type) {
        DataType::Timestamp(..) => "timestamp".to_owned(),
        DataType::Decimal64(digits, scale) | DataType::Decimal128(digits, scale) => {
            format!("decimal({digits},{scale})")
        }
        DataType::List(item) => format!("array<{}>", spell(item.data_type())),
        DataType::Map(ref entries, _) if let DataType::Struct(pair) = entries.data_type() => {
            format!(
                "map<{}>",
                Vec::from_iter(pair.iter().map(|it| spell(it.data_type()))).join(",")
            )
        }
        DataType::Struct(members)
            if !members.is_empty() && members.iter().all(|it| is_name(it.name())) =>
        {
            let members =
                members.iter().map(|it| format!("{}:{}", it.name(), spell(it.data_type())));
            format!("struct<{}>", members.collect::<Vec<_>>().join(","))
        }
        other => PLAIN
            .iter()
            .find(|(_, known)| *known == other)
            .map_or("string", |(name, _)| name)
            .to_owned(),
    }
}

/// A member of a struct in `own` that has no place in `to`.
pub(super) fn lost_member<'a>(own: &'a DataType, to: &DataType) -> Option<&'a str> {
    match (own, to) {
        (DataType::List(own), DataType::List(to))
        | (DataType::Map(own, _), DataType::Map(to, _)) => {
            lost_member(own.data_type(), to.data_type())
        }
        (DataType::Struct(own), DataType::Struct(to)) => own.iter().find_map(|own| {
            match to.iter().find(|it| it.name().to_lowercase() == own.name().to_lowercase()) {
                Some(to) => lost_member(own.data_type(), to.data_type()),
                None => Some(own.name().as_str()),
            }
        }),
        _ => None,
    }
}

/// Whether it can stand in the text of a type.
fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_comes_back_and_no_damage_is_a_panic() {
        let text = "map<string,array<struct<a:decimal(20,2),杭:timestamp,c:map<int,binary>>>>";
        assert_eq!(spell(&parse(text, 0).unwrap()), text);
        assert_eq!(
            (length("varchar(12)"), length("char(3)"), length("string")),
            (Some(12), Some(3), None)
        );
        assert_eq!(parse(&("array<".repeat(9999) + &">".repeat(9999)), 0), None);
        let (mut random, letters) = (fastrand::Rng::with_seed(1), Vec::from_iter(text.chars()));
        for _ in 0..3000 {
            let changed: String = letters.iter().filter(|_| random.u8(..30) > 0).collect();
            if let Some(parsed) = parse(&changed, 0) {
                assert!(parse(&spell(&parsed), 0).is_some(), "{changed}");
            }
        }
    }
}
