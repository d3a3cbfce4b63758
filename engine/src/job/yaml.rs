//! Addax's YAML job files.

use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::TScalarStyle;

use super::node::{MAX_DEPTH, Members, Node, Value};
use super::unknown_keys::insert_once;
use crate::{Error, Result};

pub(super) fn parse(name: &str, text: &str) -> Result<Node> {
    let root = Events { name, parser: Parser::new_from_str(text) }.node(0)?;
    root.ok_or_else(|| Error::new("the file is empty").at(name))
}

struct Events<'a> {
    name: &'a str,
    parser: Parser<std::str::Chars<'a>>,
}

impl Events<'_> {
    /// The next value, or `None` at the end of the enclosing one.
    fn node(&mut self, depth: usize) -> Result<Option<Node>> {
        let name = self.name;
        let refuse = |line: usize, cause: &str| Error::new(cause).at(format!("{name}:{line}"));
        let next = self.parser.next_token();
        let (event, marker) = next.map_err(|error| refuse(error.marker().line(), error.info()))?;
        let line = marker.line();
        if depth > MAX_DEPTH {
            return Err(refuse(line, &format!("the job nests deeper than {MAX_DEPTH} levels")));
        }
        let value = match event {
            Event::Nothing | Event::StreamStart | Event::DocumentStart => {
                return self.node(depth);
            }
            Event::Scalar(text, style, ..) => match (text.as_str(), style) {
                ("" | "~" | "null", TScalarStyle::Plain) => Value::Null,
                _ => Value::Text(text),
            },
            Event::SequenceStart(..) => {
                let items = std::iter::from_fn(|| self.node(depth + 1).transpose());
                Value::List(items.collect::<Result<_>>()?)
            }
            Event::MappingStart(..) => {
                let mut members = Members::new();
                while let Some(key) = self.node(depth + 1)? {
                    let text =
                        key.scalar().ok_or_else(|| refuse(key.line, "a key must be text"))?;
                    if let Some(value) = self.node(depth + 1)? {
                        insert_once(&mut members, text.to_owned(), value)
                            .map_err(|error| error.at(format!("{name}:{}", key.line)))?;
                    }
                }
                Value::Object(members)
            }
            Event::Alias(_) => {
                let error = refuse(line, "YAML aliases are not supported");
                return Err(error.help("write the value out; a plain `*` needs quotes"));
            }
            _ => return Ok(None),
        };
        Ok(Some(Node { line, value }))
    }
}
