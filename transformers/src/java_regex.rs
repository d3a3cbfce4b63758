//! Java's regular expressions, translated. What has no exact counterpart is refused.
//!
//! The syntax is nearly the same, but not the meaning: Java's `\d` and `\w` are ASCII, its `.` stops
//! at a carriage return, and its `$` matches before a last line break.

use std::iter::Peekable;
use std::str::Chars;
use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::datatypes::DataType::{Boolean, Utf8};
use datafusion_expr::Expr;
use datax_arrow_engine::{Error, Result};
use fancy_regex::Regex;

use crate::function::function;

const LINE_ENDS: &str = r"\n\r\x{85}\x{2028}\x{2029}";
const BLANKS: &str = r" \t\xA0\x{1680}\x{180e}\x{2000}-\x{200a}\x{202f}\x{205f}\x{3000}";
const POSIX: [&str; 13] = [
    "Lower", "Upper", "ASCII", "Alpha", "Digit", "Alnum", "Punct", "Graph", "Print", "Blank",
    "Cntrl", "XDigit", "Space",
];

#[derive(Clone)]
pub(crate) struct JavaRegex(Arc<Regex>);

impl PartialEq for JavaRegex {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

/// A part of a replacement.
enum Piece {
    Text(char),
    Group(usize),
}

impl JavaRegex {
    /// For finding it inside a text.
    pub fn new(pattern: &str) -> Result<Self> {
        Self::compile(pattern, &translate(pattern, false)?)
    }

    /// For matching a whole text.
    pub fn whole(pattern: &str) -> Result<Self> {
        Self::compile(pattern, &format!(r"\A(?:{})\z", translate(pattern, true)?))
    }

    fn compile(pattern: &str, translated: &str) -> Result<Self> {
        let regex = Regex::new(translated).map_err(|error| invalid(pattern, &error.to_string()))?;
        Ok(Self(Arc::new(regex)))
    }

    pub fn is_match(&self, text: Expr) -> Expr {
        let regex = self.0.clone();
        let matches = function("matches", &[Utf8], Boolean, move |call| {
            let texts = call.text(0);
            call.values::<BooleanArray, _>(|row| {
                texts.get(row).map(|text| regex.is_match(text)).transpose().map_err(gave_up)
            })
        });
        matches.call(vec![text])
    }

    /// `replaceAll`, or `replaceFirst`.
    pub fn replace(&self, text: Expr, replacement: &str, all: bool) -> Result<Expr> {
        let (regex, pieces) = (self.0.clone(), self.pieces(replacement)?);
        let has_groups = pieces.iter().any(|piece| matches!(piece, Piece::Group(_)));
        let replace = function("replace_matches", &[Utf8], Utf8, move |call| {
            let texts = call.text(0);
            call.texts(|row, out| {
                let Some(text) = texts.get(row) else { return Ok(None) };
                let (mut copied, mut from) = (0, 0);
                while from <= text.len()
                    && let Some(found) = regex.find_from_pos(text, from).map_err(gave_up)?
                {
                    let groups = if has_groups {
                        regex.captures_from_pos(text, found.start()).map_err(gave_up)?
                    } else {
                        None
                    };
                    out.push_str(&text[copied..found.start()]);
                    for piece in &pieces {
                        match piece {
                            Piece::Text(character) => out.push(*character),
                            Piece::Group(number) => out.extend(
                                groups.as_ref().and_then(|all| Some(all.get(*number)?.as_str())),
                            ),
                        }
                    }
                    copied = found.end();
                    // Unlike Rust's, Java's search takes an empty match right after another one.
                    let next_character = text[copied..].chars().next().map_or(1, char::len_utf8);
                    from = if !all {
                        usize::MAX
                    } else {
                        copied + if found.range().is_empty() { next_character } else { 0 }
                    };
                }
                out.push_str(&text[copied..]);
                Ok(Some(()))
            })
        });
        Ok(replace.call(vec![text]))
    }

    /// `split(...)[index]`. As in Java, empty parts at the end do not count.
    pub fn part(&self, text: Expr, index: usize) -> Expr {
        let regex = self.0.clone();
        let part = function("split_part", &[Utf8], Utf8, move |call| {
            let texts = call.text(0);
            call.texts(|row, out| {
                let Some(text) = texts.get(row) else { return Ok(None) };
                let mut parts = regex.split(text).skip(index);
                let wanted = parts.next().transpose().map_err(gave_up)?;
                let counts = |part: &&str| {
                    !part.is_empty()
                        || text.is_empty()
                        || parts.any(|later| later.is_ok_and(|later| !later.is_empty()))
                };
                out.push_str(
                    wanted
                        .filter(counts)
                        .ok_or_else(|| format!("`{text:.60}` has no part {index}"))?,
                );
                Ok(Some(()))
            })
        });
        part.call(vec![text])
    }

    pub fn matches_empty_text(&self) -> bool {
        self.0.is_match("").unwrap_or(true)
    }

    fn pieces(&self, replacement: &str) -> Result<Vec<Piece>> {
        let wrong = || {
            Error::new(format!(
                "the replacement `{replacement}` names no group after its `$`, or ends in a backslash"
            ))
        };
        let (mut rest, mut pieces, groups) =
            (replacement.chars().peekable(), Vec::new(), self.0.captures_len());
        while let Some(character) = rest.next() {
            pieces.push(match character {
                '\\' => Piece::Text(rest.next().ok_or_else(wrong)?),
                '$' if rest.next_if_eq(&'{').is_some() => {
                    let name: String = rest.by_ref().take_while(|c| *c != '}').collect();
                    Piece::Group(
                        self.0
                            .capture_names()
                            .position(|known| known == Some(&name))
                            .ok_or_else(wrong)?,
                    )
                }
                '$' => {
                    let longer = |number: usize, digit: &char| {
                        Some(number * 10 + digit.to_digit(10)? as usize).filter(|n| *n < groups)
                    };
                    let mut number =
                        rest.next().and_then(|digit| longer(0, &digit)).ok_or_else(wrong)?;
                    while let Some(more) = rest.peek().and_then(|digit| longer(number, digit)) {
                        number = more;
                        rest.next();
                    }
                    Piece::Group(number)
                }
                other => Piece::Text(other),
            });
        }
        Ok(pieces)
    }
}

fn gave_up(error: fancy_regex::Error) -> String {
    format!("the regular expression gave up on this value: {error}")
}

fn invalid(pattern: &str, why: &str) -> Error {
    Error::new(format!("the regular expression `{pattern}` cannot be used: {why}"))
        .help("it is Java's syntax, in which `.*` is any text and `%` is only itself")
}

fn translate(pattern: &str, is_whole: bool) -> Result<String> {
    let leading = pattern.strip_prefix("(?").and_then(|rest| rest.split_once(')'));
    let (flags, body) = leading
        .filter(|(flags, _)| flags.chars().all(|flag| "isu".contains(flag)))
        .unwrap_or(("", pattern));
    if flags.contains('i')
        && !flags.contains('u')
        && body.chars().any(|c| !c.is_ascii() && (c.is_lowercase() || c.is_uppercase()))
    {
        return Err(invalid(pattern, "`(?i)` without `u` ignores the case of ASCII letters only"));
    }
    let mut out = String::from(if flags.contains('i') { "(?i)" } else { "" });
    let (mut rest, mut depth) = (body.chars().peekable(), 0_usize);
    while let Some(character) = rest.next() {
        match (character, depth) {
            ('\\', _) => {
                out += &escape(&mut rest, depth > 0).map_err(|why| invalid(pattern, why))?
            }
            ('[', _) => {
                depth += 1;
                out.extend(['['].into_iter().chain(rest.next_if_eq(&'^')));
                out.extend(rest.next_if(|next| "]:".contains(*next)).map(literal));
            }
            (']', 1..) => {
                depth -= 1;
                out.push(']');
            }
            // After a class such as `\w` it starts no range, and twice it would subtract one.
            ('-', 1..) if out.ends_with(['-', ']']) => out += &literal('-'),
            ('~', _) | (']', 0) => out += &literal(character),
            ('.', 0) if flags.contains('s') => out += "(?s:.)",
            ('.', 0) => out += &format!("[^{LINE_ENDS}]"),
            ('$', 0) if is_whole && rest.peek().is_none() => {}
            ('$', 0) => out += &before_last_line_end(),
            ('(', 0) if rest.next_if_eq(&'?').is_some() => match rest.peek() {
                Some(':' | '=' | '!' | '<' | '>') => out += "(?",
                _ => {
                    return Err(invalid(
                        pattern,
                        "of the flags, only `i`, `s` and `u` at the start are known",
                    ));
                }
            },
            _ => out.push(character),
        }
    }
    Ok(out)
}

fn before_last_line_end() -> String {
    format!(r"(?:\z|(?=\r\n\z)|(?=[\r\x{{85}}\x{{2028}}\x{{2029}}]\z)|(?<!\r)(?=[{LINE_ENDS}]\z))")
}

fn literal(character: char) -> String {
    format!(r"\x{{{:x}}}", u32::from(character))
}

/// Translates what follows a backslash.
fn escape(rest: &mut Peekable<Chars<'_>>, in_class: bool) -> Result<String, &'static str> {
    const UNKNOWN: &str = "it has an escape that is not known";
    let letter = rest.next().ok_or("it ends in a backslash")?;
    let class = |members: &str| {
        format!("[{}{members}]", if letter.is_ascii_uppercase() { "^" } else { "" })
    };
    Ok(match letter {
        'd' | 'D' => class("0-9"),
        'w' | 'W' => class("0-9A-Za-z_"),
        's' | 'S' => class(r" \t\n\x0B\x0C\r"),
        'h' | 'H' => class(BLANKS),
        'v' | 'V' => class(&format!(r"\x0B\x0C{LINE_ENDS}")),
        'R' if !in_class => format!(r"(?:\r\n|[\x0B\x0C{LINE_ENDS}])"),
        'Z' if !in_class => before_last_line_end(),
        'b' | 'B' | 'A' | 'z' | 'k' | '1'..='9' if !in_class => format!("\\{letter}"),
        'n' | 'r' | 't' | 'f' | 'a' | 'x' => format!("\\{letter}"),
        'e' => literal('\x1b'),
        '0' => {
            let digits: String =
                (0..3).map_while(|_| rest.next_if(|digit| digit.is_digit(8))).collect();
            literal(u8::from_str_radix(&digits, 8).map_err(|_| UNKNOWN)?.into())
        }
        'u' => unicode(rest, in_class).ok_or("it names half of a character")?,
        'Q' => {
            let mut quoted = String::new();
            while let Some(next) =
                rest.next().filter(|next| *next != '\\' || rest.next_if_eq(&'E').is_none())
            {
                quoted += &literal(next);
            }
            quoted
        }
        'p' | 'P' => {
            let name: String = match rest.next_if_eq(&'{') {
                Some(_) => rest.by_ref().take_while(|c| *c != '}').collect(),
                None => rest.next().into_iter().collect(),
            };
            match name.strip_prefix("Is") {
                _ if POSIX.contains(&name.as_str()) => {
                    class(&format!("[:{}:]", name.to_lowercase()))
                }
                None if name.len() > 2 => {
                    return Err(
                        "of `\\p`, only categories, POSIX names and `Is` with a script are known",
                    );
                }
                script => class(&format!(r"\p{{{}}}", script.unwrap_or(&name))),
            }
        }
        _ if letter.is_ascii_alphanumeric() => return Err(UNKNOWN),
        _ => literal(letter),
    })
}

/// `\uXXXX`, or two of them for one character.
fn unicode(rest: &mut Peekable<Chars<'_>>, in_class: bool) -> Option<String> {
    let unit = |rest: &mut Peekable<Chars<'_>>, prefix: &str| {
        let text: String = rest.take(prefix.len() + 4).collect();
        u16::from_str_radix(text.strip_prefix(prefix)?, 16).ok()
    };
    let first = unit(rest, "")?;
    if let Some(character) = char::from_u32(first.into()) {
        return Some(literal(character));
    }
    if in_class && rest.peek() == Some(&'-') {
        // A range of halves, as in the usual pattern for emoji. Valid text has none on its own.
        return char::from_u32(unit(rest, r"-\u")?.into()).is_none().then(|| "[a&&b]".to_owned());
    }
    char::decode_utf16([first, unit(rest, r"\u")?]).next()?.ok().map(literal)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expectations are what `java.util.regex.Pattern` documents.
    #[test]
    fn means_what_it_means_in_java() {
        for (pattern, text, matches) in [
            (r"\d+", "１２", false),
            (r"[\w-.]+", "a-b.c", true),
            (r"\w", "é", false),
            (r"\s", "\u{3000}", false),
            ("a.b", "a\rb", false),
            ("(?s)a.b", "a\rb", true),
            ("(?i)^ab$", "AB", true),
            ("a$\n", "a\n", true),
            (r"\Qa.b\E\<", "a.b<", true),
            (r"[\u4e00-\u9fa5]+\p{Alpha}\P{IsHan}", "杭州aé", true),
            (r"[\ud800\udc00-\udbff\udfff\ud800-\udfff]", "😀", true),
            (r"(a)\1(?<=a)[]~~]", "aa~", true),
            (r"a\001", "a\x01", true),
        ] {
            assert_eq!(
                JavaRegex::whole(pattern).unwrap().0.is_match(text).unwrap(),
                matches,
                "{pattern}"
            );
        }
        for pattern in ["(", r"\p{InGreek}", "(?m)^a", r"\ud800", "(?i)é", r"\y", "\\"] {
            assert!(JavaRegex::new(pattern).is_err(), "{pattern}");
        }
    }
}
