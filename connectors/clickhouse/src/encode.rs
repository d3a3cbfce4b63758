//! Writes screened columns as one `Native` block.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::DataType;

use super::types::{Shape, Type};

/// The server checks a block whole before it stores any of it, so all the `pieces` make one.
pub(super) fn block(columns: &[(String, Type)], pieces: &[RecordBatch]) -> Vec<u8> {
    // Growing by doubling would take up to three times the room.
    let arrays = pieces.iter().flat_map(RecordBatch::columns);
    let size: usize =
        arrays.map(|array| array.to_data().get_slice_memory_size().unwrap_or_default()).sum();
    let mut out = Vec::with_capacity(size + size / 8 + 1024);
    push_length(columns.len(), &mut out);
    push_length(pieces.iter().map(RecordBatch::num_rows).sum(), &mut out);
    for (index, (name, kind)) in columns.iter().enumerate() {
        push_string(name.as_bytes(), &mut out);
        // The server casts text to a type that only it knows.
        let sent = kind.spelt(&|leaf| {
            if matches!(leaf.shape, Shape::Other) {
                leaf.name_for_reading()
            } else {
                leaf.name.clone()
            }
        });
        push_string(sent.as_bytes(), &mut out);
        push_column(
            kind,
            &pieces.iter().map(|piece| piece.column(index).clone()).collect::<Vec<_>>(),
            &mut out,
        );
    }
    out
}

fn push_column(kind: &Type, pieces: &[ArrayRef], out: &mut Vec<u8>) {
    for piece in pieces.iter().filter(|_| kind.is_read_with_nulls()) {
        match piece.nulls() {
            Some(nulls) => out.extend(nulls.iter().map(|is_valid| u8::from(!is_valid))),
            None => out.resize(out.len() + piece.len(), 0),
        }
    }
    match &kind.shape {
        Shape::Array(item) | Shape::Map(item) => {
            let (mut end, mut items) = (0, Vec::new());
            for list in pieces.iter().map(|piece| piece.as_list::<i32>()) {
                let (first, last) =
                    (list.offsets()[0] as usize, list.offsets()[list.len()] as usize);
                items.push(list.values().slice(first, last - first));
                for length in list.offsets().lengths() {
                    end += length as u64;
                    out.extend(end.to_le_bytes());
                }
            }
            push_column(item, &items, out);
        }
        Shape::Tuple(members) => {
            for (index, (_, kind)) in members.iter().enumerate() {
                push_column(
                    kind,
                    &pieces
                        .iter()
                        .map(|piece| piece.as_struct().column(index).clone())
                        .collect::<Vec<_>>(),
                    out,
                );
            }
        }
        _ => pieces.iter().for_each(|piece| push_values(piece, out)),
    }
}

fn push_values(array: &ArrayRef, out: &mut Vec<u8>) {
    let width = match array.data_type() {
        DataType::FixedSizeBinary(width) => *width as usize,
        DataType::Binary => {
            return array
                .as_binary::<i32>()
                .iter()
                .for_each(|value| push_string(value.unwrap_or_default(), out));
        }
        primitive => primitive.primitive_width().unwrap_or_default(),
    };
    let data = array.to_data();
    out.extend_from_slice(&data.buffers()[0][data.offset() * width..][..data.len() * width]);
}

fn push_string(bytes: &[u8], out: &mut Vec<u8>) {
    push_length(bytes.len(), out);
    out.extend_from_slice(bytes);
}

fn push_length(mut length: usize, out: &mut Vec<u8>) {
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::StringArray;
    use datax_arrow_engine::convert::{Zone, row_texts};

    use super::super::decode::Decoder;
    use super::super::screen::Screener;
    use super::*;

    fn decode(bytes: &[u8], kind: &Type) -> datax_arrow_engine::Result<ArrayRef> {
        let mut decoder = Decoder(bytes);
        let rows = decoder.start_block(1)?.unwrap_or_default();
        decoder.start_column()?;
        decoder.column(kind, kind.field("c").data_type(), rows, &mut Vec::new())
    }

    #[test]
    fn nested_values_come_back_and_no_damage_to_them_panics() {
        let kind = Type::parse(
            "Map(String, Array(Tuple(a Nullable(Decimal(5, 2)), b Date)))",
            &Zone::default(),
        )
        .unwrap();
        let (mut random, conventions) = (fastrand::Rng::with_seed(11), Arc::default());
        for _ in datax_arrow_sql::fuzz::rounds(200) {
            let mut row = || {
                let tuple = format!(
                    r#"{{"a":{}.25,"b":"20{:02}-01-02"}}"#,
                    random.i32(-999..999),
                    random.u8(..99)
                );
                format!(
                    r#"{{"{}":[{}],"":[{{"a":null,"b":"1970-01-01"}}]}}"#,
                    "键".repeat(random.usize(1..60)),
                    vec![tuple; random.usize(..3)].join(",")
                )
            };
            let rows: Vec<String> = (0..5).map(|_| row()).collect();
            let (texts, mut rejections): (ArrayRef, _) =
                (Arc::new(StringArray::from(rows.clone())), Vec::new());
            let stored =
                Screener { column: 0, rejections: &mut rejections, conventions: &conventions }
                    .stored(&texts, &kind);
            let stored = RecordBatch::try_from_iter([("c", stored.unwrap())]).unwrap();
            let mut bytes =
                block(&[("c".to_owned(), kind.clone())], &[stored.slice(1, 2), stored.slice(3, 2)]);
            let back = RecordBatch::try_from_iter([("c", decode(&bytes, &kind).unwrap())]).unwrap();
            let texts: Vec<String> = row_texts(&back, &[0, 1, 2, 3], &conventions)
                .concat()
                .into_iter()
                .flatten()
                .collect();
            assert_eq!((&texts[..], rejections.len()), (&rows[1..], 0));

            let at = random.usize(..bytes.len());
            bytes[at] = random.u8(..);
            let _ = decode(&bytes, &kind);
        }
    }
}
