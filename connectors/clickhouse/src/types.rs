//! ClickHouse's type names, and the Arrow types for them.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use datax_arrow_engine::convert::Zone;
use datax_arrow_engine::{Error, Result, Tag, decimal_type};
use datax_arrow_sql::tables::split_list;

use super::{escaped, unescaped};

const DEEPEST: usize = 32;

#[derive(Clone, Debug)]
pub(super) struct Type {
    /// As the server spells it, less `LowCardinality`, which only concerns its storage.
    pub name: String,
    pub is_nullable: bool,
    pub shape: Shape,
}

#[derive(Clone, Debug)]
pub(super) enum Shape {
    /// So many bytes, little-endian, which this Arrow type holds as they are or widened.
    Fixed(usize, DataType),
    /// Unsigned seconds, or with so many `digits` signed ticks, since 1970.
    Instant {
        digits: Option<u32>,
        zone: Zone,
    },
    String,
    FixedString(usize),
    /// Its width, and its members.
    Enum(usize, Vec<(String, i16)>),
    Uuid,
    Ipv4,
    Ipv6,
    /// An integer of 128 or 256 bits.
    Wide {
        bytes: usize,
        is_signed: bool,
    },
    Array(Box<Type>),
    /// An array of pairs.
    Map(Box<Type>),
    Tuple(Vec<(String, Type)>),
    /// What only the server can turn into text and back.
    Other,
}

impl Type {
    /// `home` is the zone of a time that names none.
    pub fn parse(name: &str, home: &Zone) -> Result<Self> {
        Self::nested(name, home, 0)
            .ok_or_else(|| Error::new(format!("the type {name:.200} cannot be understood")))
    }

    fn nested(name: &str, home: &Zone, depth: usize) -> Option<Self> {
        use DataType::*;
        let inner = |name: &str| (depth < DEEPEST).then(|| Self::nested(name, home, depth + 1))?;
        let (head, rest) = name
            .trim()
            .strip_suffix(')')
            .and_then(|it| it.split_once('('))
            .unwrap_or((name.trim(), ""));
        let arguments: Vec<&str> = arguments(rest).collect();
        let zone = |written: Option<&&str>| {
            written.map_or(Some(home.clone()), |name| unescaped(name).parse().ok())
        };
        let fixed =
            |data_type: DataType| Some(Shape::Fixed(data_type.primitive_width()?, data_type));
        let shape = match (head, &arguments[..]) {
            ("LowCardinality", [only]) | ("SimpleAggregateFunction", [_, only]) => {
                return inner(only);
            }
            ("Nullable", [only]) => {
                let plain = inner(only)?;
                return Some(Self {
                    name: format!("Nullable({})", plain.name),
                    is_nullable: true,
                    ..plain
                });
            }
            ("Bool", _) => Shape::Fixed(1, Boolean),
            (
                "Int8" | "Int16" | "Int32" | "Int64" | "UInt8" | "UInt16" | "UInt32" | "UInt64"
                | "Float32" | "Float64",
                _,
            ) => fixed(head.parse().ok()?)?,
            ("Int128" | "UInt128" | "Int256" | "UInt256", _) => Shape::Wide {
                bytes: if head.ends_with("128") { 16 } else { 32 },
                is_signed: head.starts_with('I'),
            },
            ("Decimal", [precision, scale]) => match (precision.parse().ok()?, scale.parse().ok()?)
            {
                (precision @ ..=9, scale) => Shape::Fixed(4, decimal_type(precision, scale)?),
                (precision, scale) => fixed(decimal_type(precision, scale)?)?,
            },
            ("Date", _) => Shape::Fixed(2, Date32),
            ("Date32", _) => Shape::Fixed(4, Date32),
            ("DateTime", _) => Shape::Instant { digits: None, zone: zone(arguments.first())? },
            ("DateTime64", [digits, ..]) => Shape::Instant {
                digits: Some(digits.parse().ok().filter(|it| *it <= 9)?),
                zone: zone(arguments.get(1))?,
            },
            ("String", _) => Shape::String,
            ("FixedString", [length]) => {
                Shape::FixedString(length.parse().ok().filter(|it| (1..1 << 24).contains(it))?)
            }
            ("Enum8" | "Enum16", members) => {
                let member = |text: &&str| {
                    let (name, number) = text.rsplit_once('=')?;
                    Some((unescaped(name.trim()), number.trim().parse().ok()?))
                };
                Shape::Enum(
                    if head == "Enum8" { 1 } else { 2 },
                    members.iter().map(member).collect::<Option<_>>()?,
                )
            }
            ("UUID", _) => Shape::Uuid,
            ("IPv4", _) => Shape::Ipv4,
            ("IPv6", _) => Shape::Ipv6,
            ("Array", [item]) => Shape::Array(Box::new(inner(item)?)),
            ("Map", [key, value]) => {
                Shape::Map(Box::new(inner(&format!("Tuple(keys {key}, values {value})"))?))
            }
            ("Tuple", members @ [_, ..]) => {
                let member = |(at, text): (usize, &&str)| {
                    let (name, kind) = named(text).unwrap_or_else(|| ((at + 1).to_string(), text));
                    Some((name, inner(kind)?))
                };
                Shape::Tuple(members.iter().enumerate().map(member).collect::<Option<_>>()?)
            }
            _ => Shape::Other,
        };
        let mut parsed = Self { name: name.trim().to_owned(), is_nullable: false, shape };
        parsed.name = parsed.spelt(&|leaf| leaf.name.clone());
        Some(parsed)
    }

    /// Its name, with those that `leaf` gives for the types that hold no others.
    pub fn spelt(&self, leaf: &dyn Fn(&Self) -> String) -> String {
        match &self.shape {
            Shape::Array(item) => format!("Array({})", item.spelt(leaf)),
            Shape::Map(pair) => {
                let parts: Vec<String> =
                    pair.members().iter().map(|(_, part)| part.spelt(leaf)).collect();
                format!("Map({})", parts.join(", "))
            }
            Shape::Tuple(members) => {
                let member = |(name, kind): &(String, Self)| match name.parse::<usize>() {
                    Ok(_) => kind.spelt(leaf),
                    Err(_) => format!("{} {}", escaped(name, '`'), kind.spelt(leaf)),
                };
                format!("Tuple({})", members.iter().map(member).collect::<Vec<_>>().join(", "))
            }
            _ => leaf(self),
        }
    }

    pub fn members(&self) -> &[(String, Self)] {
        if let Shape::Tuple(members) = &self.shape { members } else { &[] }
    }

    /// Whether it is read as the text that the server makes of it.
    pub fn is_read_as_text(&self) -> bool {
        use Shape::*;
        matches!(self.shape, Enum(..) | Uuid | Ipv4 | Ipv6 | Wide { .. } | Other)
    }

    /// Whether its values come with a byte each that marks the nulls.
    pub fn is_read_with_nulls(&self) -> bool {
        self.is_nullable || matches!(self.shape, Shape::Other)
    }

    /// What a query casts it to.
    pub fn name_for_reading(&self) -> String {
        self.spelt(&|leaf| match (leaf.is_read_as_text(), leaf.is_read_with_nulls()) {
            (true, true) => "Nullable(String)".to_owned(),
            (true, false) => "String".to_owned(),
            (false, _) => leaf.name.clone(),
        })
    }

    pub fn field(&self, name: &str) -> Field {
        let data_type = match &self.shape {
            Shape::Fixed(_, data_type) => data_type.clone(),
            Shape::Instant { digits, .. } => {
                DataType::Timestamp(unit_for(*digits), Some("UTC".into()))
            }
            Shape::Wide { .. } => return Tag::Integer.mark(Field::new(name, DataType::Utf8, true)),
            Shape::Array(item) => DataType::List(Arc::new(item.field("item"))),
            Shape::Map(pair) => {
                let parts = pair
                    .members()
                    .iter()
                    .enumerate()
                    .map(|(at, (name, part))| part.field(name).with_nullable(at > 0));
                DataType::Map(
                    Arc::new(Field::new("entries", DataType::Struct(parts.collect()), false)),
                    false,
                )
            }
            Shape::Tuple(members) => DataType::Struct(
                members.iter().map(|(name, kind)| kind.field(name)).collect::<Fields>(),
            ),
            _ => DataType::Utf8,
        };
        Field::new(name, data_type, true)
    }
}

pub(super) fn unit_for(digits: Option<u32>) -> TimeUnit {
    if digits > Some(6) { TimeUnit::Nanosecond } else { TimeUnit::Microsecond }
}

/// How many of Arrow's ticks make a second, and how many make one of ClickHouse's.
pub(super) fn ticks_for(digits: Option<u32>) -> (i64, i64) {
    let own = if digits > Some(6) { 9 } else { 6 };
    (10_i64.pow(own), 10_i64.pow(own - digits.unwrap_or(0)))
}

/// Splits at commas, as [`split_list`] does for text without backslashes.
pub(super) fn arguments(text: &str) -> impl Iterator<Item = &str> {
    let plain = text.replace(r"\\", "__").replace(r"\'", "__").replace(r"\`", "__");
    let place = |item: &str| item.as_ptr() as usize - plain.as_ptr() as usize;
    let items: Vec<&str> =
        split_list(&plain).map(|item| &text[place(item)..][..item.len()]).collect();
    items.into_iter()
}

/// The name and the type of a tuple's member, if it has a name.
fn named(member: &str) -> Option<(String, &str)> {
    let end = match member.starts_with('`') {
        true => member.find("` ")? + 1,
        false => member.find([' ', '(']).filter(|at| member[*at..].starts_with(' '))?,
    };
    Some((unescaped(&member[..end]), &member[end..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(name: &str) -> Result<Type> {
        Type::parse(name, &Zone::default())
    }

    #[test]
    fn nested_types_are_read_with_text_for_what_arrow_lacks() {
        let name = "Map(LowCardinality(String), Array(Tuple(\n `a b` Nullable(UUID),\n c DateTime64(3, 'Asia/Tokyo'))))";
        assert_eq!(
            parse(name).unwrap().name_for_reading(),
            "Map(String, Array(Tuple(`a b` Nullable(String), `c` DateTime64(3, 'Asia/Tokyo'))))"
        );
        let Shape::Enum(1, members) = parse(r"Enum8('it\'s, (' = -1, '=' = 2)").unwrap().shape
        else {
            panic!()
        };
        assert_eq!(members, [("it's, (".to_owned(), -1), ("=".to_owned(), 2)]);
        assert!(parse(&format!("{}Int8{}", "Array(".repeat(99), ")".repeat(99))).is_err());
    }

    #[test]
    fn no_name_panics() {
        let mut random = fastrand::Rng::with_seed(9);
        let parts = [
            "Tuple(",
            "Map(",
            "Enum8(",
            "Decimal(",
            "DateTime64(",
            ")",
            ")",
            ",",
            "'",
            "`",
            "\\",
            " ",
            "=",
            "9",
            "Int8",
            "店",
        ];
        for _ in datax_arrow_sql::fuzz::rounds(20_000) {
            let name: String =
                (0..random.usize(..9)).map(|_| parts[random.usize(..parts.len())]).collect();
            if let Ok(parsed) = parse(&name) {
                parsed.field("c");
            }
        }
    }
}
