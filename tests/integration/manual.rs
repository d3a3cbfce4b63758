//! The manual keeps up with the code: its reference is generated, and its links and plugins are checked.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{Job, REPOSITORY, Sandbox, plugin};

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(REPOSITORY);
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let all = docs.chain(
        ["README.md", "CHANGELOG.md", "benches/README.md", "tests/README.md"]
            .map(|name| root.join(name)),
    );
    all.filter(|path| path.extension().is_some_and(|it| it == "md"))
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

/// What a value may be, such as `list of string`.
fn shape(schema: &Value) -> String {
    let alternatives =
        ["anyOf", "oneOf"].iter().filter_map(|key| schema[key].as_array()).flatten().map(shape);
    let constants = schema["enum"].as_array().into_iter().flatten().chain(schema.get("const"));
    let mut words: Vec<String> = alternatives
        .chain(constants.filter_map(|it| Some(format!("`{}`", it.as_str()?))))
        .collect();
    if words.is_empty() {
        let types =
            schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
        words.extend(types.iter().map(|name| match name.as_str() {
            Some("array") => format!("list of {}", shape(&schema["items"])),
            name => name.unwrap_or("any").to_owned(),
        }));
    }
    words.retain(|word| !word.is_empty() && word != "null");
    words.join(", ")
}

/// A row for each key of an object, and for those of the objects in it.
fn key_rows(schema: &Value, prefix: &str, out: &mut String) {
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        let is_required =
            schema["required"].as_array().is_some_and(|keys| keys.contains(&json!(key)));
        let meaning = property["description"]
            .as_str()
            .unwrap_or_default()
            .replace('\n', " ")
            .replace('|', r"\|");
        writeln!(
            out,
            "| `{prefix}{key}` | {}{} | {meaning} |",
            shape(property),
            if is_required { "; required" } else { "" }
        )
        .unwrap();
        key_rows(property, &format!("{prefix}{key}."), out);
        key_rows(&property["items"], &format!("{prefix}{key}[]."), out);
    }
}

fn reference() -> String {
    let mut page =
        "# Reference\n\nEvery key of every plugin's `parameter`, generated from the code. \
                    `datax-arrow template` writes a job with them.\n"
            .to_owned();
    let mut seen: Vec<(String, String)> = Vec::new();
    for plugin in datax_arrow::registry().plugins() {
        let mut rows = String::new();
        key_rows(&plugin.parameters(), "", &mut rows);
        writeln!(page, "\n## {}\n\n{}.", plugin.name, plugin.summary).unwrap();
        match seen.iter().find(|(_, earlier)| *earlier == rows) {
            _ if rows.is_empty() => {}
            Some((name, _)) => {
                writeln!(page, "Its keys are those of [`{name}`](#{name}).").unwrap()
            }
            None => write!(page, "\n| Key | Value | Meaning |\n|---|---|---|\n{rows}").unwrap(),
        }
        seen.push((plugin.name.clone(), rows));
    }
    page
}

#[test]
#[ignore = "needs every feature; run tests/run"]
fn the_reference_is_not_stale_needs_odbc() {
    let path = Path::new(REPOSITORY).join("docs/reference.md");
    if std::env::var_os("UPDATE_REFERENCE").is_some() {
        fs::write(&path, reference()).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == reference(),
        "run `UPDATE_REFERENCE=1 tests/run manual`"
    );
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        heading
            .trim()
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let mut broken = Vec::new();
    for (page, text) in pages() {
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target =
                if file.is_empty() { page.clone() } else { page.with_file_name("").join(file) };
            let has_heading = |text: String| {
                text.lines().any(|line| {
                    line.starts_with('#') && anchor(line.trim_start_matches('#')) == heading
                })
            };
            if !target.exists()
                || !(heading.is_empty() || fs::read_to_string(target).is_ok_and(has_heading))
            {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn every_reader_and_writer_that_a_page_shows_is_valid() {
    let (sandbox, mut checked) = (Sandbox::new(), 0);
    let generator =
        plugin("streamreader", json!({"sliceRecordCount": 1, "column": [{"value": "x"}]}));
    for (_, text) in pages() {
        let blocks =
            text.split("```json\n").skip(1).filter_map(|rest| Some(rest.split_once("```")?.0));
        let values = blocks.flat_map(|block| {
            serde_json::Deserializer::from_str(block).into_iter::<Value>().map_while(Result::ok)
        });
        for shown in values.filter(|value| value["parameter"].is_object()) {
            let job = match shown["name"].as_str().unwrap_or_default() {
                name if name.ends_with("reader") => {
                    Job::new(shown, plugin("streamwriter", json!({})))
                }
                name if name.ends_with("writer") => Job::new(generator.clone(), shown),
                _ => continue,
            };
            sandbox.write("job.json", job.to_string().replace("${env:", "${"));
            sandbox.run(["check", "--offline", "job.json"]).success().never_says("unknown key");
            checked += 1;
        }
    }
    assert!(checked >= 5, "{checked}");
}
