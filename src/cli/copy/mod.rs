//! `copy`: builds an ordinary job from two ends.

mod database;
mod files;

use database::Database;
use datax_arrow::{Job, Result};
use serde_json::{Value, json};

use super::args::{CopyArgs, Mode};

pub fn print_job(args: &CopyArgs) -> Result<String> {
    let masked = Job::from_json(&job(args)?)?.to_masked_json();
    Ok(format!("{:#}\n", json!({"job": masked["job"]})))
}

pub fn job(args: &CopyArgs) -> Result<Value> {
    let mut setting = json!({"errorLimit": {"record": args.max_errors}});
    if args.mode == Some(Mode::Overwrite) && !args.allow_empty {
        setting["minRecords"] = 1.into();
    }
    let source = Database::parse(&args.source);
    let reader = match &source {
        Some(database) => database.reader()?,
        None => files::reader(&args.source)?,
    };
    let writer = match Database::parse(&args.target) {
        Some(database) => database.writer(source.as_ref(), args.mode)?,
        None => files::writer(&args.target, args.mode)?,
    };
    let mut content = json!({"reader": plugin(reader, &args.read)});
    let mut filter = args.filter.as_deref();
    if let Some(condition) = filter.take_if(|_| source.is_some()) {
        content["reader"]["parameter"]["where"] = condition.into();
    }
    if args.select.is_some() || filter.is_some() {
        let filter = filter.map(|condition| format!(" WHERE {condition}")).unwrap_or_default();
        let query = format!("SELECT {} FROM input{filter}", args.select.as_deref().unwrap_or("*"));
        content["transformer"] = json!([{"name": "sql", "parameter": {"query": query}}]);
    }
    content["writer"] = plugin(writer, &args.write);
    Ok(json!({"job": {"setting": setting, "content": [content]}}))
}

fn plugin((name, mut parameter): (&str, Value), overrides: &[(String, Value)]) -> Value {
    for (key, value) in overrides {
        parameter[key] = value.clone();
    }
    json!({"name": name, "parameter": parameter})
}
