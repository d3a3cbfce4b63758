//! Thrift's values as trees, so that a table goes back with the fields that we do not know.

use std::collections::BTreeMap;

use thrift::protocol::{
    TFieldIdentifier, TInputProtocol, TListIdentifier, TMapIdentifier, TOutputProtocol,
    TSetIdentifier, TType,
};
use thrift::{ProtocolErrorKind, new_protocol_error};

const MAX_DEPTH: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Tree {
    /// What a field that is not there reads as.
    Absent,
    Bool(bool),
    Byte(i8),
    Short(i16),
    Int(i32),
    Long(i64),
    Double(f64),
    Text(Vec<u8>),
    Record(Record),
    List(TType, Vec<Tree>),
    Set(TType, Vec<Tree>),
    Map(TType, TType, Vec<(Tree, Tree)>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Record(pub BTreeMap<i16, Tree>);

impl Record {
    pub fn of(fields: impl IntoIterator<Item = (i16, Tree)>) -> Self {
        Self(fields.into_iter().collect())
    }

    pub fn read(input: &mut dyn TInputProtocol, depth: usize) -> thrift::Result<Self> {
        let mut record = Self::default();
        while let TFieldIdentifier { field_type, id: Some(id), .. } = input.read_field_begin()?
            && field_type != TType::Stop
        {
            record.0.insert(id, Tree::read(input, field_type, depth + 1)?);
        }
        Ok(record)
    }

    pub fn write(&self, output: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        for (id, tree) in self.0.iter().filter(|(_, tree)| **tree != Tree::Absent) {
            output.write_field_begin(&TFieldIdentifier {
                name: None,
                field_type: tree.kind(),
                id: Some(*id),
            })?;
            tree.write(output)?;
        }
        output.write_field_stop()
    }
}

/// The fields 1, 2 and so on.
impl<const N: usize> From<[Tree; N]> for Record {
    fn from(fields: [Tree; N]) -> Self {
        Self::of((1..).zip(fields))
    }
}

impl From<Record> for Tree {
    fn from(record: Record) -> Self {
        Self::Record(record)
    }
}

impl From<&str> for Tree {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl Tree {
    pub fn of_texts(texts: &[String]) -> Self {
        Self::List(TType::String, texts.iter().map(|text| text.as_str().into()).collect())
    }

    pub fn of_records(records: impl IntoIterator<Item = Self>) -> Self {
        Self::List(TType::Struct, records.into_iter().collect())
    }

    pub fn texts_by_name<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self::Map(
            TType::String,
            TType::String,
            pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect(),
        )
    }

    pub fn field(&self, id: i16) -> &Self {
        if let Self::Record(record) = self {
            record.0.get(&id).unwrap_or(&Self::Absent)
        } else {
            &Self::Absent
        }
    }

    pub fn set_field(&mut self, id: i16, tree: Self) {
        if let Self::Record(record) = self {
            record.0.insert(id, tree);
        }
    }

    pub fn text(&self) -> &str {
        if let Self::Text(bytes) = self {
            std::str::from_utf8(bytes).unwrap_or_default()
        } else {
            ""
        }
    }

    pub fn number(&self) -> i64 {
        match self {
            Self::Int(number) => (*number).into(),
            Self::Long(number) => *number,
            _ => 0,
        }
    }

    pub fn items(&self) -> &[Self] {
        if let Self::List(_, items) = self { items } else { &[] }
    }

    pub fn texts(&self) -> Vec<String> {
        self.items().iter().map(|item| item.text().to_owned()).collect()
    }

    /// The entries of a map of texts.
    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        let pairs = if let Self::Map(_, _, pairs) = self { &pairs[..] } else { &[] };
        pairs.iter().map(|(key, value)| (key.text(), value.text()))
    }

    fn kind(&self) -> TType {
        match self {
            Self::Absent => TType::Void,
            Self::Bool(_) => TType::Bool,
            Self::Byte(_) => TType::I08,
            Self::Short(_) => TType::I16,
            Self::Int(_) => TType::I32,
            Self::Long(_) => TType::I64,
            Self::Double(_) => TType::Double,
            Self::Text(_) => TType::String,
            Self::Record(_) => TType::Struct,
            Self::List(..) => TType::List,
            Self::Set(..) => TType::Set,
            Self::Map(..) => TType::Map,
        }
    }

    fn read(input: &mut dyn TInputProtocol, kind: TType, depth: usize) -> thrift::Result<Self> {
        let items = |input: &mut dyn TInputProtocol, kind, count: i32| {
            (0..count)
                .map(|_| Self::read(input, kind, depth + 1))
                .collect::<thrift::Result<Vec<_>>>()
        };
        Ok(match kind {
            _ if depth > MAX_DEPTH => {
                return Err(new_protocol_error(
                    ProtocolErrorKind::DepthLimit,
                    "it nests too deeply",
                ));
            }
            TType::Bool => Self::Bool(input.read_bool()?),
            TType::I08 => Self::Byte(input.read_i8()?),
            TType::I16 => Self::Short(input.read_i16()?),
            TType::I32 => Self::Int(input.read_i32()?),
            TType::I64 => Self::Long(input.read_i64()?),
            TType::Double => Self::Double(input.read_double()?),
            TType::String => Self::Text(input.read_bytes()?),
            TType::Struct => Self::Record(Record::read(input, depth)?),
            TType::List => {
                let TListIdentifier { element_type, size } = input.read_list_begin()?;
                Self::List(element_type, items(input, element_type, size)?)
            }
            TType::Set => {
                let TSetIdentifier { element_type, size } = input.read_set_begin()?;
                Self::Set(element_type, items(input, element_type, size)?)
            }
            TType::Map => {
                let TMapIdentifier { key_type, value_type, size } = input.read_map_begin()?;
                let [key, value] = [key_type, value_type].map(|kind| kind.unwrap_or(TType::String));
                let pair = |_| {
                    Ok((Self::read(input, key, depth + 1)?, Self::read(input, value, depth + 1)?))
                };
                Self::Map(key, value, (0..size).map(pair).collect::<thrift::Result<_>>()?)
            }
            _ => {
                return Err(new_protocol_error(
                    ProtocolErrorKind::InvalidData,
                    format!("it has a {kind}"),
                ));
            }
        })
    }

    fn write(&self, output: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        match self {
            Self::Absent => Ok(()),
            Self::Bool(truth) => output.write_bool(*truth),
            Self::Byte(number) => output.write_i8(*number),
            Self::Short(number) => output.write_i16(*number),
            Self::Int(number) => output.write_i32(*number),
            Self::Long(number) => output.write_i64(*number),
            Self::Double(number) => output.write_double(*number),
            Self::Text(bytes) => output.write_bytes(bytes),
            Self::Record(record) => record.write(output),
            // In the binary protocol, the two begin alike.
            Self::List(kind, items) | Self::Set(kind, items) => {
                output.write_list_begin(&TListIdentifier::new(*kind, items.len() as i32))?;
                items.iter().try_for_each(|item| item.write(output))
            }
            Self::Map(key, value, pairs) => {
                output.write_map_begin(&TMapIdentifier::new(*key, *value, pairs.len() as i32))?;
                pairs.iter().try_for_each(|(key, value)| {
                    key.write(output).and_then(|()| value.write(output))
                })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use thrift::protocol::{TBinaryInputProtocol, TBinaryOutputProtocol};

    use super::*;

    #[test]
    fn a_record_comes_back_and_no_damage_is_a_panic() {
        let inner = Record::from([
            Tree::Short(-1),
            Tree::Double(0.5),
            Tree::Set(TType::I64, vec![Tree::Long(7)]),
        ]);
        let record = Record::from([
            "杭".into(),
            Tree::of_records([inner.into()]),
            Tree::texts_by_name([("a", "b")]),
        ]);
        let mut bytes = Vec::new();
        record.write(&mut TBinaryOutputProtocol::new(&mut bytes, true)).unwrap();
        let read = |bytes: &[u8]| Record::read(&mut TBinaryInputProtocol::new(bytes, true), 0);
        assert_eq!(read(&bytes).unwrap(), record);
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..2000 {
            let mut changed = bytes.clone();
            changed[random.usize(..bytes.len())] = random.u8(..);
            let _ = read(&changed);
            assert!(read(&bytes[..random.usize(..bytes.len())]).is_err());
        }
        assert!(read(&[12, 0, 1].repeat(9999)).is_err());
    }
}
