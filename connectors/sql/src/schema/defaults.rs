//! A column's default, as catalogues print it.

use std::sync::LazyLock;

use regex::Regex;

use super::ColumnDefault;

static QUOTED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)^'((?:[^']|'')*)'(?:::[\w\s."\[\](),]+)?$"#).expect("the pattern is valid")
});
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[-+]?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?$").expect("the pattern is valid")
});

/// From a default in standard SQL. `None` if it is null.
pub fn parse_default(sql: &str) -> Option<ColumnDefault> {
    if let Some(text) = QUOTED.captures(sql) {
        return Some(ColumnDefault::Value(text[1].replace("''", "'")));
    }
    let lower = sql.to_lowercase();
    Some(match lower.as_str() {
        _ if sql.is_empty() || lower == "null" || lower.starts_with("null::") => return None,
        _ if is_number(sql) => ColumnDefault::Value(sql.to_owned()),
        "true" | "b'1'" => ColumnDefault::Value("1".to_owned()),
        "false" | "b'0'" => ColumnDefault::Value("0".to_owned()),
        _ => ColumnDefault::Expression(sql.to_owned()),
    })
}

pub fn is_number(text: &str) -> bool {
    NUMBER.is_match(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_constants_are_simple_defaults() {
        let value = |text: &str| Some(ColumnDefault::Value(text.to_owned()));
        assert_eq!(parse_default("'it''s'::character varying(9)"), value("it's"));
        assert_eq!(parse_default("-1.5"), value("-1.5"));
        assert_eq!(parse_default("b'1'"), value("1"));
        assert_eq!(parse_default("NULL::text"), None);
        for sql in ["'a' || 'b'", "'a'::text || 'b'::text", "now() + 1", "1; DROP TABLE t"] {
            assert_eq!(parse_default(sql), Some(ColumnDefault::Expression(sql.to_owned())));
        }
    }
}
