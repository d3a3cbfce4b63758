//! `plugins` and `template`, both made from the plugins' parameter types.

use datax_arrow_engine::{Error, PluginInfo, Registry, Result, Role, suggest};
use serde_json::{Value, json};

use super::table::table;

pub fn plugins(registry: &Registry, name: Option<&str>) -> Result<String> {
    let Some(name) = name else {
        let row = |plugin: &PluginInfo| {
            vec![plugin.name.clone(), plugin.role.to_string(), plugin.summary.clone()]
        };
        return Ok(table(&registry.plugins().map(row).collect::<Vec<_>>()));
    };
    let plugin = registry.plugins().find(|plugin| plugin.name == name).ok_or_else(|| {
        let names = registry.plugins().map(|plugin| plugin.name.as_str());
        Error::new(format!("no plugin `{name}`")).help(suggest(name, names))
    })?;
    let mut text = format!("{name}: {}\n", plugin.summary);
    describe(&plugin.parameters(), "", &mut text);
    Ok(text)
}

fn describe(object: &Value, prefix: &str, text: &mut String) {
    for (key, property) in properties(object) {
        let mut notes = Vec::from_iter(is_required(object, key).then(|| "required".to_owned()));
        notes.extend(Some(choices(property).join(" | ")).filter(|choices| !choices.is_empty()));
        notes.extend(default(property).map(|default| format!("default {default}")));
        let notes =
            if notes.is_empty() { String::new() } else { format!(" ({})", notes.join(", ")) };
        *text += &format!("\n{prefix}{key}{notes}\n");
        let description = property["description"].as_str().unwrap_or_default();
        text.extend(description.lines().map(|line| format!("    {line}\n")));

        let shape = first_shape(property);
        describe(shape, &format!("{prefix}{key}."), text);
        describe(first_shape(&shape["items"]), &format!("{prefix}{key}[]."), text);
    }
}

pub fn template(registry: &Registry, reader: &str, writer: &str) -> Result<String> {
    let entry = |role, name| -> Result<Value> {
        Ok(json!({"name": name, "parameter": sample(&registry.find(role, name)?.parameters())}))
    };
    let content =
        json!({"reader": entry(Role::Reader, reader)?, "writer": entry(Role::Writer, writer)?});
    let job = json!({"job": {"setting": {"errorLimit": {"record": 0}}, "content": [content]}});
    Ok(format!("{job:#}\n"))
}

/// An object gets the keys that are required, have a default, or give an `x-sample`.
fn sample(schema: &Value) -> Value {
    if let Some(value) = schema.get("x-sample").or(default(schema)).or(schema["examples"].get(0)) {
        return value.clone();
    }
    let shape = first_shape(schema);
    let is = |name: &str| shape["type"] == name || shape["type"][0] == name;
    match choices(schema).first() {
        Some(choice) => json!(choice),
        None if is("object") => properties(shape)
            .filter(|(key, property)| {
                is_required(shape, key)
                    || default(property).is_some()
                    || property.get("x-sample").is_some()
            })
            .map(|(key, property)| (key, sample(property)))
            .collect(),
        None if is("array") => json!([sample(&shape["items"])]),
        None if is("integer") || is("number") => json!(0),
        None if is("boolean") => json!(false),
        None => json!(""),
    }
}

fn properties(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object["properties"].as_object().into_iter().flatten()
}

fn is_required(object: &Value, key: &str) -> bool {
    object["required"].as_array().is_some_and(|keys| keys.iter().any(|required| required == key))
}

fn default(property: &Value) -> Option<&Value> {
    property.get("default").filter(|default| !default.is_null())
}

/// An optional value, or one with a short form, is a choice of shapes with the main one first.
fn first_shape(schema: &Value) -> &Value {
    schema["anyOf"].get(0).map_or(schema, first_shape)
}

fn choices(schema: &Value) -> Vec<&str> {
    let shape = first_shape(schema);
    let documented = shape["oneOf"].as_array().into_iter().flatten().flat_map(choices);
    let plain = shape["enum"].as_array().into_iter().flatten().chain(shape.get("const"));
    plain.filter_map(Value::as_str).chain(documented).collect()
}
