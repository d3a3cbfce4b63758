//! The entries of a `table` list: `a, b` is two tables, and `t_[08-10]` three.

use std::sync::LazyLock;

use datax_arrow_engine::{Error, Result};
use regex::Regex;

const MOST_TABLES: u64 = 100_000;

static RANGE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^([^\[\]()\s]+)\[([0-9]{1,18})-([0-9]{1,18})\](.*)$"#)
        .expect("the pattern is valid")
});

pub(crate) fn expand(entries: &[String]) -> Result<Vec<String>> {
    let mut tables = Vec::new();
    for name in entries.iter().flat_map(|entry| split_list(entry)) {
        let Some((_, [prefix, from, to, suffix])) =
            RANGE.captures(name).map(|found| found.extract())
        else {
            tables.push(name.to_owned());
            continue;
        };
        let mut bounds =
            [from, to].map(|digits| (digits.parse::<u64>().unwrap_or_default(), digits));
        bounds.sort_unstable();
        let [(low, written), (high, _)] = bounds;
        if high - low + tables.len() as u64 >= MOST_TABLES {
            return Err(Error::new(format!("`{name}` makes more than {MOST_TABLES} tables"))
                .help("check its range"));
        }
        let width = if written.starts_with('0') { written.len() } else { 0 };
        tables.extend((low..=high).map(|number| format!("{prefix}{number:0width$}{suffix}")));
    }
    Ok(tables)
}

/// Splits at the commas that are outside quotes and parentheses, and drops blank items.
pub fn split_list(text: &str) -> impl Iterator<Item = &str> {
    let (mut quote, mut depth) = (None, 0_i32);
    let separates = move |c: char| {
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (None, '"' | '`' | '\'') => quote = Some(c),
            (None, '(') => depth += 1,
            (None, ')') => depth -= 1,
            _ => {}
        }
        c == ',' && quote.is_none() && depth == 0
    };
    text.split(separates).map(str::trim).filter(|item| !item.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(entry: &str) -> Vec<String> {
        expand(&[entry.to_owned()]).unwrap()
    }

    #[test]
    fn ranges_and_lists_expand_as_in_datax() {
        assert_eq!(expanded("t_[08-10]"), ["t_08", "t_09", "t_10"]);
        assert_eq!(expanded("s.t[10-9]_x, u,"), ["s.t9_x", "s.t10_x", "u"]);
        assert_eq!(expanded("t_[0-99]").len(), 100);
        assert_eq!(expanded("`a,b`, (select 1, 2) q"), ["`a,b`", "(select 1, 2) q"]);
        assert!(expand(&["t[0-999999999999]".to_owned()]).is_err());
    }
}
