//! Hadoop's properties: those of the machine's site files, and what they say about permissions.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use datax_arrow_engine::{Error, Result};
use roxmltree::{Document, ParsingOptions};

pub(super) type Properties = BTreeMap<String, String>;

/// How deep files may include files, and values refer to values.
const DEEPEST: usize = 20;

/// The properties in `HADOOP_CONF_DIR`, or else in the folder that `HADOOP_HOME` implies.
pub(super) fn site_properties() -> Result<Properties> {
    let of_home = || Some(Path::new(&env::var_os("HADOOP_HOME")?).join("etc/hadoop"));
    let mut properties = Properties::new();
    if let Some(folder) = env::var_os("HADOOP_CONF_DIR").map(PathBuf::from).or_else(of_home) {
        for name in ["core-site.xml", "hdfs-site.xml"] {
            read_file(&folder.join(name), 0, &mut properties)?;
        }
    }
    Ok(properties.iter().map(|(key, value)| (key.clone(), expanded(value, &properties))).collect())
}

fn read_file(path: &Path, depth: usize, properties: &mut Properties) -> Result<()> {
    if !path.exists() || depth > DEEPEST {
        return Ok(());
    }
    let failed = |error: Error| error.at(path.display()).help("mend it, or unset HADOOP_CONF_DIR");
    let text = std::fs::read_to_string(path).map_err(|error| failed(Error::new(error)))?;
    let folder = path.parent().unwrap_or(path);
    // Entities are the older way to include a file. Their text must outlive the document.
    let entity = |_: Option<&str>, name: &str| match std::fs::read_to_string(folder.join(name)) {
        Ok(text) => Ok(Some(&*text.leak())),
        Err(error) => Err(error.to_string()),
    };
    let options =
        ParsingOptions { allow_dtd: true, entity_resolver: Some(&entity), ..Default::default() };
    let document = Document::parse_with_options(&text, options);
    for node in document.map_err(|error| failed(Error::new(error)))?.descendants() {
        let part = |name| node.children().find(|child| child.has_tag_name(name))?.text();
        match (node.tag_name().name(), node.attribute("href"), part("name")) {
            ("include", Some(other), _) => read_file(&folder.join(other), depth + 1, properties)?,
            ("property", _, Some(name)) => {
                let value = part("value").unwrap_or_default();
                properties.insert(name.trim().to_owned(), value.trim().to_owned());
            }
            _ => {}
        }
    }
    Ok(())
}

/// `value` with each `${name}` and `${env.NAME}` filled in, up to the first that is not known.
fn expanded(value: &str, properties: &Properties) -> String {
    let mut value = value.to_owned();
    for _ in 0..DEEPEST {
        let Some((before, rest)) = value.split_once("${") else { break };
        let Some((name, after)) = rest.split_once('}') else { break };
        let of_environment = || env::var(name.strip_prefix("env.")?).ok();
        let Some(known) = properties.get(name).cloned().or_else(of_environment) else { break };
        value = format!("{before}{known}{after}");
    }
    value
}

/// The permissions that new files and folders do not get.
pub(super) fn umask(properties: &Properties) -> Result<u32> {
    let keys = ["fs.permissions.umask-mode", "dfs.umaskmode"];
    let Some((key, text)) = keys.iter().find_map(|key| properties.get_key_value(*key)) else {
        return Ok(0o022);
    };
    let text = text.trim();
    let octal = u32::from_str_radix(text, 8).ok().filter(|mask| *mask <= 0o777);
    octal.or_else(|| Some(0o777 & !symbolic_mode(text)?)).ok_or_else(|| {
        Error::new(format!("`{key}` is {text:?}, which is no umask"))
            .help("write it as `027` or as `u=rwx,g=rx,o=`")
    })
}

/// The permissions that text such as `u=rwx,g=rx,o=` grants.
fn symbolic_mode(text: &str) -> Option<u32> {
    let bits = |letters: &str, table: &[(char, u32)]| {
        letters.chars().try_fold(0, |sum, letter| {
            Some(sum | table.iter().find(|(known, _)| *known == letter)?.1)
        })
    };
    let mut mode = 0;
    for clause in text.split(',').map(str::trim) {
        let (who, rest) = clause.split_at(clause.find(['=', '+', '-'])?);
        let who = if who.is_empty() { "a" } else { who };
        let who = bits(who, &[('u', 0o700), ('g', 0o070), ('o', 0o007), ('a', 0o777)])?;
        let what = who & bits(&rest[1..], &[('r', 0o444), ('w', 0o222), ('x', 0o111)])?;
        mode = match &rest[..1] {
            "=" => mode & !who | what,
            "+" => mode | what,
            _ => mode & !what,
        };
    }
    Some(mode)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_umask_is_octal_or_symbolic() {
        let of =
            |text: &str| umask(&[("fs.permissions.umask-mode".into(), text.into())].into()).ok();
        assert_eq!(umask(&Properties::new()).ok(), Some(0o022));
        assert_eq!([of("077"), of("27"), of("u=rwx,g=rx,o=")], [0o077, 0o027, 0o027].map(Some));
        assert_eq!([of("088"), of("u=q"), of("")], [None; 3]);
    }
}
