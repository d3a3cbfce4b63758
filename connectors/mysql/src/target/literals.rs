//! Keys as SQL that the server compares exactly with those that it has stored.

use std::fmt::Write;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, StringBuilder};
use arrow::datatypes::DataType;
use datax_arrow_engine::{Error, Result};

use crate::screen::wall_clock_text;
use crate::session::{Session, literal};
use crate::types::Kind;
use crate::zone;

/// `values` are as the screen gives them for a column of this `kind`.
pub(super) fn of(session: &mut Session, kind: &Kind, values: &ArrayRef) -> Result<StringArray> {
    let is_instant = matches!(values.data_type(), DataType::Timestamp(..));
    let values = if is_instant {
        wall_clock_text(values, zone::steady_offset(session)?, kind)?
    } else {
        values.clone()
    };
    let (before, after) = match (kind, &session.pinned) {
        (Kind::Number(DataType::Float32), _) => ("CAST(", " AS FLOAT)".to_owned()),
        (Kind::Timestamp, Some(pinned)) if !is_instant => {
            ("CONVERT_TZ(", format!(", {}, @@time_zone)", pinned.original))
        }
        _ => ("", String::new()),
    };
    // In quotes, a long number would be compared as a double.
    let is_number = matches!(
        kind,
        Kind::Number(_) | Kind::Decimal(_) | Kind::Year | Kind::Bits(_) | Kind::BitsInDigits(_)
    );
    let is_bare = |text: &str| {
        is_number && text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte))
    };
    let mut literals = StringBuilder::new();
    for row in 0..values.len() {
        match values.as_string_opt::<i32>().map(|texts| texts.value(row)) {
            Some(text) if is_bare(text) => write!(literals, "{before}{text}{after}"),
            Some(text) if !text.contains(['\'', '\\', '\0']) => {
                write!(literals, "{before}'{text}'{after}")
            }
            Some(text) => write!(literals, "{before}{}{after}", literal(text)),
            None => write_hex(&mut literals, values.as_binary::<i32>().value(row)),
        }
        .map_err(Error::new)?;
        literals.append_value("");
    }
    Ok(literals.finish())
}

fn write_hex(out: &mut impl Write, bytes: &[u8]) -> std::fmt::Result {
    out.write_str("x'")?;
    bytes.iter().try_for_each(|byte| write!(out, "{byte:02x}"))?;
    out.write_str("'")
}
