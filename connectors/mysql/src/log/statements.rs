//! What the statements in the log mean for rows. Whatever is not known to leave a table's rows
//! alone has that table loaded again.

use std::sync::LazyLock;

use regex::Regex;

/// The start of a comment that the server runs, any other comment, quoted text, words and signs.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let quoted = r#"'(?:[^'\\]|\\.|'')*'|"(?:[^"]|"")*"|`(?:[^`]|``)*`"#;
    let pattern =
        format!(r"(?s)/\*M?!\d*|/\*.*?\*/|\*/|(?:#|--\s)[^\n]*|{quoted}|[[:word:]$[:^ascii:]]+|\S");
    Regex::new(&pattern).expect("the pattern is valid")
});

/// A table, as a statement names it.
#[derive(Debug, PartialEq)]
pub(super) struct Name {
    pub database: Option<String>,
    pub table: String,
}

#[derive(Debug, PartialEq)]
pub(super) enum Statement {
    Begin,
    Commit,
    Rollback,
    Savepoint(String),
    RollbackTo(String),
    /// These three have the id of an XA transaction.
    XaEnd(String),
    XaCommit(String),
    XaRollback(String),
    Truncate(Name),
    /// It may change definitions, and has left the rows of all but these tables alone.
    Defines(Vec<Name>),
    DropsDatabase(String),
    /// It may have changed rows. These are all its words.
    Writes(Vec<String>),
    Harmless,
}

struct Words<'a>(&'a [&'a str]);

impl Words<'_> {
    fn is(&self, words: &[&str]) -> bool {
        self.0
            .first()
            .is_some_and(|first| words.iter().any(|word| word.eq_ignore_ascii_case(first)))
    }

    fn has(&self, words: &[&str]) -> bool {
        (0..self.0.len()).any(|at| Words(&self.0[at..]).is(words))
    }

    /// Takes the first if it is one of `words`.
    fn take(&mut self, words: &[&str]) -> bool {
        self.is(words) && self.0.split_off_first().is_some()
    }

    fn skip(&mut self, words: &[&str]) {
        while self.take(words) {}
    }

    fn identifier(&mut self) -> String {
        let word = self.0.split_off_first().copied().unwrap_or_default();
        match word.get(..1) {
            Some(quote @ ("`" | "\"")) if word.len() > 1 => {
                word[1..word.len() - 1].replace(&quote.repeat(2), quote)
            }
            _ => word.to_owned(),
        }
    }

    fn name(&mut self) -> Name {
        let first = self.identifier();
        match self.take(&["."]) {
            true => Name { database: Some(first), table: self.identifier() },
            false => Name { database: None, table: first },
        }
    }

    /// All that is left, as if each word were a table's name.
    fn names(&mut self) -> Vec<Name> {
        std::iter::from_fn(|| (!self.0.is_empty()).then(|| self.name())).collect()
    }
}

pub(super) fn parse(sql: &str) -> Statement {
    let is_comment =
        |token: &str| ["/*", "*/", "#", "--"].iter().any(|start| token.starts_with(start));
    let tokens: Vec<&str> =
        TOKEN.find_iter(sql).map(|token| token.as_str()).filter(|it| !is_comment(it)).collect();
    let mut words = Words(&tokens);
    if words.is(&["SET"]) && Words(&tokens[1..]).is(&["STATEMENT"]) {
        while !words.take(&["FOR"]) && words.0.split_off_first().is_some() {}
    }
    match words.identifier().to_ascii_uppercase().as_str() {
        "BEGIN" => Statement::Begin,
        "COMMIT" => Statement::Commit,
        "SAVEPOINT" => Statement::Savepoint(words.identifier().to_lowercase()),
        "ROLLBACK" if words.take(&["TO"]) => {
            Statement::RollbackTo(words.identifier().to_lowercase())
        }
        "ROLLBACK" => Statement::Rollback,
        "XA" => match (words.identifier().to_ascii_uppercase().as_str(), words.0.concat()) {
            ("START", _) => Statement::Begin,
            ("END", id) => Statement::XaEnd(id),
            ("COMMIT", id) => Statement::XaCommit(id),
            ("ROLLBACK", id) => Statement::XaRollback(id),
            _ => Statement::Harmless,
        },
        "TRUNCATE" => {
            words.take(&["TABLE"]);
            Statement::Truncate(words.name())
        }
        "CREATE" => create(words),
        "ALTER" => alter(words),
        "DROP" if words.take(&["DATABASE", "SCHEMA"]) => {
            words.skip(&["IF", "EXISTS"]);
            Statement::DropsDatabase(words.identifier())
        }
        "DROP" | "RENAME" | "REPAIR" if words.take(&["TABLE", "TABLES"]) => {
            Statement::Defines(words.names())
        }
        "DROP" | "RENAME" | "REPAIR" => Statement::Defines(Vec::new()),
        "" | "ANALYZE" | "FLUSH" | "GRANT" | "INSTALL" | "OPTIMIZE" | "RELEASE" | "REVOKE"
        | "SET" | "UNINSTALL" => Statement::Harmless,
        _ => Statement::Writes(
            std::iter::from_fn(|| (!words.0.is_empty()).then(|| words.identifier())).collect(),
        ),
    }
}

fn create(mut words: Words<'_>) -> Statement {
    let replaces = words.take(&["OR"]) && words.take(&["REPLACE"]);
    if replaces && words.take(&["DATABASE", "SCHEMA"]) {
        return Statement::DropsDatabase(words.identifier());
    }
    let makes_table = words.take(&["TABLE"]) && !words.is(&["IF"]);
    Statement::Defines(Vec::from_iter(makes_table.then(|| words.name())))
}

fn alter(mut words: Words<'_>) -> Statement {
    // It deletes the rows that a new key would refuse.
    let ignores = words.has(&["IGNORE"]);
    words.skip(&["ONLINE", "IGNORE"]);
    if !words.take(&["TABLE"]) {
        return Statement::Defines(Vec::new());
    }
    words.skip(&["IF", "EXISTS"]);
    let mut changed = vec![words.name()];
    let mut depth = 0;
    let clauses = words.0.split(|token| {
        depth += i32::from(*token == "(") - i32::from(*token == ")");
        *token == "," && depth == 0
    });
    let mut keeps_rows = !ignores;
    for mut clause in clauses.map(Words) {
        keeps_rows &= is_harmless(Words(clause.0));
        let renames_table = clause.is(&["RENAME"]) && !clause.has(&["COLUMN", "INDEX", "KEY"]);
        if renames_table || clause.has(&["TABLE"]) {
            changed.extend(clause.names());
        }
    }
    changed.drain(..usize::from(keeps_rows));
    Statement::Defines(changed)
}

/// Whether a clause of `ALTER TABLE` leaves all values as they are, and puts only nulls beside them.
fn is_harmless(mut clause: Words<'_>) -> bool {
    const INDEXES: [&str; 4] = ["INDEX", "KEY", "CHECK", "CONSTRAINT"];
    const OPTIONS: [&str; 14] = [
        "ALGORITHM",
        "ALTER",
        "ANALYZE",
        "AUTO_INCREMENT",
        "COMMENT",
        "DEFAULT",
        "DISABLE",
        "ENABLE",
        "ENGINE",
        "FORCE",
        "LOCK",
        "OPTIMIZE",
        "REORGANIZE",
        "ROW_FORMAT",
    ];
    if clause.take(&["DROP", "RENAME"]) {
        return clause.is(&INDEXES) || clause.is(&["FOREIGN"]);
    }
    if !clause.take(&["ADD"]) {
        return clause.0.is_empty() || clause.is(&OPTIONS);
    }
    // The rows before it were changed without its cascades.
    if clause.has(&["REFERENCES"]) && clause.has(&["CASCADE", "SET"]) {
        return false;
    }
    if clause.is(&INDEXES) || clause.is(&["FOREIGN", "FULLTEXT", "PARTITION", "SPATIAL", "UNIQUE"])
    {
        return true;
    }
    let fills = |pair: &[&str]| Words(pair).is(&["DEFAULT"]) && !Words(&pair[1..]).is(&["NULL"]);
    clause.take(&["COLUMN"]);
    if clause.take(&["IF"]) {
        clause.skip(&["NOT", "EXISTS"]);
    }
    let is_timestamp = clause.has(&["TIMESTAMP"]) && !clause.has(&["NULL"]);
    !is_timestamp
        && !clause.0.windows(2).any(fills)
        && !clause.has(&["NOT", "AS", "AUTO_INCREMENT", "SERIAL", "KEY", "SYSTEM"])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed(sql: &str) -> Vec<String> {
        let Statement::Defines(names) = parse(sql) else { panic!("{sql} defines nothing") };
        names
            .into_iter()
            .map(|name| name.table)
            .filter(|table| ["t", "u"].contains(&table.as_str()))
            .collect()
    }

    #[test]
    fn only_what_is_known_to_keep_rows_is_passed_over() {
        for sql in [
            "ALTER TABLE t ADD COLUMN u varchar(9) DEFAULT NULL COMMENT 'not, default' AFTER id, ADD INDEX i (a, b)",
            "/* tool */ alter table `d`.`t` add constraint f foreign key (a) references u (id), algorithm = inplace",
            "/*!40000 ALTER TABLE t DISABLE KEYS */",
            "CREATE TABLE IF NOT EXISTS t (id int)",
            "CREATE TABLE other LIKE t",
            "DROP /*!40005 TEMPORARY */ TABLE t",
            "CREATE INDEX u ON t (a)",
        ] {
            assert!(changed(sql).is_empty(), "{sql}");
        }
        for sql in [
            "ALTER TABLE t ADD a int NOT NULL",
            "ALTER TABLE t ADD (a int, b int DEFAULT 5)",
            "ALTER TABLE t DROP a, ADD a int",
            "ALTER TABLE t TRUNCATE PARTITION p0",
            "ALTER IGNORE TABLE t ADD UNIQUE (a)",
            "ALTER TABLE other EXCHANGE PARTITION p0 WITH TABLE t",
            "ALTER TABLE other RENAME TO t",
            "SET STATEMENT lock_wait_timeout = 1 FOR ALTER TABLE t MODIFY a int",
            "CREATE OR REPLACE TABLE t (id int)",
            "DROP TABLE IF EXISTS other, `t` /* generated by server */",
            "RENAME TABLE _t_gho TO t",
        ] {
            assert_eq!(changed(sql), ["t"], "{sql}");
        }
    }

    #[test]
    fn other_statements_are_told_apart_and_none_panics() {
        let name = Name { database: Some("d".to_owned()), table: "a`订".to_owned() };
        assert_eq!(parse("truncate d . `a``订`"), Statement::Truncate(name));
        assert_eq!(parse("ROLLBACK TO `A`"), Statement::RollbackTo("a".to_owned()));
        assert_eq!(parse("XA COMMIT X'61',X'',1"), Statement::XaCommit("X'61',X'',1".to_owned()));
        assert_eq!(
            parse("SELECT `f`()"),
            Statement::Writes(["f", "(", ")"].map(String::from).into())
        );
        let words = [
            "ALTER",
            "TABLE",
            "SET",
            "STATEMENT",
            "ADD",
            "DEFAULT",
            "DROP",
            "XA",
            "`",
            "\"",
            "é",
            ",",
            "(",
            ".",
            "/*",
        ];
        let mut random = fastrand::Rng::with_seed(3);
        for _ in datax_arrow_sql::fuzz::rounds(5_000) {
            parse(
                &Vec::from_iter((0..random.usize(..8)).map(|_| words[random.usize(..words.len())]))
                    .join(" "),
            );
        }
    }
}
