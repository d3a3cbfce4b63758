use super::Family::*;
use super::*;
use crate::schema::quoted;

fn literal(text: &str) -> String {
    quoted(text, '\'')
}

fn translator(from: Family, to: Family) -> Translator<'static> {
    let column = |name: &str, kind| KnownColumn {
        source_name: name.to_owned(),
        name: name.to_owned(),
        source_kind: kind,
        kind,
        ignores_case: name == "login",
        is_padded: false,
        is_enum: name == "mood",
        labels: None,
    };
    let kinds = [
        ("n", Kind::Integer),
        ("ok", Kind::Boolean),
        ("name", Kind::Text),
        ("login", Kind::Text),
        ("mood", Kind::Text),
    ];
    Translator::new(from, to, &literal)
        .on("t", kinds.map(|(name, kind)| column(name, kind)).to_vec())
}

fn condition(from: Family, to: Family, sql: &str) -> Option<String> {
    translator(from, to).condition(sql).map(|translation| translation.sql)
}

#[test]
fn empty_text_is_null_in_oracle() {
    let given = "TRIM(name) IS NOT NULL";
    let expected = r#"(NULLIF(TRIM("name"), '') IS NOT NULL)"#;
    assert_eq!(condition(Oracle, Postgres, given).unwrap(), expected);
    assert_eq!(condition(Oracle, Postgres, "name <> ''").unwrap(), r#"("name" <> NULL)"#);
    assert_eq!(condition(Postgres, Oracle, "name <> ''"), None);
}

#[test]
fn a_condition_keeps_its_meaning() {
    for (from, to, given, expected) in [
        (Postgres, MySql, "((n / 2) > '-1'::integer)", "((`n` DIV 2) > -1)"),
        (Postgres, Sqlite, "(name ~~ 'A_%'::text)", r#"("name" GLOB 'A?*')"#),
        (
            Postgres,
            MySql,
            "((name)::text = ANY ((ARRAY['a'::character varying, 'it''s'::character varying])::text[]))",
            "(`name` IN ('a', 'it''s'))",
        ),
        (MySql, Postgres, "`login` <> _utf8mb4'Root'", r#"(LOWER("login") <> 'root')"#),
        (
            MySql,
            Postgres,
            "length(`name`) and `ok` = 1",
            r#"((octet_length("name") <> 0) AND ("ok" = TRUE))"#,
        ),
        (
            Sqlite,
            Postgres,
            "OK IN ('t', 'f') OR [name] = \"x\"",
            r#"(("ok" IN (TRUE, FALSE)) OR ("name" = 'x'))"#,
        ),
        (SqlServer, Postgres, "([n]>=(0))", r#"("n" >= 0)"#),
        (Postgres, Oracle, "(ok OR (n IS NULL))", r#"(("ok" <> 0) OR ("n" IS NULL))"#),
    ] {
        assert_eq!(condition(from, to, given).as_deref(), Some(expected), "{given}");
    }
}

#[test]
fn what_may_mean_something_else_is_refused() {
    for sql in [
        "is_valid(n)",
        "name > n",
        "name ~ '\\mword'",
        "substr(name, 0) = ''",
        "n > 0 n",
        "other > 0",
    ] {
        assert_eq!(condition(Postgres, MySql, sql), None, "{sql}");
    }
    assert_eq!(condition(Postgres, MySql, &vec!["n"; 20_000].join(" + ")), None);
    assert_eq!(condition(Postgres, MySql, &vec!["n"; 2000].join(" + ")), None);
}

#[test]
fn a_default_takes_the_kind_of_its_column() {
    let default = |text: &str, kind| {
        translator(Sqlite, Postgres).default(&crate::schema::parse_default(text).unwrap(), kind)
    };
    assert_eq!(default("'f'", Kind::Boolean).unwrap(), "FALSE");
    assert_eq!(default("CURRENT_TIMESTAMP", Kind::Timestamp).unwrap(), "(timezone('UTC', now()))");
    assert_eq!(default("'maybe'", Kind::Boolean), None);
    assert_eq!(default("'1; DROP TABLE t'", Kind::Integer), None);
}

#[test]
fn no_text_makes_it_panic_or_leaves_a_string_open() {
    let mut random = fastrand::Rng::with_seed(18);
    let pieces = [
        "n",
        "ok",
        "name",
        "login",
        "1",
        "'a''{0}'",
        "NULL",
        "(",
        ")",
        ",",
        "+",
        "-",
        "/",
        "=",
        "||",
        " AND ",
        " IN ",
        " LIKE ",
        " NOT ",
        "::text",
        "coalesce(",
        "substr(",
        "if(",
        "concat(",
        " IS NULL",
        "now()",
    ];
    let (families, mut translated) = ([Postgres, MySql, Sqlite, Oracle, SqlServer, ClickHouse], 0);
    for _ in 0..20_000 {
        let sql: String =
            (0..random.usize(1..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let [from, to] = [(); 2].map(|()| families[random.usize(..families.len())]);
        if let Some(Translation { sql, .. }) = translator(from, to).value(&sql) {
            assert!(sql.matches('\'').count() % 2 == 0 && !sql.contains("--"), "{sql}");
            translated += 1;
        }
    }
    assert!(translated > 500);
}

#[test]
fn the_order_of_an_enum_is_not_taken_for_that_of_its_text() {
    let in_sqlite = |sql| condition(Family::Postgres, Family::Sqlite, sql);
    assert_eq!(in_sqlite("mood = 'ok'").as_deref(), Some(r#"("mood" = 'ok')"#));
    for sql in ["mood > 'ok'", "mood BETWEEN 'ok' AND 'glad'", "coalesce(mood, 'ok') > 'ok'"] {
        assert_eq!(in_sqlite(sql), None, "{sql}");
    }
}
