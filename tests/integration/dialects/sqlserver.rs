//! SQL Server's catalogue and DDL, on a stand-in. None of this has met a server.

use datax_arrow_engine::Table;
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::dialect::Dialect;
use datax_arrow_sql::products::Product;
use datax_arrow_sql::url::Url;
use datax_arrow_sqlserver::DIALECT as SQL_SERVER;
use serde_json::json;

use super::SHOP;
use super::stand_in::{Family, StandIn, assert_parses, leftovers, server};
use crate::support::{Postgres, plugin};

static FAMILY: Family = Family {
    spellings: &[
        ("sys.", "sys_"),
        ("= N'", "= '"),
        ("SCHEMA_NAME()", "'dbo'"),
        ("fn_my_permissions(NULL, 'DATABASE')", "my_permissions"),
        (r#""sales".""#, r#""sales_"#),
    ],
    grammar: || Box::new(sqlparser::dialect::MsSqlDialect {}),
    catalogue: include_str!("sqlserver.sql"),
};

static DIALECT: Dialect = Dialect {
    parse_url: |text| Ok(Url { scheme: "sqlserver".to_owned(), ..Url::parse(text)? }),
    parse_name: SQL_SERVER.parse_name,
    schemas: SQL_SERVER.schemas,
    markers: SQL_SERVER.markers,
    ..Dialect::basic(&["sqlserver"], |url, options| server(&FAMILY, &url, options))
};

static PRODUCT: Product = Product::native("standin", "SQL Server", &DIALECT);

fn sql_server(changes: &str) -> StandIn {
    StandIn::new(&PRODUCT, &FAMILY, changes)
}

fn refusal(changes: &str) -> String {
    let source = sql_server(changes);
    let url = format!("sqlite:{}", source.sandbox.path("out.db").display());
    let writer =
        plugin("sqlitewriter", json!({"connection": [{"jdbcUrl": url, "table": ["@table"]}]}));
    source.job(source.reader(), writer, json!({})).check().unwrap_err().message().to_string()
}

#[test]
fn all_that_cannot_be_carried_is_listed_first() {
    let message = refusal("");
    let [vital, minor] = leftovers(&message);
    assert_eq!(
        vital,
        [
            "the mask of Mail in Users",
            "the counter of Id in Users",
            "the default of Id in sales.Orders",
            "the check Cheap, which old rows may break in sales.Orders",
            "the trigger sales.Stamp",
            "the sequence Tickets",
            "the security policy OwnRows",
            "the database trigger NoDrops"
        ]
    );
    assert_eq!(
        minor,
        [
            "the comments in Users",
            "the partitioning in sales.Orders",
            "the included columns of OneEach in sales.Orders",
            "the index Columns in sales.Orders",
            "the view Top3",
            "the procedure Pay",
            "the synonym People",
            "the type Email",
            "the full-text index of Users"
        ]
    );
}

#[test]
fn what_a_user_may_not_see_is_not_passed_over() {
    assert!(refusal("DELETE FROM my_permissions").contains("tables may be hidden"));
    let message = refusal(
        "DELETE FROM my_permissions WHERE permission_name = 'VIEW DEFINITION';
         UPDATE sys_check_constraints SET definition = NULL; UPDATE sys_default_constraints SET definition = NULL;
         UPDATE sys_computed_columns SET definition = NULL; UPDATE sys_indexes SET filter_definition = NULL",
    );
    for lost in [
        "the check Long",
        "the default of Login",
        "the expression of Greeting",
        "the index OneMail",
        "whatever only",
    ] {
        assert!(
            leftovers(&message)[0].iter().any(|line| line.starts_with(lost)),
            "{lost}: {message}"
        );
    }
}

#[test]
#[ignore = "needs servers; run tests/run"]
fn a_database_keeps_its_rules_in_needs_postgres() {
    let (source, target) = (sql_server(""), Postgres::new());
    let more = json!({"allowPartialSchema": true, "names": "snake"});
    let report = source.job(source.reader(), target.writer("@table", json!({})), more).execute(&());
    assert!(report.error.is_none(), "{:?}", report.error);
    assert_eq!(
        target.sql("SELECT * FROM sales.orders ORDER BY id; SELECT * FROM active; SELECT obj_description('users'::regclass)"),
        ["10|1|9.50|2020-01-02 03:04:05.003", "20|NULL|NULL|NULL", "Ann|9.50", "Who logs in"]
    );
    assert_eq!(
        target.sql("INSERT INTO users DEFAULT VALUES RETURNING *"),
        ["101|guest|NULL|t|Hi guest"]
    );
    for (sql, rule) in [
        ("INSERT INTO users (login) VALUES ('ANN')", "one_login"),
        ("INSERT INTO users (login) VALUES ('x ')", "long"),
        ("INSERT INTO sales.orders VALUES (30, 6, 0)", "paid"),
        ("INSERT INTO sales.orders VALUES (30, 7, 1)", "placed"),
        // That would set a second `user_id` to null.
        ("DELETE FROM users WHERE id = 1", "one_each"),
    ] {
        target.psql().args(["-c", sql]).run().failure().says(rule);
    }
    assert!(source.sandbox.text("remaining.sql").contains("CREATE PROCEDURE Pay AS RETURN;"));
}

#[test]
#[ignore = "needs servers; run tests/run"]
fn new_tables_are_designed_from_needs_postgres() {
    let (source, target) = (Postgres::new(), sql_server(""));
    source.sql(
        &SHOP
            .replace("orders", "sales.placed")
            .replace("CREATE TABLE customers", "CREATE SCHEMA sales; CREATE TABLE customers"),
    );
    let mut reader = source.reader("", json!({"tables": ["*"]}));
    reader["parameter"]["connection"][0]["table"].take();
    let statements = target.job(reader, target.writer(), json!({})).plan().unwrap().statements;
    assert_eq!(statements.join(";\n") + ";\n", include_str!("sqlserver-shop.sql"));
    for sql in &statements {
        // The parser does not know computed columns.
        let lines: Vec<&str> = sql.lines().filter(|line| !line.contains("PERSISTED")).collect();
        assert_parses(&FAMILY, &lines.join("\n"));
    }
}

#[test]
fn an_identity_never_goes_back() {
    let (_, ddl) = SQL_SERVER.schemas.unwrap();
    let raise = |changes, next| {
        let raise = |connection: &mut dyn Connection| {
            ddl.raise_counter(connection, &Table::new("Users"), "Id", next)
        };
        sql_server(changes).statements(&FAMILY, raise).unwrap().concat()
    };
    assert_eq!(raise("", 101), "");
    assert_eq!(raise("", 201), r#"DBCC CHECKIDENT (N'"Users"', RESEED, 196)"#);
    let never_used = "UPDATE sys_identity_columns SET last_value = NULL";
    assert_eq!(raise(never_used, 201), r#"DBCC CHECKIDENT (N'"Users"', RESEED, 201)"#);
}
