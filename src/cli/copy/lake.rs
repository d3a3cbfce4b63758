//! An end of `copy` that is an Iceberg or a Hive table, or all tables of a catalog.

use datax_arrow_engine::{Error, Result};
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

use super::args::Mode;

pub struct Lake {
    is_iceberg: bool,
    /// The plugin's parameters: the catalog, and what follows the URL's `?`.
    keys: Map<String, Value>,
}

impl Lake {
    /// `None` if `text` is no such URL.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        let Some((scheme, rest)) = text.split_once("://") else { return Ok(None) };
        let (scheme, (place, query)) =
            (scheme.to_lowercase(), rest.split_once('?').unwrap_or((rest, "")));
        let (server, path) = place.split_once('/').unwrap_or((place, ""));
        let is_local = ["localhost", "127.0.0.1", "[::1]"]
            .iter()
            .any(|host| server == *host || server.starts_with(&format!("{host}:")));
        let keys = match scheme.strip_prefix("iceberg+") {
            None if scheme == "hive" => json!({"uri": server, "database": path}),
            None if scheme == "iceberg" => {
                return Err(Error::new("the URL does not say where the catalog is")
                    .help("start it with `iceberg+file://`, `iceberg+s3://`, `iceberg+hdfs://`, `iceberg+rest://` or `iceberg+hive://`"));
            }
            None => return Ok(None),
            Some("hive") => json!({"catalogType": "hive", "uri": server, "namespace": path}),
            Some("rest") if is_local => {
                json!({"catalogType": "rest", "uri": format!("http://{place}")})
            }
            Some("rest") => json!({"catalogType": "rest", "uri": format!("https://{place}")}),
            Some(web @ ("http" | "https")) => {
                json!({"catalogType": "rest", "uri": format!("{web}://{place}")})
            }
            Some("file") => json!({"warehouse": place}),
            Some(store) => json!({"warehouse": format!("{store}://{place}")}),
        };
        let mut keys = keys.as_object().cloned().unwrap_or_default();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            let key = if key == "table" { "tableName" } else { key };
            keys.insert(key.to_owned(), percent_decode_str(value).decode_utf8_lossy().into());
        }
        keys.retain(|_, value| value != "");
        Ok(Some(Self { is_iceberg: scheme != "hive", keys }))
    }

    pub fn table(&self) -> Option<&str> {
        let file = self
            .keys
            .get("warehouse")
            .and_then(Value::as_str)
            .filter(|it| it.ends_with(".metadata.json"));
        self.keys
            .get("tableName")
            .and_then(Value::as_str)
            .or(file.and_then(|file| file.rsplit('/').nth(2)))
    }

    /// Whether its reader can apply `condition` itself, and so pass over files.
    pub fn takes(&self, condition: &str) -> bool {
        self.is_iceberg && datax_arrow_lake::is_plain_condition(condition)
    }

    pub fn reader(&self, incremental: Option<&str>) -> Result<(&'static str, Value)> {
        let mut parameter = Value::from(self.keys.clone());
        match incremental {
            Some(_) if !self.is_iceberg => {
                return Err(Error::new("a Hive table does not tell what is new")
                    .help("choose partitions, as in `--read partition=day=2031-01-02`"));
            }
            Some("") => parameter["incremental"] = true.into(),
            Some(_) => {
                return Err(Error::new("an Iceberg table tells by its snapshots what is new")
                    .help("give `--incremental` no column"));
            }
            None => {}
        }
        Ok((if self.is_iceberg { "icebergreader" } else { "hivetablereader" }, parameter))
    }

    /// Without a table of its own, it takes the name of the `source`, unless that has many.
    pub fn writer(&self, source: &str, mode: Option<Mode>) -> Result<(&'static str, Value)> {
        let mut parameter = Value::from(self.keys.clone());
        if self.table().is_none() && source != datax_arrow_engine::Table::PLACEHOLDER {
            parameter["tableName"] = source.replace('.', "_").into();
        }
        parameter["writeMode"] = json!(match mode {
            None => "nonConflict",
            Some(Mode::Append) => "append",
            Some(Mode::Overwrite) if !self.is_iceberg => "truncate",
            Some(Mode::Overwrite | Mode::OverwriteAll) => "overwrite",
            Some(Mode::OverwritePartitions) => "overwritePartitions",
            Some(Mode::Upsert) if self.is_iceberg => "upsert",
            Some(Mode::Upsert) => {
                return Err(Error::new("a Hive table takes no upsert")
                    .help("overwrite its partitions, or use an Iceberg table"));
            }
        });
        if self.is_iceberg {
            parameter["matchColumns"] = "name".into();
        }
        Ok((if self.is_iceberg { "icebergwriter" } else { "hivetablewriter" }, parameter))
    }
}
