//! PostgreSQL's types, and those among them that are the same in Arrow, whichever way they go.

use std::cell::RefCell;
use std::collections::HashMap;

use arrow::datatypes::{DataType, TimeUnit};
use datax_arrow_engine::{Error, WALL_CLOCK, instant_type};
use postgres_types::{Kind, Type};

use super::failure::Reply;
use super::protocol::{Described, garbled};
use super::wire::Wire;

/// A column of a query. A domain shows as its base type.
pub(super) struct Column {
    pub name: String,
    pub sql_type: Type,
    pub modifier: i32,
    /// As [`Described::origin`].
    pub origin: Option<(u32, i16)>,
}

/// The types that a database has defined itself, as far as a connection has met them.
#[derive(Default)]
pub(super) struct KnownTypes(RefCell<HashMap<u32, Type>>);

impl KnownTypes {
    pub fn resolve(&self, wire: &Wire, columns: Vec<Described>) -> Reply<Vec<Column>> {
        let unknown = columns.iter().filter(|column| self.get(column.type_oid).is_none());
        let unknown: Vec<String> = unknown.map(|column| column.type_oid.to_string()).collect();
        if !unknown.is_empty() {
            self.learn(wire, &unknown.join(", "))?;
        }
        let resolve = |Described { name, type_oid, modifier, origin }| {
            let dropped = || Error::new(format!("the type of {name} has just been dropped"));
            Ok(Column { sql_type: self.get(type_oid).ok_or_else(dropped)?, name, modifier, origin })
        };
        columns.into_iter().map(resolve).collect()
    }

    fn get(&self, oid: u32) -> Option<Type> {
        Type::from_oid(oid).or_else(|| self.0.borrow().get(&oid).cloned())
    }

    /// Only enums and arrays are told from other kinds. The items of arrays come first.
    fn learn(&self, wire: &Wire, oids: &str) -> Reply<()> {
        let sql = format!(
            "SELECT t.oid, typname, nspname, typtype, typelem
             FROM pg_catalog.pg_type t JOIN pg_catalog.pg_namespace n ON n.oid = typnamespace
             WHERE t.oid IN ({oids})
                 OR t.oid IN (SELECT typelem FROM pg_catalog.pg_type WHERE oid IN ({oids}))
             ORDER BY typelem"
        );
        for [oid, name, schema, kind, items] in wire.rows(&sql)? {
            let oid = oid.parse().map_err(|_| garbled())?;
            let kind = match items.parse().ok().and_then(|items| self.get(items)) {
                Some(items) if kind == "b" => Kind::Array(items),
                _ if kind == "e" => Kind::Enum(Vec::new()),
                _ => Kind::Simple,
            };
            self.0.borrow_mut().insert(oid, Type::new(name, oid, kind, schema));
        }
        Ok(())
    }
}

pub(super) fn arrow_type(sql_type: &Type) -> Option<DataType> {
    Some(match *sql_type {
        Type::BOOL => DataType::Boolean,
        Type::INT2 => DataType::Int16,
        Type::INT4 => DataType::Int32,
        Type::INT8 => DataType::Int64,
        Type::FLOAT4 => DataType::Float32,
        Type::FLOAT8 => DataType::Float64,
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME => DataType::Utf8,
        Type::BYTEA => DataType::Binary,
        Type::DATE => DataType::Date32,
        Type::TIME => DataType::Time64(TimeUnit::Microsecond),
        Type::TIMESTAMP => WALL_CLOCK,
        Type::TIMESTAMPTZ => instant_type(),
        _ => return None,
    })
}
