//! The flags of `copy` that are about definitions, as the parameters that they stand for.

use datax_arrow_engine::{Error, Result};
use serde_json::{Value, json};

use super::args::SchemaArgs;

/// Sets them in the parameters of the two ends. Each is `None` unless it is a database.
pub fn apply(
    args: &SchemaArgs,
    mut reader: Option<&mut Value>,
    writer: Option<&mut Value>,
) -> Result<()> {
    let mut settings = json!({});
    if let Some(names) = &args.names {
        settings["names"] = json!(names);
    }
    for (from, sql_type) in &args.cast {
        let key = if from.contains('.') { "columnTypes" } else { "castTypes" };
        settings[key][from] = json!(sql_type);
    }
    if let Some(schema) = &args.target_schema {
        settings["targetSchema"] = json!(schema);
    }
    if let Some(file) = &args.allow_partial_schema {
        settings["allowPartialSchema"] = json!(true);
        if !file.is_empty() {
            settings["remainingSchemaFile"] = json!(file);
        }
    }
    if args.data_only {
        settings["dataOnly"] = json!(true);
    }
    let source_keys = [
        (args.schema_only, "--schema-only", "where", json!("1 = 0")),
        (args.owners, "--owners", "owners", json!(true)),
    ];
    for (_, flag, key, value) in source_keys.into_iter().filter(|(is_given, ..)| *is_given) {
        let reader = reader.as_mut().filter(|_| writer.is_some());
        reader.ok_or_else(|| {
            Error::new(format!("`{flag}` is for a copy between two databases")).help("leave it out")
        })?[key] = value;
    }
    if args.schema_only {
        settings["schemaOnly"] = json!(true);
    }
    match (writer, settings) {
        (Some(Value::Object(writer)), Value::Object(settings)) => writer.extend(settings),
        (_, settings) if settings == json!({}) => {}
        _ => {
            return Err(Error::new(
                "the flags about tables and their columns are for a target that is a database",
            )
            .help("for files, choose names and types in `--select`"));
        }
    }
    Ok(())
}
