//! What a column of each PostgreSQL type takes.

use tokio_postgres::types::{Kind, Type};

use super::shape::Column;
use crate::dialect::{Accepts, Keeps, TargetColumn};
use crate::postgres::types::arrow_type;

impl Column {
    pub fn target(&self) -> TargetColumn {
        TargetColumn { name: self.name.clone(), accepts: self.accepts(), keeps: self.keeps() }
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
            _ if self.is_array() || self.is_bits() => Accepts::Anything,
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
