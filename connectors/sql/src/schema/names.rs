//! Names between their SQL and their letters.

use std::sync::LazyLock;

use datax_arrow_engine::Table;
use regex::Regex;

static NAME: LazyLock<Regex> = LazyLock::new(|| {
    let part = r#"([\w$@]+|`(?:[^`]|``)+`|"(?:[^"]|"")+")"#;
    Regex::new(&format!(r"^\s*(?:{part}\s*\.\s*)?{part}\s*$")).expect("the pattern is valid")
});

/// `None` for a join, a subquery or whatever else `FROM` takes. With `folds`, a part without quotes
/// is put in lower case.
pub fn parse_name(written: &str, folds: bool) -> Option<Table> {
    let parts = NAME.captures(written)?;
    let unquoted = |part: &str| match part.get(..1) {
        Some(quote @ ("`" | "\"")) => part[1..part.len() - 1].replace(&quote.repeat(2), quote),
        _ if folds => part.to_ascii_lowercase(),
        _ => part.to_owned(),
    };
    let schema = parts.get(1).map(|schema| unquoted(schema.as_str()));
    Some(Table { schema, name: unquoted(&parts[2]) })
}

/// The names that follow `FROM` or `JOIN` anywhere in `sql`.
pub(super) fn after_from(sql: &str) -> impl Iterator<Item = String> {
    static SOURCE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i)\b(?:from|join)[\s(]+([\w$]+|`(?:[^`]|``)+`|"(?:[^"]|"")+"|\[[^\]]+\])"#)
            .expect("the pattern is valid")
    });
    SOURCE.captures_iter(sql).map(|found| super::table_text::unquoted(&found[1]))
}

/// `name` between two `quote`s, with those inside it doubled.
pub fn quoted(name: &str, quote: char) -> String {
    format!("{quote}{}{quote}", name.replace(quote, &format!("{quote}{quote}")))
}

pub fn sql_name(table: &Table, quote: char) -> String {
    let parts = table.schema.iter().chain([&table.name]);
    parts.map(|part| quoted(part, quote)).collect::<Vec<_>>().join(".")
}

/// The names, quoted and with commas between them.
pub fn list<'a>(names: impl IntoIterator<Item = &'a String>, quote: char) -> String {
    names.into_iter().map(|name| quoted(name, quote)).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_is_a_table_name() {
        assert_eq!(parse_name(r#"Sales."Order""#, true).unwrap().to_string(), "sales.Order");
        assert_eq!(parse_name("a JOIN b", false), None);
        assert_eq!(parse_name("t PARTITION (p0)", false), None);
    }

    #[test]
    fn any_name_comes_back_from_its_sql() {
        let mut random = fastrand::Rng::with_seed(8);
        let letters: Vec<char> = "aA店.`\"' \n;@".chars().collect();
        let mut word =
            || (0..random.usize(1..6)).map(|_| letters[random.usize(..letters.len())]).collect();
        for round in 0..2000 {
            let table = Table { schema: (round % 3 > 0).then(&mut word), name: word() };
            assert_eq!(parse_name(&sql_name(&table, ['"', '`'][round % 2]), true), Some(table));
        }
    }
}
