//! The cells of an `.xlsx` sheet whose number format says more than the parser makes of it.

use std::collections::HashMap;
use std::io::Cursor;

use bytes::Bytes;
use calamine::{DataRef, NumberFormat, Xlsx, XlsxError};

use super::workbook::Position;

/// What a cell's owner sees.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shown {
    /// A date or a time, in one of the built-in formats of East Asian and Thai Excel.
    AsDate,
    /// 1904-01-01. That is day 0, so only its format tells it from a time.
    AsFirstDay,
    /// A code of so many digits, such as a postal one, with zeros in front.
    WithZeros(usize),
}

/// ECMA-376 lists them in part 1, 18.8.30.
fn is_local_date(format: &NumberFormat) -> bool {
    matches!(format.format_id, Some(27..=36 | 50..=58 | 71..=78 | 81))
}

fn padded_digits(format: &NumberFormat) -> Option<usize> {
    let code = &format.format_code;
    (code.len() > 1 && code.bytes().all(|byte| byte == b'0')).then_some(code.len())
}

pub(super) fn of_cells(
    book: &mut Xlsx<Cursor<Bytes>>,
    sheet: &str,
) -> Result<HashMap<Position, Shown>, XlsxError> {
    let (is_1904, mut found) = (book.has_1904_epoch(), HashMap::new());
    let mut cells = book.worksheet_cells_reader(sheet)?;
    let formats: Vec<Option<NumberFormat>> =
        cells.styles().iter().map(|it| it.number_format.clone()).collect();
    if !is_1904
        && !formats.iter().flatten().any(|it| is_local_date(it) || padded_digits(it).is_some())
    {
        return Ok(found);
    }
    while let Some((cell, style)) = cells.next_cell_with_style_id()? {
        let Some(Some(format)) = formats.get(style) else { continue };
        // Colours and locales stand in brackets, before the pattern.
        let has_day = || {
            format
                .format_code
                .rsplit(']')
                .next()
                .is_some_and(|it| it.contains(['y', 'Y', 'd', 'D']))
        };
        let shown = match cell.get_value() {
            DataRef::DateTime(moment) if is_1904 && moment.as_f64() < 1.0 && has_day() => {
                Some(Shown::AsFirstDay)
            }
            DataRef::Float(_) if is_local_date(format) => Some(Shown::AsDate),
            DataRef::Float(number) if number.fract() == 0.0 && (0.0..1e15).contains(number) => {
                padded_digits(format).map(Shown::WithZeros)
            }
            _ => None,
        };
        found.extend(shown.map(|shown| (cell.get_position(), shown)));
    }
    Ok(found)
}
