//! An end of `copy` that is a database URL with `?table=`.

use datax_arrow::{Error, Result};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::cli::args::Mode;

struct Kind {
    schemes: &'static [&'static str],
    reader: &'static str,
    writer: &'static str,
    quote: &'static str,
}

const KINDS: [Kind; 3] = [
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
];

pub struct Database {
    kind: &'static Kind,
    /// Without its `table`.
    url: String,
    table: Option<String>,
}

impl Database {
    pub fn parse(text: &str) -> Option<Self> {
        let scheme = text.strip_prefix("jdbc:").unwrap_or(text).split_once(':')?.0.to_lowercase();
        let kind = KINDS.iter().find(|kind| kind.schemes.contains(&scheme.as_str()))?;
        let Some(start) = text.rfind("?table=").max(text.rfind("&table=")) else {
            return Some(Self { kind, url: text.to_owned(), table: None });
        };
        let value = &text[start + "?table=".len()..];
        let (table, url) = match value.split_once('&') {
            Some((table, rest)) => (table, format!("{}{rest}", &text[..=start])),
            None => (value, text[..start].to_owned()),
        };
        Some(Self {
            kind,
            url,
            table: Some(percent_decode_str(table).decode_utf8_lossy().into_owned()),
        })
    }

    pub fn reader(&self) -> Result<(&'static str, Value)> {
        let table = self.quoted(self.table.as_deref())?;
        Ok((self.kind.reader, json!({"connection": [{"jdbcUrl": [self.url], "table": [table]}]})))
    }

    /// Without a table of its own, it takes the name of the source's.
    pub fn writer(
        &self,
        source: Option<&Self>,
        mode: Option<Mode>,
    ) -> Result<(&'static str, Value)> {
        let source_table = source.and_then(|source| source.table.as_deref()?.rsplit('.').next());
        let table = self.quoted(self.table.as_deref().or(source_table))?;
        let write_mode = match mode {
            None | Some(Mode::Append) => "insert",
            Some(Mode::Upsert) => "update",
            Some(Mode::Overwrite) => {
                return Err(Error::new("a table cannot be overwritten in one step")
                    .help("use `--mode upsert`, or empty it first with `--write 'preSql=DELETE FROM @table'`"));
            }
        };
        let connection = json!([{"jdbcUrl": self.url, "table": [table]}]);
        Ok((
            self.kind.writer,
            json!({"connection": connection, "writeMode": write_mode, "fractions": true}),
        ))
    }

    /// A name from a URL is data, so `schema.table` is quoted part by part.
    fn quoted(&self, table: Option<&str>) -> Result<String> {
        let table = table.filter(|table| !table.is_empty());
        let table = table.ok_or_else(|| {
            Error::new("the URL names no table").help("end it with `?table=NAME`")
        })?;
        let quote = self.kind.quote;
        let part = |name: &str| format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)));
        Ok(table.split('.').map(part).collect::<Vec<_>>().join("."))
    }
}
