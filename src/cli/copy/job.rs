//! The job that a command stands for.

use datax_arrow_engine::{Error, Result, Table};
use serde_json::{Value, json};

use super::args::{CopyArgs, Mode, SourceArgs};
use super::database::Database;
use super::format::is_folder;
use super::tables::Tables;
use super::{StandIns, files, schema, streams};

pub(super) fn job_json(args: &CopyArgs, stand_ins: &StandIns) -> Result<Value> {
    let mut setting = json!({"errorLimit": {"record": args.max_errors}});
    if args.mode.is_some_and(Mode::replaces_all) && !args.allow_empty {
        setting["minRecords"] = 1.into();
    }
    if let Some(limit) = args.limit {
        setting["maxRecords"] = limit.into();
    }
    let (source, target) = (Tables::parse(&args.source)?, Tables::parse(&args.target)?);
    let has_many = has_many_tables(args, source.as_ref(), target.as_ref())?;
    let ends = Ends { source: source.as_ref(), target: target.as_ref(), stand_ins, has_many };
    let (mut reader, mut writer) = (ends.reader(args)?, ends.writer(args)?);
    schema::apply(
        &args.schema,
        ends.source.and_then(Tables::database).map(|_| &mut reader.1),
        ends.target.and_then(Tables::database).map(|_| &mut writer.1),
    )?;
    let SourceArgs { read, filter, select, query, types, .. } = &args.reading;
    let mut content = json!({"reader": plugin(reader, read)});
    let mut filter = filter.as_deref();
    if let Some(condition) = filter.take_if(|it| {
        ends.source.is_some_and(|source| source.takes(it)) && query.is_none() && !args.changes
    }) {
        let place = &mut content["reader"]["parameter"]["where"];
        if !place.is_null() {
            return Err(Error::new("both `--where` and `--read where=` choose the rows")
                .help("join the two conditions in `--where`"));
        }
        *place = condition.into();
    }
    let mut transformers = Vec::new();
    if !types.is_empty() {
        let columns = Value::from_iter(types.iter().cloned());
        transformers.push(json!({"name": "types", "parameter": {"columns": columns}}));
    }
    if select.is_some() || filter.is_some() {
        let filter = filter.map(|condition| format!(" WHERE {condition}")).unwrap_or_default();
        let query = format!("SELECT {} FROM input{filter}", select.as_deref().unwrap_or("*"));
        transformers.push(json!({"name": "sql", "parameter": {"query": query}}));
    }
    if !transformers.is_empty() {
        content["transformer"] = transformers.into();
    }
    content["writer"] = plugin(writer, &args.write);
    Ok(json!({"job": {"setting": setting, "content": [content]}}))
}

/// What the two ends of a command are. One that is no database is files.
struct Ends<'a> {
    source: Option<&'a Tables>,
    target: Option<&'a Tables>,
    stand_ins: &'a StandIns,
    has_many: bool,
}

impl Ends<'_> {
    fn path(&self, path: &str) -> Result<String> {
        if self.has_many { files::with_tables(path) } else { Ok(path.to_owned()) }
    }

    fn databases(&self) -> Option<(&Database, &Database)> {
        self.source?.database().zip(self.target?.database())
    }

    /// Whether the source gives rows again once they change, and the target can replace them.
    fn has_keys(&self) -> bool {
        let takes_upserts = |target: &Tables| target.writer("t", Some(Mode::Upsert)).is_ok();
        self.source.and_then(Tables::database).is_some() && self.target.is_some_and(takes_upserts)
    }

    fn reader(&self, args: &CopyArgs) -> Result<(&'static str, Value)> {
        let SourceArgs { from, query, tables, exclude, select, filter, types, read } =
            &args.reading;
        let (name, mut parameter) = match (self.source, &self.stand_ins.source) {
            (Some(_), _) if from.is_some() => {
                return Err(Error::new("`--from` is for files, and the source is a database")
                    .help("leave it out"));
            }
            (None | Some(Tables::Lake(_)), _) if query.is_some() => {
                return Err(Error::new("`--query` is for a database, and the source is files")
                    .help("use `--select` and `--where`"));
            }
            (Some(database), _) => database.reader(args)?,
            (None, Some(received)) => {
                let (name, mut parameter) =
                    files::reader(&streams::name(&args.source)?, &args.reading)?;
                parameter["path"] = json!([received.path()]);
                (name, parameter)
            }
            (None, None) => files::reader(&self.path(&args.source)?, &args.reading)?,
        };
        if let Some(query) = query {
            parameter["connection"][0]["querySql"] = json!([query]);
        }
        // A null is written as an empty field, so it is read as one unless it is spelt otherwise.
        if name == "txtfilereader" && !read.iter().any(|(key, _)| key == "nullFormat") {
            parameter["emptyAsNull"] = true.into();
        }
        if self.source.is_none() && args.incremental.is_some() {
            parameter["incremental"] = true.into();
        }
        if args.changes {
            if self.source.and_then(Tables::database).is_none() {
                return Err(Error::new("`--changes` are read from the log of a database")
                    .help("use `--incremental` for files and Iceberg tables"));
            }
            parameter["changes"] = true.into();
        }
        if self.has_many {
            parameter["tables"] = if tables.is_empty() { json!(["*"]) } else { json!(tables) };
        }
        if !exclude.is_empty() {
            parameter["excludeTables"] = json!(exclude);
        }
        let copies_all_rows = [select, filter, &args.incremental].iter().all(|it| it.is_none())
            && args.limit.is_none()
            && !args.changes
            && types.is_empty();
        let is_same_family = self.databases().is_some_and(|(from, to)| from.is_like(to));
        if self.has_many && is_same_family && copies_all_rows && !args.schema.schema_only {
            parameter["internalTables"] = true.into();
        }
        Ok((name, parameter))
    }

    fn writer(&self, args: &CopyArgs) -> Result<(&'static str, Value)> {
        let mode = mode(args, self.has_keys(), self.target.is_some())?;
        let (name, mut parameter) = match (self.target, self.source.and_then(Tables::table)) {
            // A preview has no target.
            (None, _) if args.target.is_empty() => {
                files::writer(&self.path("preview/")?, None, None)?
            }
            (None, _) if let Some(outgoing) = &self.stand_ins.target => {
                if self.has_many {
                    return Err(Error::new("a pipe takes only one table")
                        .help("end the source's URL with `?table=NAME`, or give `--query`"));
                }
                let format = args.to.as_deref().or(files::ending(&args.target)).unwrap_or("csv");
                files::writer(&outgoing.path().to_string_lossy(), None, Some(format))?
            }
            (None, _) => files::writer(&self.path(&args.target)?, mode, args.to.as_deref())?,
            (Some(_), _) if args.to.is_some() => {
                return Err(Error::new("`--to` is for files, and the target is a database")
                    .help("leave it out"));
            }
            (Some(database), _) if self.has_many || database.table().is_some() => {
                database.writer(Table::PLACEHOLDER, mode)?
            }
            (Some(database), Some(table)) => {
                database.writer(table.rsplit('.').next().unwrap_or(table), mode)?
            }
            (Some(database), None) => {
                let has_name = self.source.is_none() && !streams::is_pipe(&args.source);
                let name = if has_name { streams::name(&args.source)? } else { String::new() };
                database.writer(files::stem(&name)?, mode)?
            }
        };
        if args.round {
            if self.target.is_none() {
                return Err(Error::new("`--round` is for a table, and the target is files")
                    .help("change the values in `--select`, as in `round(amount, 2) AS amount`"));
            }
            parameter["round"] = true.into();
        }
        Ok((name, parameter))
    }
}

fn has_many_tables(
    args: &CopyArgs,
    source: Option<&Tables>,
    target: Option<&Tables>,
) -> Result<bool> {
    let SourceArgs { tables, exclude, query, .. } = &args.reading;
    let has_patterns = !tables.is_empty() || !exclude.is_empty();
    match source.map(Tables::table) {
        Some(Some(_)) if has_patterns => {
            Err(Error::new("`--tables` and `--exclude` choose among all tables")
                .help("take `?table=` out of the source's URL"))
        }
        Some(Some(_)) if query.is_some() => {
            Err(Error::new("both `--query` and the URL say what is read")
                .help("take `?table=` out of the source's URL"))
        }
        Some(table) => Ok(table.is_none() && query.is_none()),
        None if streams::is_stream(&args.source) => Ok(false),
        None => Ok(has_patterns
            || args.source.contains(Table::PLACEHOLDER)
            || (is_folder(&args.source) && target.is_some_and(|target| target.table().is_none()))),
    }
}

/// An incremental copy expects to find its earlier rows.
fn mode(args: &CopyArgs, has_keys: bool, is_table: bool) -> Result<Option<Mode>> {
    let is_partitioned = args.write.iter().any(|(key, _)| key == "partitionBy");
    match (args.mode, &args.incremental) {
        (Some(mode), _) if args.changes && !mode.replaces_all() => Err(Error::new(
            "with `--changes`, the target follows the source, and has no other rows",
        )
        .help(
            "leave out `--mode`, or let the first load replace its rows with `--mode overwrite`",
        )),
        (Some(Mode::OverwritePartitions), None) if !is_partitioned && !is_table => {
            Err(Error::new("`--mode overwrite-partitions` needs a folder with partitions")
                .help("name their columns, as in `--write partitionBy=day`"))
        }
        (Some(Mode::Overwrite | Mode::OverwriteAll | Mode::OverwritePartitions), Some(_)) => {
            Err(Error::new("an incremental copy would overwrite all with what is new")
                .help("use `--mode upsert` or `--mode append`"))
        }
        (None, Some(_)) => Ok(Some(if has_keys { Mode::Upsert } else { Mode::Append })),
        (mode, _) => Ok(mode),
    }
}

/// A key such as `storage.region` sets a member of an object.
pub(super) fn plugin((name, mut parameter): (&str, Value), overrides: &[(String, Value)]) -> Value {
    for (key, value) in overrides {
        // The keys of Hadoop's properties have dots of their own.
        let levels =
            key.find("hadoopConfig.").map_or(usize::MAX, |at| key[..at].split('.').count() + 1);
        let mut place = &mut parameter;
        for step in key.splitn(levels, '.') {
            if !place.is_object() {
                *place = json!({});
            }
            place = &mut place[step];
        }
        *place = value.clone();
    }
    json!({"name": name, "parameter": parameter})
}
