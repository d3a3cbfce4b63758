//! A table's columns as a map in the log describes them, and the events that have its rows.

use datax_arrow_engine::changes::Operation;

use super::bytes::{Bytes, inflate};

/// How the values of one column lie in a row.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Stored {
    /// Of so many bytes.
    Integer(usize),
    Float(usize),
    Bits(usize),
    Year,
    Decimal {
        precision: usize,
        scale: usize,
    },
    Date,
    /// These three have so many bytes for the fraction of a second.
    DateTime(usize),
    Timestamp(usize),
    Time(usize),
    /// These three come after a length of so many bytes.
    Text(usize),
    Compressed(usize),
    Json(usize),
    /// `CHAR` or `BINARY` of so many bytes, which lacks its padding.
    Padded(usize),
    /// A number of so many bytes, and the labels in the column's encoding.
    Enum(usize, Vec<Vec<u8>>),
    Set(usize, Vec<Vec<u8>>),
}

/// The bytes that so many decimal digits take.
pub(super) fn packed_width(digits: usize) -> usize {
    digits / 9 * 4 + [0, 1, 1, 2, 2, 3, 3, 4, 4][digits % 9]
}

impl Stored {
    /// `None` for a type that is unknown, or that only old servers make.
    fn parse(code: u8, metadata: &mut Bytes<'_>) -> Option<Self> {
        let mut next = || metadata.number(1).map(|byte| byte as usize);
        let prefix = |longest: usize| if longest > 255 { 2 } else { 1 };
        Some(match code {
            1 => Self::Integer(1),
            2 => Self::Integer(2),
            9 => Self::Integer(3),
            3 => Self::Integer(4),
            8 => Self::Integer(8),
            4 | 5 => Self::Float(next().filter(|width| [4, 8].contains(width))?),
            10 | 14 => Self::Date,
            13 => Self::Year,
            15 => Self::Text(prefix(next()? | next()? << 8)),
            141 => Self::Compressed(prefix(next()? | next()? << 8)),
            140 => Self::Compressed(next()?),
            16 => Self::Bits(usize::from(next()? > 0) + next()?),
            17 => Self::Timestamp(next()?.min(6).div_ceil(2)),
            18 => Self::DateTime(next()?.min(6).div_ceil(2)),
            19 => Self::Time(next()?.min(6).div_ceil(2)),
            245 => Self::Json(next()?),
            246 => {
                let (precision, scale) = (next()?, next()?);
                (scale <= precision && precision > 0)
                    .then_some(Self::Decimal { precision, scale })?
            }
            // Vectors, blobs and geometry.
            242 | 252 | 255 => Self::Text(next()?),
            254 => match (next()?, next()?) {
                (247, width) => Self::Enum(width, Vec::new()),
                (248, width) => Self::Set(width, Vec::new()),
                // Two bits of the type's code are the upper ones of the length, inverted.
                (code, length) => Self::Padded(length | (!code & 0x30) << 4),
            },
            _ => return None,
        })
    }

    /// Takes one value off the front of a row.
    fn take<'a>(&self, row: &mut Bytes<'a>) -> Option<&'a [u8]> {
        match *self {
            Self::Integer(width) | Self::Float(width) | Self::Bits(width) => row.take(width),
            Self::Enum(width, _) | Self::Set(width, _) => row.take(width),
            Self::Year => row.take(1),
            Self::Date => row.take(3),
            Self::Decimal { precision, scale } => {
                row.take(packed_width(precision - scale) + packed_width(scale))
            }
            Self::DateTime(fraction) => row.take(5 + fraction),
            Self::Timestamp(fraction) => row.take(4 + fraction),
            Self::Time(fraction) => row.take(3 + fraction),
            Self::Text(prefix) | Self::Compressed(prefix) | Self::Json(prefix) => {
                row.counted(prefix)
            }
            Self::Padded(longest) => row.counted(if longest > 255 { 2 } else { 1 }),
        }
    }
}

/// The start of a table map.
pub(super) struct TableMap<'a> {
    pub id: u64,
    pub database: &'a [u8],
    pub table: &'a [u8],
    /// What [`Layout::parse`] takes.
    pub columns: &'a [u8],
}

impl<'a> TableMap<'a> {
    pub fn parse(body: &'a [u8]) -> Option<Self> {
        let mut body = Bytes(body);
        let (id, _flags) = (body.number(6)?, body.take(2)?);
        let (database, _, table, _) =
            (body.counted(1)?, body.take(1)?, body.counted(1)?, body.take(1)?);
        Some(Self { id, database, table, columns: body.0 })
    }
}

pub(super) struct Layout {
    pub columns: Vec<Stored>,
    /// Empty unless `binlog_row_metadata` was `FULL`.
    pub names: Vec<String>,
}

impl Layout {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        const NAMES: u64 = 4;
        const SET_LABELS: u64 = 5;
        const ENUM_LABELS: u64 = 6;
        let mut bytes = Bytes(bytes);
        let (codes, mut metadata) = (bytes.packed_bytes()?, Bytes(bytes.packed_bytes()?));
        let _is_nullable = bytes.take(codes.len().div_ceil(8))?;
        let columns = codes.iter().map(|code| Stored::parse(*code, &mut metadata));
        let mut layout = Self { columns: columns.collect::<Option<_>>()?, names: Vec::new() };
        while let Some(kind) = bytes.number(1) {
            let mut field = Bytes(bytes.packed_bytes()?);
            for column in &mut layout.columns {
                match (kind, column) {
                    (NAMES, _) => layout
                        .names
                        .push(String::from_utf8_lossy(field.packed_bytes()?).into_owned()),
                    (SET_LABELS, Stored::Set(_, labels))
                    | (ENUM_LABELS, Stored::Enum(_, labels)) => {
                        for _ in 0..field.packed()? {
                            labels.push(field.packed_bytes()?.to_vec());
                        }
                    }
                    _ => {}
                }
            }
        }
        Some(layout)
    }

    /// Takes one row off the front of `rows`, and leaves its values in `cells`. A column that is
    /// not `present` is null there.
    pub fn take_row<'a>(
        &self,
        rows: &mut Bytes<'a>,
        present: &[u8],
        cells: &mut Vec<Option<&'a [u8]>>,
    ) -> Option<()> {
        let count = (0..self.columns.len()).filter(|column| has_bit(present, *column)).count();
        let (nulls, mut place) = (rows.take(count.div_ceil(8))?, 0..);
        cells.clear();
        for (column, stored) in self.columns.iter().enumerate() {
            let is_null = !has_bit(present, column) || has_bit(nulls, place.next()?);
            cells.push(if is_null { None } else { Some(stored.take(rows)?) });
        }
        (count > 0).then_some(())
    }
}

pub(super) fn has_bit(bits: &[u8], at: usize) -> bool {
    bits.get(at / 8).is_some_and(|byte| byte >> (at % 8) & 1 == 1)
}

/// Rows of one table, all of one operation.
pub(super) struct RowsEvent<'a> {
    pub operation: Operation,
    pub checks_foreign_keys: bool,
    pub width: usize,
    /// Which columns the old rows have, and which the new ones.
    pub old: &'a [u8],
    pub new: &'a [u8],
    pub rows: std::borrow::Cow<'a, [u8]>,
}

impl<'a> RowsEvent<'a> {
    /// The first kind of each three: without extra data, with it, and MariaDB's compressed ones.
    const KINDS: [(u8, bool, bool); 4] =
        [(23, false, false), (30, true, false), (166, false, true), (169, true, true)];

    /// The id of its table's map, if an event of this `kind` is one.
    pub fn table_id(kind: u8, body: &[u8]) -> Option<u64> {
        Self::KINDS.iter().find(|(first, ..)| (*first..first + 3).contains(&kind))?;
        Bytes(body).number(6)
    }

    pub fn parse(kind: u8, body: &'a [u8]) -> Option<Self> {
        const NO_FOREIGN_KEY_CHECKS: u64 = 2;
        let (first, has_extra, is_compressed) =
            Self::KINDS.into_iter().find(|(first, ..)| (*first..first + 3).contains(&kind))?;
        let operation =
            [Operation::Insert, Operation::Update, Operation::Delete][usize::from(kind - first)];
        let mut body = Bytes(body.get(6..)?);
        let checks_foreign_keys = body.number(2)? & NO_FOREIGN_KEY_CHECKS == 0;
        if has_extra {
            let length = body.number(2)?.checked_sub(2)?;
            body.take(length as usize)?;
        }
        let width = body.packed()?;
        let old = body.take(width.div_ceil(8))?;
        let new = if operation == Operation::Update { body.take(old.len())? } else { old };
        let rows = if is_compressed { inflate(body.0)?.into() } else { body.0.into() };
        Some(Self { operation, checks_foreign_keys, width, old, new, rows })
    }
}

#[cfg(test)]
mod tests {
    use super::super::values::push_value;
    use super::*;

    /// Of `(id INT, price DECIMAL(5, 2), size ENUM('s', 'l'), note VARCHAR(9))`.
    const COLUMNS: &[u8] = b"\x04\x03\xf6\xfe\x0f\x06\x05\x02\xf7\x01\x24\x00\x0e\
        \x04\x13\x02id\x05price\x04size\x04note\x06\x05\x02\x01s\x01l";
    /// An insert of `(7, -1.50, 'l', NULL)`.
    const INSERT: &[u8] = b"\x01\0\0\0\0\0\x01\0\x04\x0f\x08\x07\0\0\0\x7f\xfe\xcd\x02";

    fn decode(columns: &[u8], event: &[u8]) -> Option<Vec<u8>> {
        let (layout, event, mut cells) =
            (Layout::parse(columns)?, RowsEvent::parse(23, event)?, Vec::new());
        layout.take_row(&mut Bytes(&event.rows), event.new, &mut cells)?;
        let mut out = Vec::new();
        for (stored, cell) in layout.columns.iter().zip(cells) {
            cell.map_or(Some(()), |value| push_value(&mut out, value, stored, Default::default()))?;
        }
        Some(out)
    }

    #[test]
    fn a_row_is_decoded_by_its_map_and_damage_never_panics() {
        assert_eq!(Layout::parse(COLUMNS).unwrap().names, ["id", "price", "size", "note"]);
        assert_eq!(decode(COLUMNS, INSERT).unwrap(), b"\x07\0\0\0\x07-001.50\x01l");
        let mut random = fastrand::Rng::with_seed(2);
        for _ in datax_arrow_sql::fuzz::rounds(50_000) {
            let (mut columns, mut event) = (COLUMNS.to_vec(), INSERT.to_vec());
            event.extend((0..12).map(|_| random.u8(..)));
            for _ in 0..random.usize(1..4) {
                let codes =
                    [1, 4, 10, 13, 16, 17, 18, 19, 140, 245, 246, 248, 252, 254, random.u8(..)];
                columns[random.usize(..12)] = codes[random.usize(..codes.len())];
                event[random.usize(..INSERT.len())] = random.u8(..);
            }
            let _ = decode(&columns, &event);
        }
    }
}
