//! The types that the user gives to new columns, by their names or by their types in the source.

use std::collections::{BTreeMap, HashSet};
use std::sync::Mutex;

use datax_arrow_engine::Table;

use crate::database::lock;
use crate::schema::{Column, Trait};

/// The names that people write, and those that catalogues give.
const SYNONYMS: [(&str, &str); 9] = [
    ("character varying", "varchar"),
    ("character", "char"),
    ("timestamp with time zone", "timestamptz"),
    ("timestamp without time zone", "timestamp"),
    ("time without time zone", "time"),
    ("double precision", "double"),
    ("integer", "int"),
    ("boolean", "bool"),
    ("numeric", "decimal"),
];

#[derive(Default)]
pub(in crate::write) struct Casts {
    by_column: BTreeMap<String, String>,
    by_type: BTreeMap<String, String>,
    used: Mutex<HashSet<String>>,
}

impl Casts {
    pub fn new(by_column: BTreeMap<String, String>, by_type: BTreeMap<String, String>) -> Self {
        Self { by_column, by_type, used: Mutex::default() }
    }

    /// The SQL type for a `column` of the source's `table`.
    pub fn of(&self, table: &Table, column: &Column) -> Option<&str> {
        let declared = if column.has == Trait::JsonText { "json" } else { &column.declared };
        let (name, size) = name_and_size(declared);
        let of_type = |size: &str| {
            self.by_type
                .iter()
                .find(|(key, _)| name_and_size(key) == (name.clone(), size.to_owned()))
        };
        let (key, sql_type) = (self.by_column.get_key_value(&format!("{table}.{}", column.name)))
            .or_else(|| self.by_column.get_key_value(&column.name))
            .or_else(|| of_type(&size))
            .or_else(|| of_type(""))?;
        lock(&self.used).insert(key.clone());
        Some(sql_type)
    }

    /// The keys that no column has matched.
    pub fn unused(&self) -> Vec<&str> {
        let used = lock(&self.used);
        let keys = self.by_column.keys().chain(self.by_type.keys());
        keys.filter(|key| !used.contains(*key)).map(String::as_str).collect()
    }
}

/// Such as `int unsigned` and `10` for `INTEGER(10) UNSIGNED`.
fn name_and_size(sql_type: &str) -> (String, String) {
    let lower = sql_type.to_lowercase();
    let (start, rest) = lower.split_once('(').unwrap_or((&lower, ""));
    let (size, end) = rest.rsplit_once(')').unwrap_or_default();
    let mut name =
        start.split_whitespace().chain(end.split_whitespace()).collect::<Vec<_>>().join(" ");
    for (long, short) in SYNONYMS {
        name = name.replace(long, short);
    }
    (name, size.replace(' ', ""))
}
