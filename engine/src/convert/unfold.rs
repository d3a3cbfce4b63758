//! Reads JSON documents and PostgreSQL's arrays as lists and structs, one level at a time.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ListArray, RecordBatch, StringArray, StringBuilder, StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};

use super::{ByteEncoding, Converter, Rejects, TextParser};
use crate::json_parts::{each_part, string_in};
use crate::{DeclaredType, Logical, Rejection, Result, Tag, Want};

/// The values that cannot be read, by their position, and why.
type Faults = Vec<(usize, String)>;

/// How nested values are written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Syntax {
    Json,
    Array,
}

impl Syntax {
    pub fn of(field: &Field) -> Option<Self> {
        match Logical::of(field)? {
            Logical::Json => Some(Self::Json),
            Logical::Array => Some(Self::Array),
            Logical::Uuid | Logical::FromJson => None,
        }
    }

    /// The values of `texts` in the type `to`.
    pub fn unfold(
        self,
        texts: &StringArray,
        to: &DataType,
        rejects: &mut Rejects<'_>,
    ) -> Result<ArrayRef> {
        let mut faults = Faults::new();
        let array = self.read(texts, &Field::new("", to.clone(), true), &mut faults)?;
        faults.sort_by_key(|(row, _)| *row);
        faults.dedup_by_key(|(row, _)| *row);
        for (row, why) in faults {
            let remedy = "a file can keep it as text if `logicalTypes` is false";
            rejects.add(row, texts.value(row).as_bytes(), format_args!("{why}; {remedy}"));
        }
        Ok(array)
    }

    fn read(self, texts: &StringArray, to: &Field, faults: &mut Faults) -> Result<ArrayRef> {
        match to.data_type() {
            DataType::List(item) => self.lists(texts, item, faults),
            DataType::Struct(members) => self.structs(texts, members, faults),
            _ if self == Self::Json && Logical::of(to) == Some(Logical::Json) => {
                Ok(Arc::new(texts.clone()))
            }
            leaf => typed(&self.unquoted(texts, leaf, faults), leaf, faults),
        }
    }

    fn lists(self, texts: &StringArray, item: &FieldRef, faults: &mut Faults) -> Result<ArrayRef> {
        let (mut items, mut lengths) = (StringBuilder::new(), Vec::with_capacity(texts.len()));
        for (row, text) in texts.iter().enumerate() {
            let mut length = 0;
            let push = |item: Option<&str>| {
                items.append_option(item);
                length += 1;
            };
            if let Some(Err(why)) = text.map(|text| self.each_item(text, push)) {
                faults.push((row, why.to_owned()));
            }
            lengths.push(length);
        }
        let (offsets, mut found) = (OffsetBuffer::<i32>::from_lengths(lengths), Faults::new());
        let items = self.read(&items.finish(), item, &mut found)?;
        for (item, why) in found {
            faults.push((offsets.partition_point(|start| *start as usize <= item) - 1, why));
        }
        Ok(Arc::new(ListArray::try_new(item.clone(), offsets, items, texts.nulls().cloned())?))
    }

    /// Shows `visit` the text of each item, with its quotes.
    fn each_item(
        self,
        text: &str,
        mut visit: impl FnMut(Option<&str>),
    ) -> Result<(), &'static str> {
        match self {
            Self::Json if text.starts_with('[') => each_part(text, |_, _, item| {
                visit(Some(item).filter(|item| *item != "null"));
                Ok(())
            })
            .map_err(|_| "is not JSON"),
            Self::Json => Err("is no list"),
            Self::Array if text.starts_with('[') => Err("does not count its items from 1"),
            Self::Array => {
                let inner = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
                let inner = inner.ok_or("has fewer dimensions than its column declares")?;
                each_array_item(inner, |item| visit(Some(item).filter(|item| *item != "NULL")));
                Ok(())
            }
        }
    }

    fn structs(self, texts: &StringArray, to: &Fields, faults: &mut Faults) -> Result<ArrayRef> {
        let positions: HashMap<&str, usize> =
            to.iter().enumerate().map(|(at, member)| (member.name().as_str(), at)).collect();
        let mut members: Vec<_> = to.iter().map(|_| StringBuilder::with_capacity(0, 0)).collect();
        let mut values = vec![None; to.len()];
        for (row, text) in texts.iter().enumerate() {
            let mut fault =
                text.filter(|text| !text.starts_with('{')).map(|_| "is no object".into());
            let walk = each_part(text.unwrap_or_default(), |_, key, value| {
                match key.and_then(|key| positions.get(key)) {
                    Some(at) if values[*at].replace(value).is_none_or(|first| first == value) => {}
                    Some(at) => fault = Some(format!("has the key `{}` twice", to[*at].name())),
                    None if value == "null" => {}
                    None => fault = fault.take().or(Some("has a key that the column lacks".into())),
                }
                Ok(())
            });
            faults.extend(fault.or(walk.err().map(|_| "is not JSON".into())).map(|why| (row, why)));
            for (member, value) in members.iter_mut().zip(&mut values) {
                member.append_option(value.take().filter(|value| *value != "null"));
            }
        }
        let mut arrays = Vec::new();
        for (member, field) in members.iter_mut().zip(to) {
            arrays.push(self.read(&member.finish(), field, faults)?);
        }
        let nulls = texts.nulls().cloned();
        Ok(Arc::new(StructArray::try_new_with_length(to.clone(), arrays, nulls, texts.len())?))
    }

    /// The values without their quotes, as the engine spells the type `to`.
    fn unquoted(self, texts: &StringArray, to: &DataType, faults: &mut Faults) -> StringArray {
        let mut plain = StringBuilder::with_capacity(texts.len(), texts.value_data().len());
        for (row, text) in texts.iter().enumerate() {
            let value = text.map(|text| match (self, text) {
                (Self::Json, _) if *to != DataType::Utf8 && text.starts_with('"') => {
                    Err("has a string among other values")
                }
                (Self::Json, _) => match string_in(text) {
                    Ok(inner) => Ok(inner.unwrap_or(text.into())),
                    Err(_) => Err("has a string that is not Unicode"),
                },
                (_, "t") if *to == DataType::Boolean => Ok("true".into()),
                (_, "f") if *to == DataType::Boolean => Ok("false".into()),
                _ if text.starts_with('{') => Err("has more dimensions than its column declares"),
                _ => Ok(without_array_quotes(text)),
            });
            let value = value.transpose().unwrap_or_else(|why| {
                faults.push((row, why.to_owned()));
                None
            });
            plain.append_option(value);
        }
        plain.finish()
    }
}

/// Cuts what lies between an array's braces at its own commas.
fn each_array_item(inner: &str, mut visit: impl FnMut(&str)) {
    let (mut start, mut depth, mut is_in_quotes) = (0, 0_i64, false);
    let mut bytes = inner.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => is_in_quotes = !is_in_quotes,
            _ if is_in_quotes => {}
            b'{' => depth += 1,
            b'}' => depth -= 1,
            b',' if depth == 0 => visit(&inner[std::mem::replace(&mut start, at + 1)..at]),
            _ => {}
        }
    }
    if !inner.is_empty() {
        visit(&inner[start..]);
    }
}

fn without_array_quotes(item: &str) -> Cow<'_, str> {
    match item.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) if inner.contains('\\') => {
            let (mut characters, mut plain) = (inner.chars(), String::new());
            while let Some(character) = characters.next() {
                plain.extend(if character == '\\' { characters.next() } else { Some(character) });
            }
            plain.into()
        }
        inner => inner.unwrap_or(item).into(),
    }
}

/// Parses items exactly, and in ISO's spellings whatever the job's formats are.
fn typed(texts: &StringArray, to: &DataType, faults: &mut Faults) -> Result<ArrayRef> {
    let (iso, mut rejections) = (Arc::default(), Vec::new());
    let array = if *to == DataType::Binary {
        let parser = TextParser::new("", &DeclaredType::Exact(to.clone()), None, &Want::Any, &iso)?;
        parser.with_byte_encoding(ByteEncoding::Hex).parse(texts, 0, &mut rejections)?
    } else {
        let text = Field::new("", DataType::Utf8, true);
        let text = if to.is_numeric() { Tag::Number.mark(text) } else { text };
        let schema = Arc::new(Schema::new([text.into()]));
        let converter = Converter::new(&schema, &[Want::Exactly(to.clone())], &iso)?;
        let records = RecordBatch::try_new(schema, vec![Arc::new(texts.clone())])?;
        let (converted, rejected) = converter.convert(&records)?;
        rejections = rejected;
        converted.column(0).clone()
    };
    let fault =
        |Rejection { row, reason, .. }| (row, format!("has an item that is unfit: {reason}"));
    faults.extend(rejections.into_iter().map(fault));
    Ok(array)
}

#[cfg(test)]
mod tests {
    use arrow::array::{AsArray, ListBuilder};

    use super::*;

    fn unfold(syntax: Syntax, texts: Vec<String>, to: &DataType) -> (ArrayRef, Vec<Rejection>) {
        let mut list = Vec::new();
        let rejects = &mut Rejects { column: 0, list: &mut list };
        (syntax.unfold(&texts.into(), to, rejects).unwrap(), list)
    }

    #[test]
    fn any_strings_come_back_out_of_both_syntaxes() {
        let mut random = fastrand::Rng::with_seed(18);
        let pieces = ["a", ",", "\"", "\\", "{", "}", " ", "NULL", "null", "杭", "["];
        let mut expected = ListBuilder::new(StringBuilder::new());
        let (mut arrays, mut documents) = (Vec::new(), Vec::new());
        for _ in 0..500 {
            let mut items = vec![None; random.usize(..4)];
            for item in &mut items {
                let parts = (0..random.usize(..4)).map(|_| pieces[random.usize(..pieces.len())]);
                *item = Some(parts.collect::<String>()).filter(|_| random.u8(..5) > 0);
            }
            let quoted = |item: &Option<String>| match item {
                Some(text) => format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"")),
                None => "NULL".to_owned(),
            };
            arrays.push(format!("{{{}}}", items.iter().map(quoted).collect::<Vec<_>>().join(",")));
            documents.push(serde_json::to_string(&items).unwrap());
            expected.append_value(items);
        }
        let expected = expected.finish();
        for (syntax, texts) in [(Syntax::Array, arrays), (Syntax::Json, documents)] {
            let cut =
                texts.iter().map(|text| text[..text.floor_char_boundary(text.len() / 2)].into());
            assert_eq!(unfold(syntax, cut.collect(), expected.data_type()).0.len(), 500);
            let (lists, rejections) = unfold(syntax, texts, expected.data_type());
            assert_eq!((lists.as_list::<i32>(), rejections.len()), (&expected, 0));
        }
    }

    #[test]
    fn an_array_that_no_list_can_hold_is_rejected() {
        let texts = ["{1,NULL}", "{{1},{2}}", "[0:0]={1}", "{1.5}", "{}"].map(String::from);
        let to = DataType::new_list(DataType::Int32, true);
        let (_, rejections) = unfold(Syntax::Array, texts.into(), &to);
        assert_eq!(rejections.iter().map(|it| it.row).collect::<Vec<_>>(), [1, 2, 3]);
    }
}
