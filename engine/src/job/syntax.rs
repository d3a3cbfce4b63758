//! JSON as DataX's parser takes it.
//!
//! Beyond the standard: comments, trailing and missing commas, single quotes, bare keys, line
//! breaks inside strings, and more escapes. An error never quotes the file, which holds passwords.

use super::node::{MAX_DEPTH, Members, Node, Value};
use super::unknown_keys::insert_once;
use crate::{Error, Result};

pub(super) fn parse(name: &str, text: &str) -> Result<Node> {
    let mut parser = Parser { name, text, at: 0, line: 1 };
    let root = parser.value(0)?;
    parser.skip_blanks()?;
    match parser.peek() {
        None => Ok(root),
        Some(_) => Err(parser
            .error("there is more text after the end of the job")
            .help("look for a `}` or `]` too many before this place")),
    }
}

struct Parser<'a> {
    name: &'a str,
    text: &'a str,
    at: usize,
    line: usize,
}

impl<'a> Parser<'a> {
    fn value(&mut self, depth: usize) -> Result<Node> {
        self.skip_blanks()?;
        if depth > MAX_DEPTH {
            return Err(self.error(format!("the job nests deeper than {MAX_DEPTH} levels")));
        }
        let line = self.line;
        let value = match self.peek() {
            Some('{') => self.object(depth)?,
            Some('[') => self.list(depth)?,
            Some(quote @ ('"' | '\'')) => Value::Text(self.string(quote)?),
            _ => self.literal()?,
        };
        Ok(Node { line, value })
    }

    fn object(&mut self, depth: usize) -> Result<Value> {
        let mut members = Members::new();
        self.sequence('}', |parser| {
            let key = parser.key()?;
            parser.skip_blanks()?;
            if !parser.eat(':') {
                return Err(parser.unexpected("a `:` after the key"));
            }
            let value = parser.value(depth + 1)?;
            let (name, line) = (parser.name, value.line);
            insert_once(&mut members, key, value)
                .map_err(|error| error.at(format!("{name}:{line}")))
        })?;
        Ok(Value::Object(members))
    }

    fn list(&mut self, depth: usize) -> Result<Value> {
        let mut items = Vec::new();
        self.sequence(']', |parser| parser.value(depth + 1).map(|item| items.push(item)))?;
        Ok(Value::List(items))
    }

    fn sequence(
        &mut self,
        close: char,
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let (opened_on, open) = (self.line, self.bump().unwrap_or_default());
        loop {
            self.skip_blanks()?;
            match self.peek() {
                Some(next) if next == close => break,
                None | Some('}' | ']') => {
                    let cause = format!("the `{open}` on line {opened_on} is not closed");
                    return Err(self.error(cause).help(format!("add the missing `{close}`")));
                }
                Some(_) => item(self)?,
            }
            self.skip_blanks()?;
            self.eat(',');
        }
        self.bump();
        Ok(())
    }

    fn key(&mut self) -> Result<String> {
        match self.peek() {
            Some(quote @ ('"' | '\'')) => self.string(quote),
            _ if self.word().is_empty() => Err(self.unexpected("a key")),
            _ => {
                let word = self.word();
                self.at += word.len();
                Ok(word.to_owned())
            }
        }
    }

    fn literal(&mut self) -> Result<Value> {
        let word = self.word();
        let value = match word {
            "null" => Value::Null,
            "true" => Value::Bool(true),
            "false" => Value::Bool(false),
            _ if word.parse::<f64>().is_ok_and(f64::is_finite) => Value::Number(word.to_owned()),
            _ => return Err(self.unexpected("a value")),
        };
        self.at += word.len();
        Ok(value)
    }

    fn word(&self) -> &'a str {
        let rest = self.rest();
        let in_word = |c: char| c.is_alphanumeric() || "_$+-.".contains(c);
        &rest[..rest.find(|c| !in_word(c)).unwrap_or(rest.len())]
    }

    fn string(&mut self, quote: char) -> Result<String> {
        let start = (self.at, self.line);
        self.bump();
        let mut text = String::new();
        loop {
            match self.bump() {
                Some(c) if c == quote => return Ok(text),
                Some('\\') => text.push(self.escape()?),
                Some(c) => text.push(c),
                None => {
                    (self.at, self.line) = start;
                    let error = self.error("this text has no closing quote");
                    return Err(error.help("the missing quote may be on an earlier line"));
                }
            }
        }
    }

    fn escape(&mut self) -> Result<char> {
        let escaped = match self.bump() {
            Some('n') => Some('\n'),
            Some('r') => Some('\r'),
            Some('t') => Some('\t'),
            Some('b') => Some('\x08'),
            Some('v') => Some('\x0b'),
            Some('f' | 'F') => Some('\x0c'),
            Some('x') => self.digits(2, 16).and_then(char::from_u32),
            Some('u') => self.unicode(),
            // DataX reads `\001` as NUL and `01`, which nobody who writes it means.
            Some('0') => char::from_u32(self.digits(2, 8).unwrap_or(0)),
            Some(digit @ '1'..='7') => digit.to_digit(8).and_then(char::from_u32),
            Some(c) if "\"'\\/.#&@()[]".contains(c) => Some(c),
            _ => None,
        };
        escaped.ok_or_else(|| {
            self.error("a backslash starts no known escape here")
                .help(r#"write a backslash twice, as in "\\N" or "C:\\data""#)
        })
    }

    fn unicode(&mut self) -> Option<char> {
        let first = self.digits(4, 16)?;
        char::from_u32(first).or_else(|| {
            let second = (self.eat('\\') && self.eat('u')).then(|| self.digits(4, 16))??;
            char::decode_utf16([first as u16, second as u16]).next()?.ok()
        })
    }

    fn digits(&mut self, count: usize, radix: u32) -> Option<u32> {
        let digits = self.rest().get(..count)?;
        let value = digits.chars().try_fold(0, |sum, c| Some(sum * radix + c.to_digit(radix)?))?;
        self.at += count;
        Some(value)
    }

    fn skip_blanks(&mut self) -> Result<()> {
        loop {
            let rest = self.rest();
            let length = if rest.starts_with("//") {
                rest.find(['\n', '\r']).unwrap_or(rest.len())
            } else if let Some(comment) = rest.strip_prefix("/*") {
                let end = comment.find("*/");
                end.ok_or_else(|| self.error("this comment has no `*/`"))? + 4
            } else {
                rest.len() - rest.trim_start().len()
            };
            if length == 0 {
                return Ok(());
            }
            self.line += rest[..length].matches('\n').count();
            self.at += length;
        }
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    fn bump(&mut self) -> Option<char> {
        let next = self.peek()?;
        self.at += next.len_utf8();
        self.line += usize::from(next == '\n');
        Some(next)
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.peek() == Some(wanted) && self.bump().is_some()
    }

    fn unexpected(&self, expected: &str) -> Error {
        self.error(format!("expected {expected}")).help(match self.peek() {
            None => "the file ends too early",
            Some('$') => "this variable has no value: give it one with `-D name=value`",
            Some('“' | '”' | '‘' | '’' | '，' | '：') => {
                "use plain ASCII quotes, commas and colons"
            }
            Some('#') => "a comment starts with `//`",
            Some(_) if !self.text[..self.at].contains(['{', '[']) => {
                "a job file is JSON, and starts with `{`; `datax-arrow copy` takes a file of data"
            }
            Some(_) => "put text in double quotes, and write a quote inside it as `\\\"`",
        })
    }

    fn error(&self, cause: impl std::fmt::Display) -> Error {
        let column = self.text[..self.at].chars().rev().take_while(|c| *c != '\n').count() + 1;
        Error::new(cause).at(format!("{}:{}:{column}", self.name, self.line))
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::json;

    use super::*;

    fn parsed(text: &str) -> serde_json::Value {
        parse("job", text).unwrap().to_masked_json()
    }

    fn refused(text: &str) -> String {
        parse("job", text).unwrap_err().message()
    }

    #[test]
    fn takes_what_people_write() {
        let text = "// a\n{a: 1 /* b */ 'b': [1, 2,], \"a\": 'x\ny',}";
        assert_eq!(parsed(text), json!({"a": "x\ny", "b": [1, 2]}));
        assert_eq!(parsed(r#""\x01\1\001\v\.\ud83d\ude00\0""#), json!("\x01\x01\x01\x0b.😀\0"));
    }

    #[test]
    fn errors_give_the_place_and_quote_nothing() {
        assert_eq!(refused("{\n \"password\": hunter2}"), "job:2:14: expected a value");
        assert_eq!(refused("{\"a\": [1,\n2}"), "job:2:2: the `[` on line 1 is not closed");
        assert_eq!(refused("[\n 'abc]"), "job:2:2: this text has no closing quote");
        assert_eq!(refused(r#""\N""#), "job:1:4: a backslash starts no known escape here");
        assert_eq!(refused(&"[".repeat(100_000)), "job:1:66: the job nests deeper than 64 levels");
    }

    fn random_json(random: &mut Rng, depth: usize) -> serde_json::Value {
        let text = |random: &mut Rng| -> String {
            let letters = ['a', '"', '\\', '\n', '/', '\'', '\u{1}', '杭', '😀', ',', ']'];
            let text: String =
                (0..random.usize(..6)).filter_map(|_| random.choice(letters)).collect();
            // A key that starts with one `*` is a secret.
            text.replace('/', "/**/")
        };
        match random.usize(..if depth == 0 { 4 } else { 6 }) {
            0 => json!(null),
            1 => json!(random.bool()),
            2 => json!(random.i64(..)),
            3 => json!(text(random)),
            4 => (0..random.usize(..4)).map(|_| random_json(random, depth - 1)).collect(),
            _ => (0..3).map(|_| (text(random), random_json(random, depth - 1))).collect(),
        }
    }

    #[test]
    fn agrees_with_a_strict_parser_and_survives_damage() {
        let mut random = Rng::with_seed(7);
        for _ in 0..2000 {
            let value = random_json(&mut random, 3);
            assert_eq!(parsed(&format!("{value:#}")), value);

            let damaged: String =
                value.to_string().chars().filter(|_| random.u8(..9) > 0).collect();
            if let Ok(strict) = serde_json::from_str::<serde_json::Value>(&damaged) {
                assert_eq!(parsed(&damaged), strict);
            } else if let Err(error) = parse("job", &damaged) {
                assert!(error.message().starts_with("job:1:"), "{error}");
            }
        }
    }
}
