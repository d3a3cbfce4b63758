//! The `sql` transformer.

use serde_json::{Value, json};

use super::{Fate, assert_as_model, random_text, refusal, transformed};
use crate::support::{Sandbox, plugin};

fn sql(query: &str) -> Value {
    plugin("sql", json!({"query": query}))
}

#[test]
fn a_query_follows_the_model() {
    let mut random = fastrand::Rng::with_seed(6);
    let query = sql(
        "SELECT CASE WHEN v LIKE '杭%' THEN upper(V) ELSE CAST(100 / CAST(v AS INT) AS TEXT) END FROM input WHERE v IS DISTINCT FROM ''",
    );
    assert_as_model(
        query,
        "string",
        || random_text(&mut random, "0001杭é"),
        |text| match text {
            None => Fate::Becomes(None),
            Some("") => Fate::Dropped,
            Some(text) if text.starts_with('杭') => Fate::Becomes(Some(text.to_uppercase())),
            Some(text) => text
                .parse()
                .ok()
                .and_then(|n| 100_i32.checked_div(n))
                .map_or(Fate::Dirty, |n| Fate::Becomes(Some(n.to_string()))),
        },
    );
}

#[test]
fn functions_on_text_dates_and_json() {
    let columns = "Name string; at timestamp; price decimal(15,2); money double; doc string";
    let input = "ann,9999-12-31 23:59:58,9999999999999.99,8888888888888888.01,\"{\"\"a\"\":[{\"\"b\"\":1.50}]}\"\n";
    for (expression, expected) in [
        ("input.name || '-' || dx_pad(NAME, 'l', 5, '0')", "ann-00ann"),
        ("substring(name FROM 2), length(name), name ~ '^a.n$'", "nn|3|true"),
        (
            "to_char(at, '%Y/%m'), extract(year FROM at), CAST(at AS DATE), at + INTERVAL '1 second'",
            "9999/12|9999|9999-12-31|9999-12-31 23:59:59",
        ),
        (
            "CAST('9999-01-02 03:04:05' AS TIMESTAMP), TRY_CAST(name AS INT), NULL",
            "9999-01-02 03:04:05|<null>|<null>",
        ),
        (
            "CAST('2031-01-02T00:00:00Z' AS TIMESTAMPTZ), now() > TIMESTAMP '2020-01-01 00:00:00'",
            "2031-01-02 08:00:00|true",
        ),
        ("price * price, price + 0.01", "99999999999999800000000000.0001|10000000000000.00"),
        (
            "money, CAST(money AS DECIMAL(18,2)), money > 0",
            "8888888888888888.01|8888888888888888.01|true",
        ),
        (
            "get_json_object(doc, '$.a[0].b'), json_length(doc, '$.a'), json_extract(doc, '$.x')",
            "1.50|1|<null>",
        ),
        (
            "* EXCEPT (at, price, money, doc), split_part(name, 'n', 1), string_to_array(name, 'n')[1]",
            "ann|a|a",
        ),
    ] {
        assert_eq!(
            transformed(columns, input, sql(&format!("SELECT {expression} FROM input"))),
            (vec![expected.to_owned()], vec![])
        );
    }
}

#[test]
fn a_row_that_fails_is_dirty_alone_and_keeps_its_line() {
    let input = "1,1\n2,0\n9223372036854775807,1\n-4,0\n5,1\n";
    let steps =
        json!([sql("SELECT * FROM input WHERE a > 0"), sql("SELECT a / b, a + 1 FROM input")]);
    assert_eq!(
        transformed("a long; b long", input, steps),
        (vec!["1|2".to_owned(), "5|6".to_owned()], vec![2, 3])
    );
}

#[test]
fn a_batch_full_of_bad_rows_gets_through() {
    let (rows, dirty) = transformed(
        "v string",
        &("x\n".repeat(20_000) + "7\n"),
        sql("SELECT CAST(v AS INT) FROM input"),
    );
    assert_eq!((rows, dirty.len()), (vec!["7".to_owned()], 20_000));
}

#[test]
fn anything_but_one_select_on_input_is_refused_with_the_reason() {
    let chain = format!("SELECT {}1 FROM input", "1+".repeat(30_000));
    for (query, message) in [
        ("SELECT nmae FROM input", "did you mean `name`?"),
        ("SELECT uper(name) FROM input", "did you mean `upper`?"),
        ("SELECT name FROM orders", "the reader's rows are `FROM input`"),
        ("SELECT COUNT(*) FROM input", "the aggregate `count` cannot be used"),
        ("SELECT name FROM input GROUP BY name", "GROUP BY"),
        ("SELECT row_number() OVER () FROM input", "the window function"),
        ("SELECT * FROM input a JOIN input b ON true", "a join cannot"),
        ("SELECT * FROM input ORDER BY 1", "ORDER BY cannot"),
        ("SELECT * FROM input LIMIT 1", "LIMIT cannot"),
        ("SELECT DISTINCT name FROM input", "DISTINCT cannot"),
        ("SELECT (SELECT 1) FROM input", "a subquery cannot"),
        ("SELECT unnest([1, 2]) FROM input", "unnest"),
        ("SELECT * FROM input; DROP TABLE input", "anything but one SELECT"),
        ("COPY input TO 'x'", "anything but one SELECT"),
        ("SELECT name +", "Expected: an expression"),
        (&chain, "nests deeper than 200 levels"),
    ] {
        let said = refusal("name string", sql(query));
        assert!(
            said.contains(message) && said.contains("transformer[0].parameter.query"),
            "{said}"
        );
    }
}

#[test]
fn copy_selects_and_filters() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "id,city,total\n1,hz,1.50\n2,sh,20.00\n3,bj,\n");
    sandbox
        .run([
            "copy",
            "in.csv",
            "out.csv",
            "--select",
            "total, upper(city) AS City",
            "--where",
            "total > 2",
        ])
        .success();
    assert_eq!(sandbox.text("out.csv"), "total,City\n20.00,SH\n");

    let shop = format!("sqlite://{}/datasets/shop.db?table=orders", crate::support::REPOSITORY);
    sandbox
        .run([
            "copy",
            &shop,
            "one.csv",
            "--select",
            "order_id",
            "--where",
            "order_id GLOB '*00001'",
        ])
        .success();
    assert_eq!(sandbox.text("one.csv"), "order_id\n100001\n");
}

#[test]
fn a_double_that_meets_a_decimal_is_not_rounded() {
    for (value, expression, expected) in [
        ("1e-20", "x > 0.0, x BETWEEN -1.0 AND 0.0, x IN (0.0, 1.5)", "true|false|false"),
        ("1e300", "x > 0.5, least(x, 0.5)", "true|0.5"),
        ("-0.0", "x = 0.0, x < 0.0", "true|false"),
        ("0.30000000000000004", "x = 0.3, x = 0.30000000000000004", "false|true"),
        (
            "0.30000000000000004",
            "coalesce(x, 0.5), ifnull(x, 0.5), nullif(x, 0.3), CASE WHEN x > 0 THEN x ELSE 0.5 END",
            &["0.30000000000000004"; 4].join("|"),
        ),
        ("0.3", "CASE x WHEN 0.3 THEN 2.50 END, CAST(x AS REAL) = 0.3", "2.50|true"),
    ] {
        let query = sql(&format!("SELECT {expression} FROM input"));
        assert_eq!(
            transformed("x double", &format!("{value}\n"), query),
            (vec![expected.to_owned()], vec![]),
            "{expression}"
        );
    }
}
