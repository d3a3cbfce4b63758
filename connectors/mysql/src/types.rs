//! MySQL's types as the protocol describes them, and the Arrow types that hold them.

use arrow::datatypes::{DataType, Field, TimeUnit};
use datax_arrow_engine::Logical;
use datax_arrow_engine::{Tag, WALL_CLOCK, Want, decimal_type, instant_type};
use datax_arrow_sql::connection::SourceColumn;
use mysql_common::constants::{ColumnFlags, ColumnType};
use mysql_common::packets::Column;

pub(super) const BINARY_CHARSET: u16 = 63;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    /// An integer or a float, which the binary protocol sends as it is in memory.
    Number(DataType),
    Year,
    /// `Utf8` if the server does not say how many digits it has.
    Decimal(DataType),
    Bits(u32),
    /// A `BIT` that MariaDB has computed, and sends in decimal.
    BitsInDigits(u32),
    Date,
    DateTime,
    Timestamp,
    Time,
    Text,
    /// An `ENUM` or a `SET`: text that sorts by its position in the type.
    Choice,
    Json,
    Bytes,
    /// Geometry and vectors, in the server's own format.
    Opaque,
    Null,
    /// A `DATE` or a `DATETIME` as text, which may have zeros that no calendar has.
    DateText,
    /// A `TIMESTAMP` whose zero date stands for 1970, at which no other can be.
    TimestampOrZero,
    /// Geometry as WKB.
    Wkb,
}

impl Kind {
    pub fn of(column: &Column) -> Self {
        use ColumnType::*;
        use DataType::*;
        let (flags, length) = (column.flags(), column.column_length());
        let is_unsigned = flags.contains(ColumnFlags::UNSIGNED_FLAG);
        let integer = |signed, unsigned| Self::Number(if is_unsigned { unsigned } else { signed });
        match column.column_type() {
            MYSQL_TYPE_TINY => integer(Int8, UInt8),
            MYSQL_TYPE_SHORT => integer(Int16, UInt16),
            MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG => integer(Int32, UInt32),
            MYSQL_TYPE_LONGLONG => integer(Int64, UInt64),
            MYSQL_TYPE_FLOAT => Self::Number(Float32),
            MYSQL_TYPE_DOUBLE => Self::Number(Float64),
            MYSQL_TYPE_YEAR => Self::Year,
            MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
                // The length counts the point and the sign.
                let marks = u32::from(column.decimals() > 0) + u32::from(!is_unsigned);
                let digits = u8::try_from(length.saturating_sub(marks)).ok();
                let shape = digits.zip(i8::try_from(column.decimals()).ok());
                Self::Decimal(shape.and_then(|(p, s)| decimal_type(p, s)).unwrap_or(Utf8))
            }
            MYSQL_TYPE_BIT if flags.contains(ColumnFlags::BINARY_FLAG) => {
                Self::BitsInDigits(length)
            }
            MYSQL_TYPE_BIT => Self::Bits(length),
            MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => Self::Date,
            MYSQL_TYPE_DATETIME | MYSQL_TYPE_DATETIME2 => Self::DateTime,
            MYSQL_TYPE_TIMESTAMP | MYSQL_TYPE_TIMESTAMP2 => Self::Timestamp,
            MYSQL_TYPE_TIME | MYSQL_TYPE_TIME2 => Self::Time,
            MYSQL_TYPE_JSON => Self::Json,
            MYSQL_TYPE_GEOMETRY | MYSQL_TYPE_VECTOR => Self::Opaque,
            MYSQL_TYPE_NULL => Self::Null,
            MYSQL_TYPE_ENUM | MYSQL_TYPE_SET => Self::Choice,
            _ if flags.intersects(ColumnFlags::ENUM_FLAG | ColumnFlags::SET_FLAG) => Self::Choice,
            _ if column.character_set() == BINARY_CHARSET => Self::Bytes,
            _ => Self::Text,
        }
    }

    /// What it is decoded or written as, for a reader's or a writer's `want`.
    pub fn in_form(self, want: &Want) -> Self {
        match (self, want) {
            (Self::Date | Self::DateTime, Want::Native) => Self::DateText,
            (Self::Timestamp, Want::Native) => Self::TimestampOrZero,
            (Self::Opaque, Want::Wkb) => Self::Wkb,
            (kind, _) => kind,
        }
    }

    /// The type that its values have on the wire, where a `TIMESTAMP` is a wall clock.
    pub fn data_type(&self) -> DataType {
        match self {
            Self::Number(data_type) | Self::Decimal(data_type) => data_type.clone(),
            Self::Year => DataType::Int16,
            Self::Bits(bits) | Self::BitsInDigits(bits) => match bits {
                1 => DataType::Boolean,
                ..64 => DataType::Int64,
                _ => DataType::UInt64,
            },
            Self::Date => DataType::Date32,
            Self::DateTime | Self::Timestamp | Self::TimestampOrZero => WALL_CLOCK,
            Self::Time => DataType::Duration(TimeUnit::Microsecond),
            Self::Text | Self::Choice | Self::Json | Self::DateText => DataType::Utf8,
            Self::Bytes | Self::Opaque | Self::Wkb => DataType::Binary,
            Self::Null => DataType::Null,
        }
    }
}

pub(super) fn source_column(column: &Column) -> SourceColumn {
    let kind = Kind::of(column);
    let splittable = match &kind {
        Kind::Number(number) => number.is_integer(),
        Kind::Decimal(number) => number.is_numeric(),
        Kind::Date | Kind::DateTime | Kind::Time | Kind::Text | Kind::Bytes => true,
        // Among these, a `YEAR` takes 50 for 2050, and a `TIMESTAMP` may show one hour twice.
        _ => false,
    };
    let (data_type, deliver): (_, fn(&Field, &Want) -> Field) = match kind {
        Kind::Timestamp => (instant_type(), SourceColumn::on_server_clock),
        Kind::Date | Kind::DateTime => (kind.data_type(), date),
        Kind::Number(number) if number.is_floating() => (number, float),
        _ => (kind.data_type(), SourceColumn::natural),
    };
    let field = Field::new(column.name_str(), data_type, true);
    SourceColumn {
        field: if Kind::of(column) == Kind::Json { Logical::Json.mark(field) } else { field },
        deliver,
        splittable,
        may_have_nanos: false,
    }
}

fn date(field: &Field, want: &Want) -> Field {
    if *want == Want::Native { field.clone().with_data_type(DataType::Utf8) } else { field.clone() }
}

/// DataX passes the server's text on, which has `100` where Java has `100.0`.
fn float(field: &Field, want: &Want) -> Field {
    match want {
        Want::Text => Tag::Number.mark(field.clone().with_data_type(DataType::Utf8)),
        _ => field.clone(),
    }
}

/// OceanBase sends every `BIT` as bytes, but with the flag by which MariaDB marks digits.
pub(super) fn with_raw_bits(column: Column) -> Column {
    if column.column_type() != ColumnType::MYSQL_TYPE_BIT {
        return column;
    }
    let flags = column.flags() - ColumnFlags::BINARY_FLAG;
    column.with_flags(flags)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn oceanbases_binary_flag_does_not_mean_digits() {
        let column = Column::new(ColumnType::MYSQL_TYPE_BIT).with_column_length(8);
        let column = column.with_flags(ColumnFlags::BINARY_FLAG | ColumnFlags::UNSIGNED_FLAG);
        assert!(Kind::of(&column) == Kind::BitsInDigits(8));
        assert!(Kind::of(&with_raw_bits(column)) == Kind::Bits(8));
    }
}
