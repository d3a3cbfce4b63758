//! Hadoop's properties: those of the machine's site files, and what they say about permissions.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::{Path, PathBuf};

use datax_arrow_engine::{Error, Result};
use roxmltree::{Document, Node, ParsingOptions};

pub(super) type Properties = BTreeMap<String, String>;

/// How deep files may include files, and values refer to values.
const DEEPEST: usize = 20;

/// The properties in `HADOOP_CONF_DIR`, or else in the folder that `HADOOP_HOME` implies.
pub(super) fn site_properties() -> Result<Properties> {
    let of_home = || Some(Path::new(&env::var_os("HADOOP_HOME")?).join("etc/hadoop"));
    match env::var_os("HADOOP_CONF_DIR").map(PathBuf::from).or_else(of_home) {
        Some(folder) => read_folder(&folder),
        None => Ok(Properties::new()),
    }
}

/// The `job`'s properties over the `others`, with the names in their values filled in.
pub(super) fn merged(mut others: Properties, job: &Properties) -> Properties {
    others.extend(job.clone());
    others.iter().map(|(key, value)| (key.clone(), expanded(value, &others))).collect()
}

fn read_folder(folder: &Path) -> Result<Properties> {
    let mut site = Site::default();
    for file in ["core-site.xml", "hdfs-site.xml"].map(|name| folder.join(name)) {
        if file.exists() {
            site.read_file(&file, 0)
                .map_err(|error| error.help("mend it, or unset HADOOP_CONF_DIR"))?;
        }
    }
    Ok(site.properties)
}

#[derive(Default)]
struct Site {
    properties: Properties,
    /// Those that no later file can change.
    finals: BTreeSet<String>,
}

impl Site {
    fn read_file(&mut self, path: &Path, depth: usize) -> Result<()> {
        if depth > DEEPEST {
            return Err(Error::new("it includes itself").at(path.display()));
        }
        let text =
            std::fs::read_to_string(path).map_err(|error| Error::new(error).at(path.display()))?;
        let folder = path.parent().unwrap_or(path);
        // Entities are the older way to include a file. Their text must outlive the document.
        let entity =
            |_: Option<&str>, name: &str| match std::fs::read_to_string(included(folder, name)) {
                Ok(text) => Ok(Some(&*text.leak())),
                Err(error) => Err(error.to_string()),
            };
        let options = ParsingOptions {
            allow_dtd: true,
            entity_resolver: Some(&entity),
            ..Default::default()
        };
        let document = Document::parse_with_options(&text, options);
        let document = document.map_err(|error| Error::new(error).at(path.display()))?;
        let mut pending = vec![document.root()];
        while let Some(node) = pending.pop() {
            let file = node.attribute("href").map(|name| included(folder, name));
            match (node.tag_name().name(), file) {
                ("property", _) => self.add(node),
                ("include", Some(file)) if file.exists() || child(node, "fallback").is_none() => {
                    self.read_file(&file, depth + 1)?;
                }
                _ => pending.extend(node.children().rev()),
            }
        }
        Ok(())
    }

    fn add(&mut self, property: Node<'_, '_>) {
        let part =
            |name| Some(property.attribute(name).or_else(|| child(property, name)?.text())?.trim());
        let Some(name) = part("name").filter(|name| !self.finals.contains(*name)) else { return };
        self.properties.insert(name.to_owned(), part("value").unwrap_or_default().to_owned());
        if part("final") == Some("true") {
            self.finals.insert(name.to_owned());
        }
    }
}

fn child<'a, 'text>(node: Node<'a, 'text>, name: &str) -> Option<Node<'a, 'text>> {
    node.children().find(|child| child.tag_name().name() == name)
}

fn included(folder: &Path, reference: &str) -> PathBuf {
    folder.join(reference.strip_prefix("file:").unwrap_or(reference))
}

/// `value` with each `${name}` and `${env.NAME:-default}` filled in, up to the first that is not known.
fn expanded(value: &str, properties: &Properties) -> String {
    let mut value = value.to_owned();
    for _ in 0..DEEPEST {
        let Some((before, rest)) = value.split_once("${") else { break };
        let Some((name, after)) = rest.split_once('}') else { break };
        let Some(known) = properties.get(name).cloned().or_else(|| of_environment(name)) else {
            break;
        };
        value = format!("{before}{known}{after}");
    }
    value
}

fn of_environment(name: &str) -> Option<String> {
    let name = name.strip_prefix("env.")?;
    match name.split_once(":-") {
        Some((name, default)) => {
            env::var(name).ok().filter(|it| !it.is_empty()).or(Some(default.into()))
        }
        None => env::var(name).ok(),
    }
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
    fn files_are_merged_as_hadoop_merges_them() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, body: &str| {
            let xml = format!(
                "<configuration xmlns:xi='http://www.w3.org/2001/XInclude'>{body}</configuration>"
            );
            std::fs::write(folder.path().join(name), xml).unwrap();
        };
        write("more.xml", "<property name='host' value='nn'/>");
        write(
            "core-site.xml",
            "<xi:include href='more.xml'><xi:fallback><property name='host' value='no'/></xi:fallback></xi:include>
             <xi:include href='gone.xml'><xi:fallback><property name='size' value='1'/></xi:fallback></xi:include>
             <property><name>mask</name><value>077</value><final>true</final></property>
             <property><name>address</name><value> ${host}:${port}${env.NO_SUCH_NAME:-/} </value></property>",
        );
        write(
            "hdfs-site.xml",
            "<property name='mask' value='0'/><property name='port' value='1'/>",
        );
        let job = Properties::from([("port".to_owned(), "8020".to_owned())]);
        let all = merged(read_folder(folder.path()).unwrap(), &job);
        assert_eq!([&all["address"], &all["mask"], &all["size"]], ["nn:8020/", "077", "1"]);

        for (included, cause) in
            [("gone.xml", "gone.xml: No such file"), ("hdfs-site.xml", "includes itself")]
        {
            write("hdfs-site.xml", &format!("<xi:include href='{included}'/>"));
            assert!(read_folder(folder.path()).unwrap_err().message().contains(cause));
        }
    }

    #[test]
    fn a_umask_is_octal_or_symbolic() {
        let of =
            |text: &str| umask(&[("fs.permissions.umask-mode".into(), text.into())].into()).ok();
        assert_eq!(umask(&Properties::new()).ok(), Some(0o022));
        assert_eq!([of("077"), of("27"), of("u=rwx,g=rx,o=")], [0o077, 0o027, 0o027].map(Some));
        assert_eq!([of("088"), of("u=q"), of("")], [None; 3]);
    }
}
