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
    let (reader, writer) = (plugin(reader, &args.read), plugin(writer, &args.write));
    Ok(json!({"job": {"setting": setting, "content": [{"reader": reader, "writer": writer}]}}))
}

fn plugin((name, mut parameter): (&str, Value), overrides: &[(String, Value)]) -> Value {
    for (key, value) in overrides {
        parameter[key] = value.clone();
    }
    json!({"name": name, "parameter": parameter})
}
