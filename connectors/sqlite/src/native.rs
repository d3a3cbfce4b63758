//! Values on their way from one SQLite database to another, each as a byte for its storage class
//! and then its own bytes. So a column arrives as it is, whatever its declared type says.

use arrow::array::BinaryBuilder;
use rusqlite::types::ValueRef;

const INTEGER: u8 = b'i';
const REAL: u8 = b'r';
const TEXT: u8 = b't';
const BLOB: u8 = b'b';

pub(super) fn append(values: &mut BinaryBuilder, value: ValueRef<'_>) {
    let mut push = |class: u8, bytes: &[u8]| {
        // A builder cannot fail.
        let _ = std::io::Write::write_all(values, &[class]);
        values.append_value(bytes);
    };
    match value {
        ValueRef::Integer(number) => push(INTEGER, &number.to_le_bytes()),
        ValueRef::Real(number) => push(REAL, &number.to_le_bytes()),
        ValueRef::Text(bytes) => push(TEXT, bytes),
        ValueRef::Blob(bytes) => push(BLOB, bytes),
        ValueRef::Null => values.append_null(),
    }
}

pub(super) fn value(bytes: &[u8]) -> ValueRef<'_> {
    let Some((class, rest)) = bytes.split_first() else { return ValueRef::Null };
    match (*class, rest.try_into()) {
        (INTEGER, Ok(number)) => ValueRef::Integer(i64::from_le_bytes(number)),
        (REAL, Ok(number)) => ValueRef::Real(f64::from_le_bytes(number)),
        (TEXT, _) => ValueRef::Text(rest),
        _ => ValueRef::Blob(rest),
    }
}
