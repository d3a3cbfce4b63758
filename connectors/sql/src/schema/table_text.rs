//! Finds in a `CREATE TABLE` what SQLite and MySQL tell nowhere else.
//!
//! The server has accepted the text, so it is only cut into words, and not checked.

use std::sync::LazyLock;

use regex::Regex;

use super::Check;

/// How a string treats a backslash.
#[derive(Clone, Copy, PartialEq)]
pub enum Backslash {
    Escapes,
    IsPlain,
}

fn token_pattern(string: &str) -> Regex {
    let names = r#""(?:[^"]|"")*"|`(?:[^`]|``)*`|\[[^\]]*\]"#;
    Regex::new(&format!(r"(?s)--[^\n]*|/\*.*?(?:\*/|$)|{string}|{names}|[\w$]+|\S"))
        .expect("the pattern is valid")
}

static WITH_ESCAPES: LazyLock<Regex> = LazyLock::new(|| token_pattern(r"'(?:[^'\\]|\\.|'')*'"));
static PLAIN: LazyLock<Regex> = LazyLock::new(|| token_pattern("'(?:[^']|'')*'"));

/// The words of `sql` without its comments, each with its offset. All from a parenthesis to its
/// partner is one word.
pub fn words(sql: &str, backslash: Backslash) -> Vec<(usize, &str)> {
    let pattern = if backslash == Backslash::Escapes { &WITH_ESCAPES } else { &PLAIN };
    let (mut words, mut depth, mut start) = (Vec::new(), 0_usize, 0);
    for token in pattern.find_iter(sql) {
        if depth == 0 {
            start = token.start();
        }
        match token.as_str() {
            "(" => depth += 1,
            ")" => depth = depth.saturating_sub(1),
            comment if comment.starts_with("--") || comment.starts_with("/*") => continue,
            _ => {}
        }
        if depth == 0 {
            words.push((start, &sql[start..token.end()]));
        }
    }
    words
}

/// What a word such as `(a, b)` holds.
pub fn inside(word: &str) -> Option<&str> {
    word.strip_prefix('(')?.strip_suffix(')')
}

/// The parts of `list` between the commas that are in no parentheses, quotes or comments.
pub fn items(list: &str, backslash: Backslash) -> Vec<&str> {
    let (mut items, mut start) = (Vec::new(), 0);
    for (at, _) in words(list, backslash).into_iter().filter(|(_, word)| *word == ",") {
        items.push(&list[start..at]);
        start = at + 1;
    }
    items.push(&list[start..]);
    items
}

pub fn unquoted(word: &str) -> String {
    let inner = word.get(1..word.len().saturating_sub(1)).unwrap_or_default();
    match word.get(..1) {
        Some("[") => inner.to_owned(),
        Some(quote @ ("\"" | "`" | "'")) => inner.replace(&quote.repeat(2), quote),
        _ => word.to_owned(),
    }
}

/// `sql` with bare names in place of those that start with `schema`.
pub fn without_schema(sql: &str, schema: &str, backslash: Backslash) -> String {
    let pattern = if backslash == Backslash::Escapes { &WITH_ESCAPES } else { &PLAIN };
    let tokens: Vec<_> = pattern.find_iter(sql).collect();
    let (mut bare, mut start) = (String::new(), 0);
    for (at, pair) in tokens.windows(2).enumerate() {
        let (name, follows_dot) = (pair[0].as_str(), at > 0 && tokens[at - 1].as_str() == ".");
        let is_schema = match unquoted(name) {
            plain if plain == name => plain.eq_ignore_ascii_case(schema),
            inner => inner == schema && !name.starts_with('\''),
        };
        if is_schema && pair[1].as_str() == "." && !follows_dot {
            bare += &sql[start..pair[0].start()];
            start = pair[1].end();
        }
    }
    bare + &sql[start..]
}

pub struct TableText<'a> {
    /// All before the parenthesis.
    pub head: &'a str,
    pub items: Vec<Item<'a>>,
    /// All after its partner.
    pub tail: &'a str,
}

/// A column, a key or a constraint.
pub struct Item<'a> {
    pub text: &'a str,
    pub words: Vec<&'a str>,
}

impl<'a> TableText<'a> {
    pub fn parse(sql: &'a str, backslash: Backslash) -> Option<Self> {
        let (start, list) =
            words(sql, backslash).into_iter().find(|(_, it)| it.starts_with('('))?;
        let item = |text| Item::new(text, backslash);
        Some(Self {
            head: &sql[..start],
            items: items(inside(list)?, backslash).into_iter().map(item).collect(),
            tail: &sql[start + list.len()..],
        })
    }

    /// Columns come before all else.
    pub fn column(&self, name: &str) -> Option<&Item<'a>> {
        self.items.iter().find(|item| item.words.first().is_some_and(|it| unquoted(it) == name))
    }

    /// Those of the columns too, but not those that MySQL does not enforce.
    pub fn checks(&self) -> Vec<Check> {
        let mut checks = Vec::new();
        for item in self.items.iter().filter(|item| !item.text.ends_with("NOT ENFORCED */")) {
            for (at, pair) in item.words.windows(2).enumerate() {
                let is_check = pair[0].eq_ignore_ascii_case("CHECK");
                let Some(condition) = inside(pair[1]).filter(|_| is_check) else { continue };
                let name = match item.words[..at] {
                    [.., word, name] if word.eq_ignore_ascii_case("CONSTRAINT") => unquoted(name),
                    _ => String::new(),
                };
                checks.push(Check { name, condition: condition.to_owned() });
            }
        }
        checks
    }
}

impl<'a> Item<'a> {
    pub fn new(text: &'a str, backslash: Backslash) -> Self {
        Self { text, words: words(text, backslash).into_iter().map(|(_, word)| word).collect() }
    }

    pub fn position(&self, phrase: &[&str]) -> Option<usize> {
        let is_it =
            |words: &[&str]| words.iter().zip(phrase).all(|(a, b)| a.eq_ignore_ascii_case(b));
        self.words.windows(phrase.len()).position(is_it)
    }

    pub fn has(&self, phrase: &[&str]) -> bool {
        self.position(phrase).is_some()
    }

    /// The word that follows `phrase`.
    pub fn after(&self, phrase: &[&str]) -> Option<&'a str> {
        self.words.get(self.position(phrase)? + phrase.len()).copied()
    }
}

/// Whether `condition` only says that `column` holds JSON, or null.
pub fn is_json_check(condition: &str, column: &str) -> bool {
    let is_noise = |c: char| c.is_whitespace() || "()\"`[]".contains(c);
    let bare = |text: &str| text.replace(is_noise, "").to_lowercase();
    let (condition, column) = (bare(condition), bare(column));
    let (is_valid, is_null) = (format!("json_valid{column}"), format!("{column}isnull"));
    [format!("{is_valid}or{is_null}"), format!("{is_null}or{is_valid}"), is_valid]
        .contains(&condition)
}

/// `sql`, with `sql_type` in place of the type of `column`, which is `declared` so.
pub(crate) fn retyped(
    sql: &str,
    backslash: Backslash,
    (column, declared): (&str, &str),
    sql_type: &str,
) -> Option<String> {
    let text = TableText::parse(sql, backslash)?;
    let item = text.column(column)?;
    let offset = |part: &str| part.as_ptr().addr() - sql.as_ptr().addr();
    let start = offset(item.words[0]) + item.words[0].len();
    let rest = sql[start..].trim_start();
    let is_declared = rest.get(..declared.len())?.eq_ignore_ascii_case(declared);
    is_declared.then(|| format!("{} {sql_type} {}", &sql[..start], &rest[declared.len()..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: &str = "CREATE TABLE \"a(\" ( -- b, CHECK (1)
        [id] INT CONSTRAINT big CHECK(id > (1)), 'n,' TEXT COLLATE nocase DEFAULT ')\\', /* , */
        CHECK (\"n,\" <> 'it''s, (')) STRICT";

    #[test]
    fn quotes_and_comments_hide_commas_and_parentheses() {
        let text = TableText::parse(TABLE, Backslash::IsPlain).unwrap();
        assert_eq!((text.items.len(), text.tail), (3, " STRICT"));
        assert_eq!(text.column("n,").unwrap().after(&["collate"]), Some("nocase"));
        let checks: Vec<_> =
            text.checks().into_iter().map(|it| it.name + ":" + &it.condition).collect();
        assert_eq!(checks, ["big:id > (1)", ":\"n,\" <> 'it''s, ('"]);
        let changed = retyped(TABLE, Backslash::IsPlain, ("id", "int"), "TEXT").unwrap();
        assert!(changed.contains("[id] TEXT  CONSTRAINT big"));
    }

    #[test]
    fn no_text_makes_it_panic() {
        let mut random = fastrand::Rng::with_seed(18);
        let pieces = [
            "(", ")", ",", "'", "\"", "[", "]", "\\", "--", "/*", "*/", "\n", "é", " CHECK", "id ",
        ];
        for _ in 0..5000 {
            let sql: String =
                (0..random.usize(..14)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            for backslash in [Backslash::Escapes, Backslash::IsPlain] {
                let Some(text) = TableText::parse(&sql, backslash) else { continue };
                let items: Vec<&str> = text.items.iter().map(|item| item.text).collect();
                assert_eq!(format!("{}({}){}", text.head, items.join(","), text.tail), sql);
                text.checks();
                retyped(&sql, backslash, ("id", "é"), "x");
            }
        }
    }

    #[test]
    fn only_a_schema_before_a_name_is_taken_away() {
        let sql = "SELECT 'dbo.a', dbo FROM DBO.t, [dbo] . u, far.dbo.v";
        assert_eq!(
            without_schema(sql, "dbo", Backslash::IsPlain),
            "SELECT 'dbo.a', dbo FROM t,  u, far.dbo.v"
        );
    }
}
