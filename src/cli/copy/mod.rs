//! `copy`: builds an ordinary job from two ends.

mod args;
mod database;
mod files;
mod schema;

use super::home::registry;
pub use args::CopyArgs;
use args::Mode;
use database::Database;
use datax_arrow_engine::{Error, Job, Options, Result, Run, Table};
use serde_json::{Value, json};

/// A journal is found by its job's text, which for one command must be the same in every release.
/// So a key that `copy` comes to set by itself is listed here.
const KEYS_OUTSIDE_JOURNAL: [&str; 6] =
    ["zeroDates", "internalTables", "matchFiles", "offsets", "quoteText", "byteEncoding"];

pub fn print_job(args: &CopyArgs) -> Result<String> {
    let job = job(args)?;
    Run::new(job.clone(), &registry(), Options::default())?;
    Ok(format!("{:#}\n", json!({"job": job.to_masked_json()["job"]})))
}

pub fn job(args: &CopyArgs) -> Result<Job> {
    let mut json = job_json(args)?;
    let job = Job::from_json(&json)?.with_strict_parameters();
    let content = &mut json["job"]["content"][0];
    for (end, given) in [("reader", &args.read), ("writer", &args.write)] {
        if let Some(parameter) = content[end]["parameter"].as_object_mut() {
            parameter.retain(|key, _| {
                !KEYS_OUTSIDE_JOURNAL.contains(&key.as_str()) || given.iter().any(|it| it.0 == *key)
            });
        }
    }
    Ok(job.known_as(&Job::from_json(&json)?))
}

fn job_json(args: &CopyArgs) -> Result<Value> {
    let mut setting = json!({"errorLimit": {"record": args.max_errors}});
    if args.mode.is_some_and(Mode::replaces_all) && !args.allow_empty {
        setting["minRecords"] = 1.into();
    }
    let (source, target) = (Database::parse(&args.source)?, Database::parse(&args.target)?);
    let has_many = has_many_tables(args, source.as_ref(), target.as_ref())?;
    let path = |path: &str| if has_many { files::with_tables(path) } else { Ok(path.to_owned()) };
    let mut reader = match &source {
        Some(database) => database.reader(args)?,
        None => files::reader(&path(&args.source)?)?,
    };
    // A null is written as an empty field, so it is read as one unless it is spelt otherwise.
    if reader.0 == "txtfilereader" && !args.read.iter().any(|(key, _)| key == "nullFormat") {
        reader.1["emptyAsNull"] = true.into();
    }
    if source.is_none() && args.incremental.is_some() {
        reader.1["incremental"] = true.into();
    }
    if has_many {
        reader.1["tables"] = if args.tables.is_empty() { json!(["*"]) } else { json!(args.tables) };
    }
    if !args.exclude.is_empty() {
        reader.1["excludeTables"] = json!(args.exclude);
    }
    let mode = mode(args, source.is_some() && target.is_some())?;
    let mut writer = match (&target, source.as_ref().and_then(Database::table)) {
        (None, _) => files::writer(&path(&args.target)?, mode)?,
        (Some(database), _) if has_many || database.table().is_some() => {
            database.writer(Table::PLACEHOLDER, mode)?
        }
        (Some(database), Some(table)) => {
            database.writer(table.rsplit('.').next().unwrap_or(table), mode)?
        }
        (Some(database), None) => database.writer(files::stem(&args.source)?, mode)?,
    };
    if args.round {
        if target.is_none() {
            return Err(Error::new("`--round` is for a table, and the target is files")
                .help("change the values in `--select`, as in `round(amount, 2) AS amount`"));
        }
        writer.1["round"] = true.into();
    }
    let copies_all_rows =
        args.select.is_none() && args.filter.is_none() && args.incremental.is_none();
    let is_same_family =
        source.as_ref().zip(target.as_ref()).is_some_and(|(from, to)| from.is_like(to));
    if has_many && is_same_family && copies_all_rows && !args.schema.schema_only {
        reader.1["internalTables"] = true.into();
    }
    schema::apply(
        &args.schema,
        source.as_ref().map(|_| &mut reader.1),
        target.as_ref().map(|_| &mut writer.1),
    )?;
    let mut content = json!({"reader": plugin(reader, &args.read)});
    let mut filter = args.filter.as_deref();
    if let Some(condition) = filter.take_if(|_| source.is_some()) {
        let place = &mut content["reader"]["parameter"]["where"];
        if !place.is_null() {
            return Err(Error::new("both `--where` and `--read where=` choose the rows")
                .help("join the two conditions in `--where`"));
        }
        *place = condition.into();
    }
    if args.select.is_some() || filter.is_some() {
        let filter = filter.map(|condition| format!(" WHERE {condition}")).unwrap_or_default();
        let query = format!("SELECT {} FROM input{filter}", args.select.as_deref().unwrap_or("*"));
        content["transformer"] = json!([{"name": "sql", "parameter": {"query": query}}]);
    }
    content["writer"] = plugin(writer, &args.write);
    Ok(json!({"job": {"setting": setting, "content": [content]}}))
}

fn has_many_tables(
    args: &CopyArgs,
    source: Option<&Database>,
    target: Option<&Database>,
) -> Result<bool> {
    let has_patterns = !args.tables.is_empty() || !args.exclude.is_empty();
    match source.map(Database::table) {
        Some(Some(_)) if has_patterns => {
            Err(Error::new("`--tables` and `--exclude` choose among all tables")
                .help("take `?table=` out of the source's URL"))
        }
        Some(table) => Ok(table.is_none()),
        None => Ok(has_patterns
            || args.source.contains(Table::PLACEHOLDER)
            || (files::is_folder(&args.source)
                && target.is_some_and(|target| target.table().is_none()))),
    }
}

/// An incremental copy expects to find its earlier rows.
fn mode(args: &CopyArgs, is_between_databases: bool) -> Result<Option<Mode>> {
    let is_partitioned = args.write.iter().any(|(key, _)| key == "partitionBy");
    match (args.mode, &args.incremental) {
        (Some(Mode::OverwritePartitions), None) if !is_partitioned => {
            Err(Error::new("`--mode overwrite-partitions` needs a folder with partitions")
                .help("name their columns, as in `--write partitionBy=day`"))
        }
        (Some(Mode::Overwrite | Mode::OverwriteAll | Mode::OverwritePartitions), Some(_)) => {
            Err(Error::new("an incremental copy would overwrite all with what is new")
                .help("use `--mode upsert` or `--mode append`"))
        }
        (None, Some(_)) => Ok(Some(if is_between_databases { Mode::Upsert } else { Mode::Append })),
        (mode, _) => Ok(mode),
    }
}

/// A key such as `storage.region` sets a member of an object.
fn plugin((name, mut parameter): (&str, Value), overrides: &[(String, Value)]) -> Value {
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
