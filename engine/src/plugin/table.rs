//! The tables of a job that copies many, and the patterns that choose them.

use std::fmt;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, nearest};

/// The name of a table, letter for letter.
#[derive(Clone, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Table {
    /// Its schema, unless that is the one which a bare name means.
    pub schema: Option<String>,
    /// Its own name.
    pub name: String,
}

impl Table {
    /// What stands for the table in the parameters of the job's other end.
    pub const PLACEHOLDER: &str = "@table";

    /// A table without a schema.
    pub fn new(name: impl Into<String>) -> Self {
        Self { schema: None, name: name.into() }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.schema.iter().try_for_each(|schema| write!(f, "{schema}."))?;
        f.write_str(&self.name)
    }
}

/// The keys by which a reader is given many tables.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TablePatterns {
    /// Copies each table that matches one of these, with `*` and `?`, to a target of its own.
    tables: Vec<String>,
    /// Leaves out the tables that match one of these.
    exclude_tables: Vec<String>,
}

/// Such as `a*,b except ab`. Stored names are made from this, so it must never change.
impl fmt::Display for TablePatterns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} except {}", self.tables.join(","), self.exclude_tables.join(","))
    }
}

impl TablePatterns {
    /// Whether the job has neither key.
    pub fn is_empty(&self) -> bool {
        self.tables.is_empty() && self.exclude_tables.is_empty()
    }

    /// Whether `table` is chosen. `home` is the schema of those that have none.
    pub fn matcher(&self, home: Option<&str>) -> Result<impl Fn(&Table) -> bool> {
        let (chosen, excluded) =
            (Glob::new(&self.tables, home)?, Glob::new(&self.exclude_tables, home)?);
        Ok(move |table: &Table| {
            (self.tables.is_empty() || chosen.matches(table)) && !excluded.matches(table)
        })
    }

    /// Whether the job asks for every table that it does not exclude.
    pub fn is_whole(&self) -> bool {
        self.tables.is_empty() || self.tables.iter().any(|pattern| pattern == "*")
    }

    /// Whether the job lists its tables one by one, with no wildcard.
    pub fn are_names(&self) -> bool {
        !self.tables.is_empty() && !self.tables.iter().any(|pattern| pattern.contains(['*', '?']))
    }

    /// Whether `table` is asked for by its very name.
    pub fn names(&self, table: &Table) -> bool {
        self.tables.contains(&table.to_string())
    }

    /// Fails if a pattern of `tables` matches none of `all`, or if none of them is chosen.
    pub fn check(&self, all: &[Table], home: Option<&str>) -> Result<()> {
        for pattern in &self.tables {
            let glob = Glob::new(std::slice::from_ref(pattern), home)?;
            if !all.iter().any(|table| glob.matches(table)) {
                let names: Vec<String> = all.iter().map(Table::to_string).collect();
                let help = match nearest(pattern, names.iter().map(String::as_str)) {
                    Some(meant) => format!("did you mean `{meant}`?"),
                    None => {
                        "check the pattern, its letter case, and that this user can see the tables"
                            .to_owned()
                    }
                };
                return Err(Error::new(format!("no table matches `{pattern}`"))
                    .key("tables")
                    .help(help));
            }
        }
        match all.iter().any(self.matcher(home)?) {
            true => Ok(()),
            false => Err(Error::new("no table is left").key("excludeTables").help("exclude fewer")),
        }
    }
}

struct Glob {
    bare: Regex,
    /// Of the patterns that name a schema.
    qualified: Regex,
    home: Option<String>,
}

impl Glob {
    fn new(patterns: &[String], home: Option<&str>) -> Result<Self> {
        let any_of = |needs_dot: bool| {
            let patterns = patterns.iter().filter(|pattern| !needs_dot || pattern.contains('.'));
            let each = patterns
                .map(|pattern| regex::escape(pattern).replace(r"\*", ".*").replace(r"\?", "."));
            Regex::new(&format!("(?s)^(?:{})$", each.collect::<Vec<_>>().join("|"))).map_err(|_| {
                Error::new("there are too many patterns").help("use `*` for names that are alike")
            })
        };
        Ok(Self { bare: any_of(false)?, qualified: any_of(true)?, home: home.map(str::to_owned) })
    }

    fn matches(&self, table: &Table) -> bool {
        let home = self.home.as_ref().filter(|_| table.schema.is_none());
        self.bare.is_match(&table.to_string())
            || home.is_some_and(|home| self.qualified.is_match(&format!("{home}.{table}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(tables: &[&str], excluded: &[&str]) -> Result<Vec<String>> {
        let list = |words: &[&str]| words.iter().map(|word| (*word).to_owned()).collect();
        let patterns = TablePatterns { tables: list(tables), exclude_tables: list(excluded) };
        let other = Table { schema: Some("old".to_owned()), name: "orders".to_owned() };
        let all = [Table::new("orders"), Table::new("a+b"), Table::new("订单"), other];
        patterns.check(&all, Some("public"))?;
        Ok(all
            .into_iter()
            .filter(patterns.matcher(Some("public"))?)
            .map(|table| table.to_string())
            .collect())
    }

    #[test]
    fn patterns_match_bare_and_qualified_names() {
        assert_eq!(chosen(&["or*", "订?"], &[]).unwrap(), ["orders", "订单"]);
        assert_eq!(chosen(&["public.*"], &["a+b", "p*"]).unwrap(), ["orders", "订单"]);
        assert_eq!(chosen(&[], &["public.*"]).unwrap(), ["old.orders"]);
        assert!(chosen(&["order"], &[]).unwrap_err().to_string().contains("mean `orders`"));
        assert!(chosen(&["*"], &["*"]).is_err());
    }
}
