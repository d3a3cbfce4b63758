//! The Avro schemas of manifests and their lists, in format version 2.

use serde_json::{Value as Json, json};

use super::{PartitionField, Type};

fn required(id: i32, name: &str, kind: impl Into<Json>) -> Json {
    json!({"name": name, "type": kind.into(), "field-id": id})
}

fn optional(id: i32, name: &str, kind: impl Into<Json>) -> Json {
    json!({"name": name, "type": ["null", kind.into()], "default": null, "field-id": id})
}

fn record(name: &str, fields: impl IntoIterator<Item = Json>) -> Json {
    json!({"type": "record", "name": name, "fields": Vec::from_iter(fields)})
}

fn list(id: i32, items: impl Into<Json>) -> Json {
    json!({"type": "array", "items": items.into(), "element-id": id})
}

/// A map from the ids of columns. Its values have the id after that of its keys.
fn by_column(key: i32, values: &str) -> Json {
    let pair = [required(key, "key", "int"), required(key + 1, "value", values)];
    json!({"type": "array", "logicalType": "map", "items": record(&format!("k{key}_v{}", key + 1), pair)})
}

pub(super) fn of_list() -> Json {
    let summary = [
        required(509, "contains_null", "boolean"),
        optional(518, "contains_nan", "boolean"),
        optional(510, "lower_bound", "bytes"),
        optional(511, "upper_bound", "bytes"),
    ];
    let fields = [
        required(500, "manifest_path", "string"),
        required(501, "manifest_length", "long"),
        required(502, "partition_spec_id", "int"),
        required(517, "content", "int"),
        required(515, "sequence_number", "long"),
        required(516, "min_sequence_number", "long"),
        required(503, "added_snapshot_id", "long"),
        required(504, "added_files_count", "int"),
        required(505, "existing_files_count", "int"),
        required(506, "deleted_files_count", "int"),
        required(512, "added_rows_count", "long"),
        required(513, "existing_rows_count", "long"),
        required(514, "deleted_rows_count", "long"),
        optional(507, "partitions", list(508, record("r508", summary))),
        optional(519, "key_metadata", "bytes"),
    ];
    record("manifest_file", fields)
}

/// Each field of the partition comes with the type of its values.
pub(super) fn of_manifest(partition: &[(&PartitionField, Type)]) -> Json {
    let partition = partition.iter().map(|(PartitionField { name, field_id, .. }, kind)| {
        optional(*field_id, &avro_name(name), avro_type(kind, *field_id))
    });
    let file = [
        required(134, "content", "int"),
        required(100, "file_path", "string"),
        required(101, "file_format", "string"),
        required(102, "partition", record("r102", partition)),
        required(103, "record_count", "long"),
        required(104, "file_size_in_bytes", "long"),
        optional(108, "column_sizes", by_column(117, "long")),
        optional(109, "value_counts", by_column(119, "long")),
        optional(110, "null_value_counts", by_column(121, "long")),
        optional(137, "nan_value_counts", by_column(138, "long")),
        optional(125, "lower_bounds", by_column(126, "bytes")),
        optional(128, "upper_bounds", by_column(129, "bytes")),
        optional(131, "key_metadata", "bytes"),
        optional(132, "split_offsets", list(133, "long")),
        optional(135, "equality_ids", list(136, "int")),
        optional(140, "sort_order_id", "int"),
        optional(143, "referenced_data_file", "string"),
    ];
    let fields = [
        required(0, "status", "int"),
        optional(1, "snapshot_id", "long"),
        optional(3, "sequence_number", "long"),
        optional(4, "file_sequence_number", "long"),
        required(2, "data_file", record("r2", file)),
    ];
    record("manifest_entry", fields)
}

/// Avro's names have only ASCII letters, digits and `_`.
fn avro_name(name: &str) -> String {
    let mut spelt =
        String::from(if name.starts_with(|c: char| c.is_ascii_digit()) { "_" } else { "" });
    for character in name.chars() {
        if character.is_ascii_alphanumeric() || character == '_' {
            spelt.push(character);
        } else {
            spelt += &format!("_x{:X}", u32::from(character));
        }
    }
    spelt
}

fn avro_type(kind: &Type, id: i32) -> Json {
    let name = format!("f{id}");
    match kind {
        Type::Date => json!({"type": "int", "logicalType": "date"}),
        Type::Time => json!({"type": "long", "logicalType": "time-micros"}),
        Type::Timestamp { is_instant, .. } => {
            json!({"type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": is_instant})
        }
        Type::Decimal(digits, scale) => json!({
            "type": "fixed", "name": name, "size": super::value::fewest_bytes(10i128.pow((*digits).into())),
            "logicalType": "decimal", "precision": digits, "scale": scale,
        }),
        Type::Uuid => json!({"type": "fixed", "name": name, "size": 16, "logicalType": "uuid"}),
        Type::Fixed(bytes) => json!({"type": "fixed", "name": name, "size": bytes}),
        Type::Binary => "bytes".into(),
        same_name => same_name.to_string().into(),
    }
}
