//! Oracle's types, and their values on the way out.

use std::fmt::{Display, Write};

use arrow::datatypes::{DataType, Field, TimeUnit};
use chrono::NaiveDate;
use datax_arrow_engine::{Error, Result, Tag, WALL_CLOCK, decimal_type, instant_type};
use datax_arrow_sql::connection::SourceColumn;
use datax_arrow_sql::gather::Cell;
use oracledb::{
    DbType, Metadata, OracleIntervalDS, OracleIntervalYM, OracleNumber, OracleTimestamp, Row,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// Its precision and scale, if it has them.
    Number(Option<(u8, i8)>),
    Float,
    Double,
    Boolean,
    /// `CHAR` and `NCHAR`.
    Padded {
        is_national: bool,
    },
    Text {
        is_national: bool,
        is_long: bool,
    },
    Bytes,
    Rowid,
    Date,
    /// The digits of a second.
    Timestamp(u32),
    Instant(u32),
    /// `TIMESTAMP WITH LOCAL TIME ZONE`, which the driver gives on an unnamed clock.
    LocalInstant(u32),
    Duration,
    Months,
    /// What is written as text, and read only through a function.
    Other,
}

impl Kind {
    pub fn of(column: &Metadata) -> Self {
        Self::new(column.db_type(), column.precision(), column.scale())
    }

    fn new(db_type: &DbType, precision: u8, scale: i8) -> Self {
        use oracledb::*;
        let is = |types: &[&DbType]| types.contains(&db_type);
        let digits = scale.unsigned_abs().into();
        let is_national =
            is(&[DB_TYPE_NCHAR, DB_TYPE_NVARCHAR, DB_TYPE_NCLOB, DB_TYPE_LONG_NVARCHAR]);
        match () {
            // A scale of -127 marks a `FLOAT` or a bare `NUMBER`, and no precision an expression.
            () if is(&[DB_TYPE_NUMBER, DB_TYPE_BINARY_INTEGER]) => {
                Self::Number((precision > 0 && scale != -127).then_some((precision, scale)))
            }
            () if is(&[DB_TYPE_BINARY_FLOAT]) => Self::Float,
            () if is(&[DB_TYPE_BINARY_DOUBLE]) => Self::Double,
            () if is(&[DB_TYPE_BOOLEAN]) => Self::Boolean,
            () if is(&[DB_TYPE_CHAR, DB_TYPE_NCHAR]) => Self::Padded { is_national },
            () if is(&[DB_TYPE_VARCHAR, DB_TYPE_NVARCHAR]) => {
                Self::Text { is_national, is_long: false }
            }
            () if is_national || is(&[DB_TYPE_CLOB, DB_TYPE_LONG]) => {
                Self::Text { is_national, is_long: true }
            }
            () if is(&[DB_TYPE_RAW, DB_TYPE_LONG_RAW, DB_TYPE_BLOB]) => Self::Bytes,
            () if is(&[DB_TYPE_ROWID, DB_TYPE_UROWID]) => Self::Rowid,
            () if is(&[DB_TYPE_DATE]) => Self::Date,
            () if is(&[DB_TYPE_TIMESTAMP]) => Self::Timestamp(digits),
            () if is(&[DB_TYPE_TIMESTAMP_TZ]) => Self::Instant(digits),
            () if is(&[DB_TYPE_TIMESTAMP_LTZ]) => Self::LocalInstant(digits),
            () if is(&[DB_TYPE_INTERVAL_DS]) => Self::Duration,
            () if is(&[DB_TYPE_INTERVAL_YM]) => Self::Months,
            () => Self::Other,
        }
    }

    /// `None` for what is read as text with a tag, or not at all.
    pub fn data_type(self) -> Option<DataType> {
        Some(match self {
            Self::Number(Some((1..=9, 0))) => DataType::Int32,
            Self::Number(Some((10..=18, 0))) => DataType::Int64,
            // The scale may be negative, or above the precision.
            Self::Number(Some((precision, scale @ ..0))) => {
                decimal_type(precision.checked_add(scale.unsigned_abs())?, 0)?
            }
            Self::Number(Some((precision, scale))) => {
                decimal_type(precision.max(scale.unsigned_abs()), scale)?
            }
            Self::Number(None) | Self::LocalInstant(_) | Self::Other => return None,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Boolean => DataType::Boolean,
            Self::Padded { .. } | Self::Text { .. } | Self::Rowid | Self::Months => DataType::Utf8,
            Self::Bytes => DataType::Binary,
            Self::Date | Self::Timestamp(_) => WALL_CLOCK,
            Self::Instant(_) => instant_type(),
            Self::Duration => DataType::Duration(TimeUnit::Microsecond),
        })
    }

    /// The value at `index`, which may borrow `scratch`.
    pub fn cell<'a>(
        self,
        row: &'a Row,
        index: usize,
        scratch: &'a mut String,
    ) -> Result<Cell<'a>, oracledb::Error> {
        let cell = match self {
            Self::Number(Some((1..=18, 0))) => {
                row.get::<Option<OracleNumber>>(index)?.map(|number| {
                    let text = spelt(number, scratch);
                    text.parse().map_or_else(
                        |_| Cell::Unfit(format!("{text} is not a whole number")),
                        Cell::Whole,
                    )
                })
            }
            Self::Number(_) => row
                .get::<Option<OracleNumber>>(index)?
                .map(|number| Cell::Text(spelt(number, scratch))),
            Self::Float => row.get::<Option<f32>>(index)?.map(|real| Cell::Real(real.into())),
            Self::Double => row.get::<Option<f64>>(index)?.map(Cell::Real),
            Self::Boolean => row.get::<Option<bool>>(index)?.map(|flag| Cell::Whole(flag.into())),
            Self::Padded { .. } | Self::Text { .. } | Self::Other => {
                row.get::<Option<&str>>(index)?.map(Cell::Text)
            }
            Self::Bytes => row.get::<Option<&[u8]>>(index)?.map(Cell::Bytes),
            Self::Rowid => {
                row.get::<Option<String>>(index)?.map(|rowid| Cell::Text(spelt(rowid, scratch)))
            }
            Self::Date | Self::Timestamp(_) | Self::Instant(_) | Self::LocalInstant(_) => {
                row.get::<Option<OracleTimestamp>>(index)?.map(time_cell)
            }
            Self::Duration => row.get::<Option<OracleIntervalDS>>(index)?.map(duration_cell),
            Self::Months => row
                .get::<Option<OracleIntervalYM>>(index)?
                .map(|it| Cell::Text(months(it, scratch))),
        };
        Ok(cell.unwrap_or(Cell::Null))
    }
}

pub(super) fn source_column(column: &Metadata) -> Result<SourceColumn> {
    let (kind, name) = (Kind::of(column), column.name());
    let field = match (kind.data_type(), kind) {
        (Some(data_type), _) => Field::new(name, data_type, true),
        (None, Kind::Number(_)) => Tag::Decimal.mark(Field::new(name, DataType::Utf8, true)),
        (None, _) => {
            let remedy = match kind {
                Kind::LocalInstant(_) => format!("`CAST({name} AS TIMESTAMP WITH TIME ZONE)`"),
                _ => format!(
                    "an expression that gives text, such as `JSON_SERIALIZE({name} RETURNING CLOB)`"
                ),
            };
            let error = Error::new(format!(
                "{name} is of the type {}, which cannot be read",
                column.data_type()
            ));
            return Err(error.help(format!("in `column`, write {remedy}")));
        }
    };
    let splittable = matches!(
        kind,
        Kind::Number(_)
            | Kind::Padded { .. }
            | Kind::Text { is_long: false, .. }
            | Kind::Rowid
            | Kind::Date
            | Kind::Timestamp(_)
    );
    let may_have_nanos = matches!(kind, Kind::Timestamp(7..) | Kind::Instant(7..))
        || (kind == Kind::Duration && column.scale() > 6);
    Ok(SourceColumn { field, deliver: SourceColumn::natural, splittable, may_have_nanos })
}

fn spelt(value: impl Display, scratch: &mut String) -> &str {
    scratch.clear();
    let _ = write!(scratch, "{value}");
    scratch
}

/// As Oracle spells and reads it: `-1-02`.
fn months(interval: OracleIntervalYM, scratch: &mut String) -> &str {
    let (years, months) = (interval.years(), interval.months());
    let sign = if years < 0 || months < 0 { "-" } else { "" };
    spelt(format_args!("{sign}{}-{:02}", years.unsigned_abs(), months.unsigned_abs()), scratch)
}

/// A time with a zone comes in UTC.
fn time_cell(time: OracleTimestamp) -> Cell<'static> {
    let date = NaiveDate::from_ymd_opt(time.year().into(), time.month().into(), time.day().into());
    let date = date.filter(|_| time.year() > 0);
    match date.and_then(|date| {
        date.and_hms_opt(time.hour().into(), time.minute().into(), time.second().into())
    }) {
        Some(second) => Cell::Nanos(
            i128::from(second.and_utc().timestamp()) * 1_000_000_000
                + i128::from(time.nanoseconds()),
        ),
        None => {
            Cell::Unfit(format!("{time} is no date of the Gregorian calendar after the year 0"))
        }
    }
}

/// Each part has the sign of the whole.
fn duration_cell(interval: OracleIntervalDS) -> Cell<'static> {
    let hours = i128::from(interval.days()) * 24 + i128::from(interval.hours());
    let seconds =
        (hours * 60 + i128::from(interval.minutes())) * 60 + i128::from(interval.seconds());
    Cell::Nanos(seconds * 1_000_000_000 + i128::from(interval.nanoseconds()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_gets_a_type_that_holds_all_its_values() {
        let of =
            |precision, scale| Kind::new(oracledb::DB_TYPE_NUMBER, precision, scale).data_type();
        assert_eq!(of(9, 0), Some(DataType::Int32));
        assert_eq!(of(19, 0), Some(DataType::Decimal128(19, 0)));
        assert_eq!(of(5, -3), Some(DataType::Decimal64(8, 0)));
        assert_eq!(of(2, 7), Some(DataType::Decimal64(7, 7)));
        assert_eq!([of(0, -127), of(126, -127), of(0, 0), of(38, -84)], [const { None }; 4]);
    }

    #[test]
    fn times_and_intervals_keep_their_worth() {
        let before_1970 = OracleTimestamp::new_timestamp(1969, 12, 31, 23, 59, 59, 999_999_999);
        assert_eq!(time_cell(before_1970), Cell::Nanos(-1));
        assert!(matches!(time_cell(OracleTimestamp::new_date(1500, 2, 29)), Cell::Unfit(_)));
        assert!(matches!(time_cell(OracleTimestamp::new_date(-44, 3, 15)), Cell::Unfit(_)));
        assert_eq!(
            duration_cell(OracleIntervalDS::new(-1, -1, 0, -1, -5)),
            Cell::Nanos(-90_001_000_000_005)
        );
        assert_eq!(months(OracleIntervalYM::new(0, -2), &mut String::new()), "-0-02");
    }
}
