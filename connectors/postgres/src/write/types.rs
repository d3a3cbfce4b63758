//! What a column of each PostgreSQL type takes.

use datax_arrow_sql::connection::{Accepts, Form, Keeps, Narrowing, TargetColumn};
use postgres_types::{Kind, Type};

use super::shape::Column;
use crate::types::arrow_type;

impl Column {
    pub fn target(&self) -> TargetColumn {
        TargetColumn {
            name: self.name.clone(),
            accepts: self.accepts(),
            keeps: self.keeps(),
            narrowing: self.narrowing(),
        }
    }

    fn narrowing(&self) -> Narrowing {
        if let Kind::Array(element) = self.sql_type.kind() {
            let element = Self { sql_type: element.clone(), ..self.clone() };
            return Narrowing::Elements(Box::new(element.target()));
        }
        if let Keeps::Number(Some(scale)) = self.keeps() {
            return Narrowing::Places(scale);
        }
        let second_digits =
            |digits| Narrowing::SecondDigits(u32::try_from(digits).map_or(6, |it| it.min(6)));
        match (&self.sql_type, self.modifier) {
            (&Type::MONEY, places @ 0..) => Narrowing::Places(places),
            (&Type::TIMESTAMP | &Type::TIMESTAMPTZ | &Type::TIME | &Type::TIMETZ, digits) => {
                second_digits(digits)
            }
            (&Type::TS_RANGE | &Type::TSTZ_RANGE, _) => second_digits(6),
            (&Type::DATE_RANGE, _) => Narrowing::IntervalFields(3),
            (&Type::INTERVAL, modifier) => {
                // The high half has a bit for each field, here from years to seconds.
                let has = |bit: &i32| modifier >> 16 >> bit & 1 == 1;
                match [2, 1, 3, 10, 11, 12].iter().rposition(has) {
                    Some(finest @ ..5) => Narrowing::IntervalFields(finest + 1),
                    _ => second_digits(modifier & 0xFFFF),
                }
            }
            (&Type::BPCHAR, modifier @ 4..) => Narrowing::PaddedTo(modifier as usize - 4),
            (&Type::VARCHAR, modifier @ 4..) => Narrowing::Length(modifier as usize - 4),
            (&Type::JSONB, _) => Narrowing::Json { has_doubles: false },
            _ => Narrowing::None,
        }
    }

    fn keeps(&self) -> Keeps {
        match (&self.sql_type, self.modifier) {
            // The scale is the lowest eleven bits, with a sign.
            (&Type::NUMERIC, modifier @ 4..) => Keeps::Number(Some((modifier - 4) << 21 >> 21)),
            (&Type::NUMERIC | &Type::MONEY, _) => Keeps::Number(None),
            (&Type::TIMESTAMP | &Type::TIMESTAMPTZ | &Type::TIME, places @ 0..6) => {
                Keeps::Time(10_i64.pow(6 - places as u32))
            }
            (&Type::BPCHAR, _) => Keeps::Unpadded,
            (&Type::JSONB, _) => Keeps::Json,
            (&Type::UUID, _) => Keeps::Uuid,
            _ => Keeps::All,
        }
    }

    pub fn accepts(&self) -> Accepts {
        match self.sql_type {
            Type::NUMERIC | Type::MONEY => Accepts::Number,
            _ if self.takes_wkb => Accepts::Form(Form::Wkb),
            _ if self.is_bits() => Accepts::Bits,
            Type::JSON | Type::JSONB => Accepts::Json,
            _ if self.is_array() => Accepts::Array {
                of_json: matches!(self.sql_type, Type::JSON_ARRAY | Type::JSONB_ARRAY),
            },
            _ => arrow_type(&self.sql_type).map_or(Accepts::Literal, Accepts::Type),
        }
    }

    /// The binary form of JSON and of an enum is their text.
    pub fn has_binary_form(&self) -> bool {
        matches!(self.accepts(), Accepts::Type(_) | Accepts::Number)
            || matches!(self.sql_type, Type::JSON | Type::JSONB)
            || matches!(self.sql_type.kind(), Kind::Enum(_))
    }

    pub fn is_array(&self) -> bool {
        matches!(self.sql_type.kind(), Kind::Array(_))
    }

    pub fn is_bits(&self) -> bool {
        matches!(self.sql_type, Type::BIT | Type::VARBIT)
    }

    /// Its text depends on the server's locale, so it is sent as a `numeric` for the server to cast.
    pub fn is_money(&self) -> bool {
        self.sql_type == Type::MONEY
    }
}
