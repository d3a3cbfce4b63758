//! Oracle's catalogue and DDL, on a stand-in. None of this has met a server.

use datax_arrow_engine::Table;
use datax_arrow_oracle::DIALECT as ORACLE;
use datax_arrow_sql::dialect::Dialect;
use datax_arrow_sql::products::Product;
use datax_arrow_sql::schema::Merge;
use datax_arrow_sql::url::Url;
use serde_json::{Value, json};

use super::SHOP;
use super::stand_in::{Family, StandIn, assert_parses, leftovers, server};
use crate::support::{MySql, Postgres, plugin};

static FAMILY: Family = Family {
    spellings: &[
        ("SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA')", "'HR'"),
        ("k.deferrable", r#"k."deferrable""#),
    ],
    grammar: || Box::new(sqlparser::dialect::OracleDialect {}),
    catalogue: include_str!("oracle.sql"),
};

static DIALECT: Dialect = Dialect {
    parse_url: |text| Ok(Url { scheme: "oracle".to_owned(), ..Url::parse(text)? }),
    parse_name: ORACLE.parse_name,
    schemas: ORACLE.schemas,
    markers: ORACLE.markers,
    ..Dialect::basic(&["oracle"], |url, options| server(&FAMILY, &url, options))
};

static PRODUCT: Product = Product::native("standin", "Oracle", &DIALECT);

fn oracle(changes: &str) -> StandIn {
    StandIn::new(&PRODUCT, &FAMILY, changes)
}

fn migrate(writer: Value) -> StandIn {
    let oracle = oracle("");
    let more = json!({"allowPartialSchema": true, "names": "lower"});
    let report = oracle.job(oracle.reader(), writer, more).execute(&());
    assert!(report.error.is_none(), "{:?}", report.error);
    oracle
}

#[test]
fn all_that_cannot_be_carried_is_listed_first() {
    let oracle = oracle("");
    let file = oracle.sandbox.path("out.db");
    let connection = json!({"jdbcUrl": format!("sqlite:{}", file.display()), "table": ["@table"]});
    let writer = plugin("sqlitewriter", json!({"connection": [connection]}));
    let error = oracle.job(oracle.reader(), writer, json!({})).execute(&()).error.unwrap();
    let message = error.message();
    let [vital, minor] = leftovers(&message);
    assert_eq!(
        vital,
        [
            "the default of ID in DEPT",
            "the check SOUNDS in EMP",
            "the external table FEED",
            "the materialized view TOTALS",
            "the job NIGHTLY",
            "the kind of the future NOVEL",
            "the sequence TICKETS",
            "the trigger AUDITED",
            "the policy OWN_ROWS on EMP"
        ]
    );
    assert_eq!(
        minor,
        [
            "the partitioning in EMP",
            "the disabled constraint OLD_RULE in EMP",
            "the index WORDS in EMP",
            "the comments in EMP",
            "the view TREE",
            "the synonym STAFF",
            "the database link FAR",
            "the materialized view log MLOG$_EMP",
            "the package PAY",
            "the package body PAY"
        ]
    );
    assert!(!file.exists());
}

#[test]
fn another_user_is_told_that_things_may_be_hidden() {
    let writer = || {
        plugin(
            "sqlitewriter",
            json!({"connection": [{"jdbcUrl": "sqlite:never.db", "table": ["@table"]}]}),
        )
    };
    let refusal = |changes: &str| {
        let oracle = oracle(&format!("UPDATE user_users SET username = 'GUEST'; {changes}"));
        oracle.job(oracle.reader(), writer(), json!({})).check().unwrap_err().to_string()
    };
    assert!(refusal("").contains("tables may be hidden"));
    assert!(
        refusal("INSERT INTO session_privs VALUES ('READ ANY TABLE')")
            .contains("only the schema's owner")
    );
}

#[test]
#[ignore = "needs servers; run tests/run"]
fn a_schema_keeps_its_rules_in_needs_postgres() {
    let target = Postgres::new();
    let oracle = migrate(target.writer("@table", json!({})));
    assert_eq!(
        target.sql("SELECT * FROM emp ORDER BY id; SELECT * FROM rich; SELECT col_description('emp'::regclass, 5)"),
        ["1|1|Ann|NULL|200.50|2020-01-02 03:04:05|Ann", "2|2|Bo|b|NULL|NULL|Bob", "Ann|IT ", "A month's"]
    );
    let added =
        "INSERT INTO emp (dept) VALUES (2) RETURNING id, name, nick, pay, hired IS NULL, label";
    assert_eq!(target.sql(added), ["21|it's|NULL|1.00|f|it's"]);
    for (values, rule) in [
        ("(1, 'Cy', 'c', 0)", "paid"),
        ("(1, ' ', 'c', 1)", "named"),
        ("(1, 'ANN', 'c', 1)", "by_name"),
        ("(1, 'Cy', NULL, 1)", "one_nick"),
        ("(9, 'Cy', 'c', 1)", "works_in"),
    ] {
        let insert = format!("INSERT INTO emp (dept, name, nick, pay) VALUES {values}");
        target.psql().args(["-c", &insert]).run().failure().says(rule);
    }
    assert_eq!(target.sql("DELETE FROM dept WHERE id = 2; SELECT id FROM emp"), ["1"]);
    let remaining = oracle.sandbox.text("remaining.sql");
    for statement in [
        r#"CREATE SEQUENCE "TICKETS" START WITH 500 INCREMENT BY 10"#,
        "CREATE PACKAGE pay AS END;",
        "CREATE TRIGGER audited BEFORE UPDATE ON emp FOR EACH ROW\nWHEN (new.pay > 9)\nBEGIN NULL; END;",
    ] {
        assert!(remaining.contains(statement), "{remaining}");
    }
}

#[test]
#[ignore = "needs servers; run tests/run"]
fn a_schema_moves_to_needs_mariadb() {
    let target = MySql::mariadb();
    migrate(target.writer("@table", json!({})));
    let sql = "INSERT INTO emp (dept) VALUES (2); SELECT id, label FROM emp ORDER BY id; SELECT who FROM rich";
    assert_eq!(target.sql(sql), ["1|Ann", "2|Bob", "21|it's", "Ann"]);
}

#[test]
#[ignore = "needs servers; run tests/run"]
fn new_tables_are_designed_from_needs_postgres() {
    let (source, oracle) = (Postgres::new(), oracle(""));
    source.sql(SHOP);
    let mut reader = source.reader("", json!({"tables": ["*"]}));
    reader["parameter"]["connection"][0]["table"].take();
    let error = oracle.job(reader.clone(), oracle.writer(), json!({})).check().unwrap_err();
    let plan = oracle.job(reader, oracle.writer(), json!({"allowPartialSchema": true})).plan();
    let statements = plan.unwrap().statements;
    assert_eq!(statements.join(";\n") + ";\n", include_str!("oracle-shop.sql"));
    assert_eq!(
        leftovers(&error.message()),
        [
            ["ON UPDATE CASCADE of orders_customer_fkey in orders"],
            ["the index by_bio in customers"]
        ]
    );
    // The parser does not know Oracle's `MODIFY`.
    for sql in statements.iter().filter(|sql| !sql.contains(" MODIFY ")) {
        assert_parses(&FAMILY, sql);
    }
}

#[test]
fn an_identity_never_goes_back() {
    let (oracle, (_, ddl)) = (oracle(""), ORACLE.schemas.unwrap());
    let statements = oracle.statements(&FAMILY, |connection| {
        ddl.advance_sequences(connection, &Table::new("DEPT"))?;
        ddl.raise_counter(connection, &Table::new("EMP"), "ID", 5)?;
        ddl.raise_counter(connection, &Table::new("EMP"), "ID", 77)
    });
    let restart = |next| {
        format!(
            r#"ALTER TABLE "EMP" MODIFY ("ID" GENERATED BY DEFAULT AS IDENTITY (START WITH {next} INCREMENT BY 1))"#
        )
    };
    assert_eq!(statements.unwrap(), [restart(21), restart(77)]);
}

#[test]
fn overwriting_follows_the_foreign_keys_and_never_cascades() {
    let (oracle, (_, ddl)) = (oracle(""), ORACLE.schemas.unwrap());
    let merge = |name: &str| Merge {
        table: Table::new(name),
        stage: Table::new("stage"),
        columns: Vec::new(),
        insert: format!("fill {name}"),
        update: None,
        old_rows: Some(name.to_owned()),
        triggers: Vec::new(),
    };
    let run =
        |merges: &[Merge]| oracle.statements(&FAMILY, |connection| ddl.merge(connection, merges));
    assert_eq!(
        run(&[merge("EMP"), merge("DEPT")]).unwrap(),
        ["DELETE FROM EMP", "DELETE FROM DEPT", "fill DEPT", "fill EMP"]
    );
    assert!(run(&[merge("DEPT")]).unwrap_err().message().contains("would change EMP"));
}
