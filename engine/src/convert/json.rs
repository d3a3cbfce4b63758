//! Lists, structs and maps as JSON text. Numbers keep their digits, times keep their fractions,
//! instants have their offsets, and bytes are base64.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::value::RawValue;

use super::cells::{into_text, write_each};
use super::{Conventions, TextRenderer};
use crate::{Error, Logical, Result};

pub(super) fn is_nested(data_type: &DataType) -> bool {
    data_type.is_nested() && !matches!(data_type, DataType::Union(..))
}

/// The JSON of each value that is not null.
pub(super) fn render(array: &dyn Array, conventions: &Arc<Conventions>) -> Result<StringArray> {
    use DataType::*;
    let via = |plain: &DataType| render(&cast(array, plain)?, conventions);
    match array.data_type() {
        Dictionary(_, values) => via(values),
        RunEndEncoded(_, values) => via(values.data_type()),
        LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) => {
            via(&List(item.clone()))
        }
        LargeBinary | BinaryView | FixedSizeBinary(_) => via(&Binary),
        List(item) => {
            let list = array.as_list::<i32>();
            let items = render_part(item, &used(list.values(), list.offsets()), conventions)?;
            build(array, |row, out| {
                let range = entries(list.offsets(), row);
                join(out, *b"[]", range, |out, item| push_value(out, &items, item));
            })
        }
        Map(..) => {
            let map = array.as_map();
            let keys = render(&used(map.keys(), map.offsets()), conventions)?;
            let values = render(&used(map.values(), map.offsets()), conventions)?;
            build(array, |row, out| {
                join(out, *b"{}", entries(map.offsets(), row), |out, entry| {
                    match keys.value(entry) {
                        key if key.starts_with('"') => out.extend_from_slice(key.as_bytes()),
                        key => push_string(out, key),
                    }
                    out.push(b':');
                    push_value(out, &values, entry);
                });
            })
        }
        Struct(fields) => {
            let members = fields.iter().zip(array.as_struct().columns());
            let members = members.map(|(field, member)| render_part(field, member, conventions));
            let members = members.collect::<Result<Vec<_>>>()?;
            build(array, |row, out| {
                join(out, *b"{}", 0..fields.len(), |out, member| {
                    push_string(out, fields[member].name());
                    out.push(b':');
                    push_value(out, &members[member], row);
                });
            })
        }
        Binary => build(array, |row, out| {
            push_string(out, &BASE64_STANDARD.encode(array.as_binary::<i32>().value(row)));
        }),
        leaf => {
            let mut rejections = Vec::new();
            let renderer = TextRenderer::standard(conventions).with_fractions().offsets(Some(true));
            let texts = renderer.render(array, 0, &mut rejections)?;
            if let Some(rejection) = rejections.pop() {
                return Err(Error::new(rejection.reason).at("a nested value"));
            }
            build(&texts, |row, out| match texts.value(row) {
                // JSON has no NaN or Infinity.
                text if *leaf == Boolean || (leaf.is_numeric() && !text.ends_with(['N', 'y'])) => {
                    out.extend_from_slice(text.as_bytes());
                }
                text => push_string(out, text),
            })
        }
    }
}

/// A part that is JSON already stays as it is, but on one line.
fn render_part(
    field: &Field,
    array: &dyn Array,
    conventions: &Arc<Conventions>,
) -> Result<StringArray> {
    if Logical::of(field) != Some(Logical::Json) {
        return render(array, conventions);
    }
    build(array, |row, out| match array.as_string::<i32>().value(row) {
        json if serde_json::from_str::<&RawValue>(json).is_ok() => push_compact(out, json),
        text => push_string(out, text),
    })
}

fn push_compact(out: &mut Vec<u8>, json: &str) {
    let (mut bytes, mut is_in_string) = (json.bytes(), false);
    while let Some(byte) = bytes.next() {
        is_in_string ^= byte == b'"';
        if is_in_string || !byte.is_ascii_whitespace() {
            out.push(byte);
        }
        if byte == b'\\' {
            out.extend(bytes.next());
        }
    }
}

fn build(array: &dyn Array, write: impl Fn(usize, &mut Vec<u8>)) -> Result<StringArray> {
    into_text(write_each(array.len(), array.nulls(), 16, |row, out| {
        write(row, out);
        true
    })?)
}

/// The part of a child that a slice of its parent refers to.
fn used(child: &dyn Array, offsets: &[i32]) -> Arc<dyn Array> {
    child.slice(offsets[0] as usize, (offsets[offsets.len() - 1] - offsets[0]) as usize)
}

/// The entries of `row` in what [`used`] gives.
fn entries(offsets: &[i32], row: usize) -> Range<usize> {
    (offsets[row] - offsets[0]) as usize..(offsets[row + 1] - offsets[0]) as usize
}

fn join(out: &mut Vec<u8>, ends: [u8; 2], all: Range<usize>, push: impl Fn(&mut Vec<u8>, usize)) {
    out.push(ends[0]);
    for index in all.clone() {
        out.extend((index > all.start).then_some(b','));
        push(out, index);
    }
    out.push(ends[1]);
}

fn push_value(out: &mut Vec<u8>, values: &StringArray, index: usize) {
    let json = if values.is_null(index) { "null" } else { values.value(index) };
    out.extend_from_slice(json.as_bytes());
}

fn push_string(out: &mut Vec<u8>, text: &str) {
    serde_json::to_writer(out, text).expect("a Vec takes any write");
}
