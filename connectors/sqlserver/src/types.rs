//! SQL Server's types, and their values on the way out.

use std::fmt::{Display, Write};

use arrow::datatypes::{DataType, Field, TimeUnit};
use chrono::DateTime;
use datax_arrow_engine::convert::Charset;
use datax_arrow_engine::{Error, Result, WALL_CLOCK, decimal_type, instant_type, positional_name};
use datax_arrow_sql::connection::SourceColumn;
use datax_arrow_sql::gather::Cell;
use tiberius::ColumnData;
use tiberius::time::{DateTime2, Time};

use super::literal;

/// The days before 1970, from where `date` and `datetime` start counting.
pub(super) const SINCE_YEAR_1: i64 = 719_162;
pub(super) const SINCE_1900: i64 = 25_567;
const SECOND_NANOS: i128 = 1_000_000_000;

/// A column as `dm_exec_describe_first_result_set` gives it.
#[derive(Clone, Default)]
pub(super) struct Column {
    pub name: String,
    /// Such as `nvarchar(10)`.
    pub declaration: String,
    pub precision: u8,
    pub scale: u8,
    /// In bytes, unless it has no limit.
    pub length: Option<usize>,
    pub is_nullable: bool,
    pub is_identity: bool,
    pub is_writable: bool,
    code_page: String,
    pub has_own_collation: bool,
}

impl Column {
    /// The query that gives the columns of `query` for [`Self::new`], after an error's number and message.
    pub fn describing(query: &str) -> String {
        format!(
            "SELECT error_number, error_message, name, system_type_name, precision, scale, max_length, is_nullable, \
             is_identity_column, is_updateable, CAST(COLLATIONPROPERTY(collation_name, 'CodePage') AS int), \
             IIF(collation_name <> CAST(DATABASEPROPERTYEX(DB_NAME(), 'Collation') AS sysname), 1, 0) \
             FROM sys.dm_exec_describe_first_result_set({}, NULL, 0) ORDER BY column_ordinal",
            literal(query)
        )
    }

    pub fn new(index: usize, row: [String; 10]) -> Self {
        let [
            name,
            declaration,
            precision,
            scale,
            length,
            nullable,
            identity,
            updateable,
            code_page,
            collation,
        ] = row;
        let is_unlimited = ["text", "ntext", "image"].contains(&declaration.as_str());
        Self {
            name: if name.is_empty() { positional_name(index) } else { name },
            precision: precision.parse().unwrap_or_default(),
            scale: scale.parse().unwrap_or_default(),
            length: length.parse().ok().filter(|_| !is_unlimited),
            is_nullable: nullable != "0",
            is_identity: identity == "1",
            is_writable: identity == "1" || (updateable != "0" && declaration != "timestamp"),
            has_own_collation: collation == "1",
            declaration,
            code_page,
        }
    }

    /// The type's name, without its size.
    pub fn kind(&self) -> &str {
        self.declaration.split('(').next().unwrap_or_default()
    }

    /// The encoding of a `char`, `varchar` or `text`. Of one not known here, only ASCII is trusted.
    pub fn charset(&self) -> Option<Charset> {
        let name = match self.code_page.as_str() {
            _ if !["char", "varchar", "text"].contains(&self.kind()) => return None,
            "65001" => "UTF-8".to_owned(),
            "932" => "Shift_JIS".to_owned(),
            "936" => "GBK".to_owned(),
            "949" => "EUC-KR".to_owned(),
            "950" => "Big5".to_owned(),
            page => format!("windows-{page}"),
        };
        name.parse().or_else(|_| "US-ASCII".parse()).ok()
    }

    /// Whether it is text in one of the two code pages that the driver cannot decode.
    pub fn has_dos_code_page(&self) -> bool {
        self.charset().is_some() && ["437", "850"].contains(&self.code_page.as_str())
    }

    pub fn data_type(&self) -> Option<DataType> {
        Some(match self.kind() {
            "bit" => DataType::Boolean,
            "tinyint" => DataType::UInt8,
            "smallint" => DataType::Int16,
            "int" => DataType::Int32,
            "bigint" => DataType::Int64,
            "real" => DataType::Float32,
            "float" => DataType::Float64,
            "decimal" | "numeric" | "money" | "smallmoney" => {
                decimal_type(self.precision, self.scale.try_into().ok()?)?
            }
            "char" | "varchar" | "text" | "nchar" | "nvarchar" | "ntext" | "xml"
            | "uniqueidentifier" => DataType::Utf8,
            "binary" | "varbinary" | "image" | "timestamp" => DataType::Binary,
            "date" => DataType::Date32,
            "time" => DataType::Time64(TimeUnit::Microsecond),
            "datetime" | "smalldatetime" | "datetime2" => WALL_CLOCK,
            "datetimeoffset" => instant_type(),
            _ => return None,
        })
    }

    pub fn source(&self) -> Result<SourceColumn> {
        let Self { name, declaration, .. } = self;
        let data_type = self.data_type().ok_or_else(|| {
            Error::new(format!("{name} is of the type {declaration}, which cannot be read"))
                .help(format!("in `column`, write `CAST({name} AS nvarchar(max))`"))
        })?;
        let splittable = self.length.is_some()
            && (data_type.is_integer()
                || ["decimal", "numeric", "date", "datetime2"].contains(&self.kind())
                || data_type == DataType::Utf8);
        Ok(SourceColumn {
            field: Field::new(name, data_type, true),
            deliver: SourceColumn::natural,
            splittable,
            may_have_nanos: self.scale > 6
                && ["time", "datetime2", "datetimeoffset"].contains(&self.kind()),
        })
    }
}

/// A value, which may borrow `scratch`. The driver gives `money` as a float.
pub(super) fn cell<'a>(
    value: &'a ColumnData<'_>,
    is_money: bool,
    scratch: &'a mut String,
) -> Cell<'a> {
    let day = |days: i64| i128::from(days) * 86_400 * SECOND_NANOS;
    let cell = match value {
        ColumnData::Bit(flag) => flag.map(|flag| Cell::Whole(flag.into())),
        ColumnData::U8(number) => number.map(|number| Cell::Whole(number.into())),
        ColumnData::I16(number) => number.map(|number| Cell::Whole(number.into())),
        ColumnData::I32(number) => number.map(|number| Cell::Whole(number.into())),
        ColumnData::I64(number) => number.map(Cell::Whole),
        ColumnData::F32(real) => real.map(|real| Cell::Real(real.into())),
        ColumnData::F64(real) if is_money => real.map(|real| money(real, scratch)),
        ColumnData::F64(real) => real.map(Cell::Real),
        ColumnData::Numeric(number) => {
            number.map(|number| Cell::Text(decimal(number.value(), number.scale(), scratch)))
        }
        ColumnData::String(text) => text.as_deref().map(Cell::Text),
        ColumnData::Xml(xml) => xml.as_deref().map(|xml| Cell::Text(xml.as_ref())),
        ColumnData::Guid(id) => id.map(|id| Cell::Text(spelt(format_args!("{id:X}"), scratch))),
        ColumnData::Binary(bytes) => bytes.as_deref().map(Cell::Bytes),
        ColumnData::Date(date) => {
            date.map(|date| Cell::Whole(i64::from(date.days()) - SINCE_YEAR_1))
        }
        ColumnData::Time(time) => time.map(|time| Cell::Nanos(nanos_of(time))),
        // It counts in 300ths of a second, which the server shows as milliseconds.
        ColumnData::DateTime(time) => time.map(|time| {
            let millis = (i128::from(time.seconds_fragments()) * 10 + 1) / 3;
            Cell::Nanos(day(i64::from(time.days()) - SINCE_1900) + millis * 1_000_000)
        }),
        ColumnData::SmallDateTime(time) => time.map(|time| {
            Cell::Nanos(
                day(i64::from(time.days()) - SINCE_1900)
                    + i128::from(time.seconds_fragments()) * 60 * SECOND_NANOS,
            )
        }),
        ColumnData::DateTime2(time) => time.map(time_cell),
        // Its time is in UTC.
        ColumnData::DateTimeOffset(time) => time.map(|time| time_cell(time.datetime2())),
    };
    cell.unwrap_or(Cell::Null)
}

/// A value as the server reads it back, in any language.
pub(super) fn text_of(value: &ColumnData<'_>) -> Option<String> {
    let mut scratch = String::new();
    Some(match (cell(value, false, &mut scratch), value) {
        (Cell::Null | Cell::Unfit(_), _) => return None,
        (Cell::Whole(days), ColumnData::Date(_)) => {
            DateTime::from_timestamp(days * 86_400, 0)?.date_naive().to_string()
        }
        (Cell::Whole(number), _) => number.to_string(),
        (Cell::Real(number), _) => number.to_string(),
        (Cell::Text(text), _) => text.to_owned(),
        (Cell::Bytes(bytes), _) => String::from_utf8_lossy(bytes).into_owned(),
        (Cell::Nanos(nanos), _) => {
            let second =
                DateTime::from_timestamp(nanos.div_euclid(SECOND_NANOS).try_into().ok()?, 0)?;
            let fraction = format!(".{:09}", nanos.rem_euclid(SECOND_NANOS));
            let zone = if matches!(value, ColumnData::DateTimeOffset(_)) { "Z" } else { "" };
            format!(
                "{}{}{zone}",
                second.format("%FT%T"),
                fraction.trim_end_matches('0').trim_end_matches('.')
            )
        }
    })
}

fn spelt(value: impl Display, scratch: &mut String) -> &str {
    scratch.clear();
    let _ = write!(scratch, "{value}");
    scratch
}

fn decimal(value: i128, scale: u8, scratch: &mut String) -> &str {
    let (sign, width) = (if value < 0 { "-" } else { "" }, usize::from(scale) + 1);
    spelt(format_args!("{sign}{:0width$}", value.unsigned_abs()), scratch);
    if scale > 0 {
        scratch.insert(scratch.len() - usize::from(scale), '.');
    }
    scratch
}

fn money(real: f64, scratch: &mut String) -> Cell<'_> {
    const EXACT: f64 = (1_u64 << 51) as f64;
    match (real * 1e4).round() {
        units if units.abs() < EXACT => Cell::Text(decimal(units as i128, 4, scratch)),
        _ => Cell::Unfit(format!(
            "the driver rounds money as large as {real}; read it as `CAST(... AS decimal(19,4))`"
        )),
    }
}

fn nanos_of(time: Time) -> i128 {
    i128::from(time.increments()) * 10_i128.pow(9_u32.saturating_sub(time.scale().into()))
}

fn time_cell(time: DateTime2) -> Cell<'static> {
    let days = i64::from(time.date().days()) - SINCE_YEAR_1;
    Cell::Nanos(i128::from(days) * 86_400 * SECOND_NANOS + nanos_of(time.time()))
}

#[cfg(test)]
mod tests {
    use tiberius::numeric::Numeric;
    use tiberius::time::{Date, DateTime, DateTimeOffset, SmallDateTime};

    use super::*;

    #[test]
    fn the_drivers_values_are_spelt_as_the_server_shows_them() {
        let last = DateTime2::new(Date::new(3_652_058), Time::new(863_999_999_999, 7));
        for (value, text) in [
            (ColumnData::Numeric(Some(Numeric::new_with_scale(-5, 3))), "-0.005"),
            (ColumnData::Date(Some(Date::new(0))), "0001-01-01"),
            (ColumnData::DateTime(Some(DateTime::new(-53_690, 299))), "1753-01-01T00:00:00.997"),
            (
                ColumnData::SmallDateTime(Some(SmallDateTime::new(65_535, 1439))),
                "2079-06-06T23:59:00",
            ),
            (
                ColumnData::DateTimeOffset(Some(DateTimeOffset::new(last, 480))),
                "9999-12-31T23:59:59.9999999Z",
            ),
        ] {
            assert_eq!(text_of(&value).unwrap(), text);
        }
    }

    #[test]
    fn money_is_exact_or_unfit() {
        let (mut random, mut scratch) = (fastrand::Rng::with_seed(4), String::new());
        for _ in 0..5000 {
            let units = random.i64(1 - (1 << 51)..1 << 51);
            assert_eq!(
                money(units as f64 / 1e4, &mut scratch),
                Cell::Text(decimal(units.into(), 4, &mut String::new()))
            );
        }
        assert!(matches!(money(9e14, &mut scratch), Cell::Unfit(_)));
    }
}
