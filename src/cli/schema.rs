//! `schema`: the JSON Schema of job files, which is `conf/job.schema.json` with every plugin in it.

use datax_arrow_engine::{Error, Registry, Result, Role};
use serde_json::{Value, json};

const FRAME: &str = include_str!("../../conf/job.schema.json");

pub fn of_jobs(registry: &Registry) -> Result<String> {
    let mut schema: Value = serde_json::from_str(FRAME).map_err(Error::new)?;
    for role in [Role::Reader, Role::Writer, Role::Transformer, Role::Handler] {
        let plugins: Vec<_> = registry.plugins().filter(|plugin| plugin.role == role).collect();
        let key = if role == Role::Handler { "pluginName" } else { "name" };
        let names = plugins
            .iter()
            .map(|plugin| json!({"const": plugin.name, "description": plugin.summary}));
        let rules = plugins.iter().map(|plugin| {
            json!({
                "if": {"properties": {key: {"const": plugin.name}}, "required": [key]},
                "then": {"properties": {"parameter": plugin.parameters()}},
            })
        });
        let entry = &mut schema["definitions"][role.to_string()];
        entry["properties"][key] = json!({"anyOf": Vec::from_iter(names)});
        entry["allOf"] = rules.collect();
    }
    loosen(&mut schema);
    Ok(format!("{schema:#}\n"))
}

/// Makes a schema as lax as the parser of jobs, so that an editor finds no fault with one that runs.
fn loosen(schema: &mut Value) {
    let Value::Object(members) = schema else { return };
    members.retain(|key, _| !["format", "x-sample"].contains(&key.as_str()));
    if let Some(choices) = members.shift_remove("oneOf") {
        members.insert("anyOf".to_owned(), choices);
    }
    for (key, inner) in members.iter_mut() {
        match (key.as_str(), inner) {
            ("properties" | "definitions", Value::Object(each)) => {
                each.values_mut().for_each(loosen)
            }
            ("anyOf" | "allOf", Value::Array(each)) => each.iter_mut().for_each(loosen),
            ("items" | "additionalProperties" | "then", inner) => loosen(inner),
            _ => {}
        }
    }

    let has = |name: &str| schema["type"] == name || schema["type"][0] == name;
    let text =
        |pattern: &str| json!({"type": "string", "pattern": format!(r"\$|^\s*({pattern})\s*$")});
    let choices = schema["enum"].as_array().into_iter().flatten().chain(schema.get("const"));
    let choices: Vec<String> = choices.filter_map(Value::as_str).map(in_any_case).collect();
    let other = match () {
        () if schema["type"].is_null() => return,
        () if !choices.is_empty() => text(&choices.join("|")),
        () if has("integer") || has("number") => text("[-+.0-9eE]*"),
        () if has("boolean") => text(&["true", "false"].map(in_any_case).join("|")),
        () if has("string") => json!({"type": ["number", "boolean", "array"], "maxItems": 1}),
        () if has("array") => schema.get("items").cloned().unwrap_or(json!(true)),
        () => return,
    };
    let description =
        schema.as_object_mut().and_then(|members| members.shift_remove("description"));
    *schema = json!({"anyOf": [schema.take(), other, {"type": "null"}]});
    description.into_iter().for_each(|description| schema["description"] = description);
}

/// A pattern, since JSON Schema has no flag for it.
fn in_any_case(word: &str) -> String {
    let class = |c: char| match c.is_ascii_alphabetic() {
        true => format!("[{}{}]", c.to_ascii_lowercase(), c.to_ascii_uppercase()),
        false => format!("[{c}]"),
    };
    word.chars().map(class).collect()
}
