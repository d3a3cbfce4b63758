//! Cuts a script into tokens.

use super::source::{At, Translated, refuse};

/// Longest first.
const SYMBOLS: [&str; 43] = [
    "==~", "..<", "?.", "?:", "==", "!=", "<=", ">=", "&&", "||", "++", "--", "+=", "-=", "*=",
    "/=", "->", "..", "=~", "<<", ">>", "**", "(", ")", "[", "]", "{", "}", ",", ";", ".", "?",
    ":", "=", "<", ">", "+", "-", "*", "/", "%", "!", "&",
];
const DEEPEST_TEMPLATE: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    Word(String),
    /// With its suffix.
    Number(String),
    Text(Vec<Part>),
    Symbol(&'static str),
    Newline,
    End,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Part {
    Literal(String),
    /// `${...}` or `$name`.
    Code(Vec<(Token, At)>),
}

pub(super) fn tokens(script: &str) -> Translated<Vec<(Token, At)>> {
    Lexer { script, at: 0 }.tokens(0)
}

struct Lexer<'a> {
    script: &'a str,
    at: At,
}

impl<'a> Lexer<'a> {
    /// Up to the end of the script or, inside `depth` templates, to the `}` that ends the innermost.
    fn tokens(&mut self, depth: usize) -> Translated<Vec<(Token, At)>> {
        let (mut tokens, mut braces) = (Vec::<(Token, At)>::new(), 0);
        loop {
            self.skip_blanks()?;
            let start = self.at;
            let follows_value = match tokens.last() {
                Some((Token::Word(word), _)) => word != "return",
                Some((Token::Symbol(symbol), _)) => [")", "]", "}", "++", "--"].contains(symbol),
                other => matches!(other, Some((Token::Number(_) | Token::Text(_), _))),
            };
            let token = match self.rest().chars().next() {
                None if depth > 0 => return refuse(start, "a `${` is not closed"),
                None => Token::End,
                Some('}') if depth > 0 && braces == 0 && self.eat("}") => Token::End,
                Some('\n') if self.eat("\n") => Token::Newline,
                Some('"' | '\'') => self.text(depth)?,
                Some('/') if !follows_value => self.text(depth)?,
                Some('0'..='9') => self.number(),
                Some(letter) if letter.is_alphabetic() || letter == '_' => {
                    Token::Word(self.word().to_owned())
                }
                Some(_) => match SYMBOLS.into_iter().find(|symbol| self.eat(symbol)) {
                    Some(symbol) => Token::Symbol(symbol),
                    None => return refuse(start, "this sign is not translated"),
                },
            };
            braces +=
                i32::from(token == Token::Symbol("{")) - i32::from(token == Token::Symbol("}"));
            let is_last = token == Token::End;
            tokens.push((token, start));
            if is_last {
                return Ok(tokens);
            }
        }
    }

    fn skip_blanks(&mut self) -> Translated<()> {
        loop {
            self.take_while(|c| c.is_whitespace() && c != '\n');
            if self.eat("//") {
                self.take_while(|c| c != '\n');
            } else if self.rest().starts_with("/*") {
                let Some(end) = self.rest()[2..].find("*/") else {
                    return refuse(self.at, "the comment is not closed");
                };
                self.at += end + 4;
            } else {
                return Ok(());
            }
        }
    }

    fn number(&mut self) -> Token {
        let start = self.at;
        self.word();
        let is_fraction = self
            .rest()
            .strip_prefix('.')
            .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        if is_fraction && self.eat(".") {
            self.word();
        }
        if self.script[..self.at].ends_with(['e', 'E']) && (self.eat("-") || self.eat("+")) {
            self.word();
        }
        Token::Number(self.script[start..self.at].to_owned())
    }

    fn text(&mut self, depth: usize) -> Translated<Token> {
        let start = self.at;
        let quote = ["\"\"\"", "'''", "\"", "'", "/"]
            .into_iter()
            .find(|quote| self.eat(quote))
            .unwrap_or_default();
        let (mut parts, mut units) = (Vec::new(), Vec::new());
        let finish = |units: &mut Vec<u16>| match String::from_utf16(&std::mem::take(units)) {
            Ok(text) => Ok(Part::Literal(text)),
            Err(_) => refuse(
                start,
                "the text has half of a character; in a regular expression, write `\\\\u` for `\\u`",
            ),
        };
        while !self.eat(quote) {
            let is_template = !quote.starts_with('\'') && self.rest().starts_with('$');
            let names_something = self
                .rest()
                .chars()
                .nth(1)
                .is_some_and(|c| c.is_alphabetic() || c == '_' || c == '{');
            if is_template && names_something {
                parts.extend([finish(&mut units)?, Part::Code(self.template(depth)?)]);
                continue;
            }
            match self.rest().chars().next() {
                Some('$') if is_template && quote != "/" => {
                    return refuse(self.at, "in double quotes a `$` needs a backslash");
                }
                Some('\\') if quote == "/" && self.eat("\\/") => units.push('/' as u16),
                Some('\\') if quote != "/" => units.push(self.escape()?),
                Some(character) if character != '\n' || !["'", "\""].contains(&quote) => {
                    self.at += character.len_utf8();
                    units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
                }
                _ => {
                    return refuse(
                        start,
                        "the text is not closed on its line; in the job file, write `\\\\n` for a line break in it",
                    );
                }
            }
        }
        parts.push(finish(&mut units)?);
        Ok(Token::Text(parts))
    }

    fn template(&mut self, depth: usize) -> Translated<Vec<(Token, At)>> {
        if depth >= DEEPEST_TEMPLATE {
            return refuse(
                self.at,
                format!("templates nest deeper than {DEEPEST_TEMPLATE} levels"),
            );
        }
        if self.eat("${") {
            return self.tokens(depth + 1);
        }
        let mut tokens = Vec::new();
        let goes_on = |rest: &str| {
            rest.strip_prefix('.').is_some_and(|name| name.starts_with(char::is_alphabetic))
        };
        while tokens.is_empty() || goes_on(self.rest()) {
            tokens.extend((!tokens.is_empty()).then_some((Token::Symbol("."), self.at)));
            self.at += 1;
            let start = self.at;
            tokens.push((Token::Word(self.word().to_owned()), start));
        }
        tokens.push((Token::End, self.at));
        Ok(tokens)
    }

    fn escape(&mut self) -> Translated<u16> {
        let start = self.at;
        self.at += 1;
        let rest = self.rest();
        let octal =
            &rest[..rest.bytes().take(3).take_while(|digit| matches!(digit, b'0'..=b'7')).count()];
        let (unit, length) = match rest.chars().next().unwrap_or_default() {
            'u' => (rest.get(1..5).and_then(|digits| u16::from_str_radix(digits, 16).ok()), 5),
            '0'..='7' => (u8::from_str_radix(octal, 8).ok().map(u16::from), octal.len()),
            letter => {
                ("nrtbf\\'\"$".find(letter).map(|index| b"\n\r\t\x08\x0c\\'\"$"[index].into()), 1)
            }
        };
        let Some(unit) = unit else {
            return refuse(
                start,
                "Groovy has no such escape; in the job file, write `\\\\\\\\d` for `\\d`",
            );
        };
        self.at += length;
        Ok(unit)
    }

    fn word(&mut self) -> &'a str {
        self.take_while(|c| c.is_alphanumeric() || c == '_')
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let taken = &rest[..rest.find(|c| !wanted(c)).unwrap_or(rest.len())];
        self.at += taken.len();
        taken
    }

    fn eat(&mut self, text: &str) -> bool {
        let is_next = self.rest().starts_with(text);
        self.at += if is_next { text.len() } else { 0 };
        is_next
    }

    fn rest(&self) -> &'a str {
        &self.script[self.at..]
    }
}
