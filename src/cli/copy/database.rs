//! An end of `copy` that is a database URL: one table with `?table=`, and else all.

use datax_arrow_engine::{Error, Result};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::args::{CopyArgs, Mode};

struct Kind {
    schemes: &'static [&'static str],
    reader: &'static str,
    writer: &'static str,
    quote: &'static str,
}

const KINDS: [Kind; 6] = [
    Kind {
        schemes: &["postgres", "postgresql"],
        reader: "postgresqlreader",
        writer: "postgresqlwriter",
        quote: "\"",
    },
    Kind {
        schemes: &["mysql", "mariadb"],
        reader: "mysqlreader",
        writer: "mysqlwriter",
        quote: "`",
    },
    Kind { schemes: &["sqlite"], reader: "sqlitereader", writer: "sqlitewriter", quote: "\"" },
    Kind { schemes: &["oracle"], reader: "oraclereader", writer: "oraclewriter", quote: "\"" },
    Kind {
        schemes: &["sqlserver", "mssql"],
        reader: "sqlserverreader",
        writer: "sqlserverwriter",
        quote: "\"",
    },
    Kind {
        schemes: &["clickhouse", "ch"],
        reader: "clickhousereader",
        writer: "clickhousewriter",
        quote: "`",
    },
];

/// The schemes of the databases that only a job file reaches, each with its plugins' name.
const ONLY_IN_JOBS: [(&str, &str); 6] = [
    ("doris", "doris"),
    ("elasticsearch", "elasticsearch"),
    ("mongodb", "mongodb"),
    ("mongodb+srv", "mongodb"),
    ("odps", "odps"),
    ("starrocks", "starrocks"),
];

pub struct Database {
    kind: &'static Kind,
    /// Without its `table`.
    url: String,
    table: Option<String>,
}

impl Database {
    /// `None` if `text` names files.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        let rest = text.strip_prefix("jdbc:").unwrap_or(text);
        let (scheme, place) = rest.split_once(':').unwrap_or_default();
        let scheme = scheme.to_lowercase();
        // SQLAlchemy names its driver after a `+`.
        let (family, driver) = scheme.split_once('+').unwrap_or((&scheme, ""));
        if let Some(kind) = KINDS.iter().find(|kind| kind.schemes.contains(&family)) {
            let lacks_slash = place.starts_with('/') && !place.starts_with("//");
            if !driver.is_empty() || (lacks_slash && family != "sqlite") {
                return Err(Error::new(format!("the URL does not start with `{family}://`"))
                    .help(format!("write it as {family}://USER@HOST/DATABASE")));
            }
            return Ok(Some(Self::of(kind, text)));
        }
        let plugin = ONLY_IN_JOBS.iter().find(|(known, _)| *known == scheme).map(|(_, name)| *name);
        match plugin.or((rest != text).then_some("rdbms")) {
            None => Ok(None),
            Some(name) => Err(Error::new(format!("`copy` does not take `{scheme}:` URLs"))
                .help(format!("write a job: `datax-arrow template` starts one, with `-r {name}reader` or `-w {name}writer`"))),
        }
    }

    fn of(kind: &'static Kind, text: &str) -> Self {
        let Some(start) = text.rfind("?table=").max(text.rfind("&table=")) else {
            return Self { kind, url: text.to_owned(), table: None };
        };
        let value = &text[start + "?table=".len()..];
        let (table, url) = match value.split_once('&') {
            Some((table, rest)) => (table, format!("{}{rest}", &text[..=start])),
            None => (value, text[..start].to_owned()),
        };
        Self { kind, url, table: Some(percent_decode_str(table).decode_utf8_lossy().into_owned()) }
    }

    pub fn table(&self) -> Option<&str> {
        self.table.as_deref()
    }

    /// Whether the two are of one family.
    pub fn is_like(&self, other: &Self) -> bool {
        self.kind.reader == other.kind.reader
    }

    pub fn reader(&self, args: &CopyArgs) -> Result<(&'static str, Value)> {
        let mut parameter = json!({"connection": [{"jdbcUrl": [self.url]}]});
        if let Some(table) = self.table() {
            parameter["connection"][0]["table"] = json!([self.qualified(table)?]);
        }
        if self.kind.reader == "mysqlreader" {
            parameter["zeroDates"] = json!("dirty");
        }
        if let Some(column) = &args.incremental {
            if column.is_empty() {
                return Err(Error::new("`--incremental` names no column")
                    .help("give the one that rises, such as `updated_at`"));
            }
            parameter["incremental"] = json!({"column": self.quoted(column)});
            args.lookback
                .iter()
                .for_each(|time| parameter["incremental"]["lookback"] = json!(time));
        }
        Ok((self.kind.reader, parameter))
    }

    /// Without a table of its own, it takes the name of the `source`.
    pub fn writer(&self, source: &str, mode: Option<Mode>) -> Result<(&'static str, Value)> {
        let table =
            self.table().map_or_else(|| Ok(self.quoted(source)), |table| self.qualified(table))?;
        let write_mode = match mode {
            None => "nonConflict",
            Some(Mode::Append) => "insert",
            Some(Mode::Upsert) => "update",
            Some(Mode::Overwrite | Mode::OverwriteAll) => "overwrite",
            Some(Mode::OverwritePartitions) => {
                return Err(Error::new("only a folder has partitions to overwrite")
                    .help("use `--mode upsert`, or `--mode overwrite` to replace all rows"));
            }
        };
        let parameter = json!({
            "connection": [{"jdbcUrl": self.url, "table": [table]}],
            "writeMode": write_mode,
            "createTable": true,
            "matchColumns": "name",
            "fractions": true,
        });
        Ok((self.kind.writer, parameter))
    }

    /// A name from a URL is data, so `schema.table` is quoted part by part.
    fn qualified(&self, table: &str) -> Result<String> {
        if table.split('.').any(str::is_empty) {
            return Err(Error::new("the URL names no table")
                .help("end it with `?table=NAME`, or leave that out for every table"));
        }
        Ok(table.split('.').map(|part| self.quoted(part)).collect::<Vec<_>>().join("."))
    }

    fn quoted(&self, name: &str) -> String {
        let quote = self.kind.quote;
        format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
    }
}
