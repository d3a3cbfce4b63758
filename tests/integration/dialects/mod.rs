//! Whole databases and created tables, for Oracle, SQL Server and ClickHouse.

#[cfg(feature = "clickhouse")]
mod clickhouse;
#[cfg(feature = "oracle")]
mod oracle;
#[cfg(feature = "sqlserver")]
mod sqlserver;
#[cfg(any(feature = "oracle", feature = "sqlserver"))]
mod stand_in;

use crate::support::{Sandbox, free_port};

/// A database with something of each kind, to copy from PostgreSQL.
const SHOP: &str = "
    CREATE TABLE customers (
        id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, email text UNIQUE,
        name varchar(20) NOT NULL DEFAULT 'it''s', is_active boolean DEFAULT true, born date, bio text);
    CREATE INDEX by_bio ON customers (bio);
    COMMENT ON COLUMN customers.name IS 'In full';
    CREATE TABLE orders (
        id bigint PRIMARY KEY, customer int REFERENCES customers ON DELETE CASCADE ON UPDATE CASCADE,
        price numeric(9,2) CONSTRAINT positive CHECK (price > 0), count smallint,
        total numeric(12,2) GENERATED ALWAYS AS (price * 2) STORED,
        at timestamptz DEFAULT now(), code uuid, CONSTRAINT once UNIQUE (customer, count));
    CREATE VIEW dear AS SELECT id, price FROM orders WHERE price > 5;
    INSERT INTO customers (email, name, born) VALUES ('a@x', '安', '1990-01-02'), (NULL, 'Bo', NULL);
    INSERT INTO orders (id, customer, price, count, at, code) VALUES
        (1, 1, 9.50, 2, '2031-01-02 03:04:05+00', '61f0c404-5cb3-11e7-907b-a6006ad3dba0'),
        (2, NULL, NULL, NULL, NULL, NULL);";

#[test]
#[cfg(all(feature = "clickhouse", feature = "oracle", feature = "sqlserver"))]
fn copy_takes_each_form_of_url_at_either_end() {
    let (sandbox, port) = (Sandbox::new(), free_port());
    sandbox.write("in.csv", "a\n1\n");
    for url in [
        "oracle://me:hunter2@HOST/shop",
        "jdbc:oracle:thin:me/hunter2@HOST/shop",
        "jdbc:oracle:thin:me/hunter2@HOST:SID",
        "sqlserver://me:hunter2@HOST/shop",
        "mssql://me:hunter2@HOST/shop",
        "jdbc:sqlserver://HOST;user=me;password=hunter2;databaseName=shop",
        "clickhouse://me:hunter2@HOST/shop",
        "jdbc:ch://me:hunter2@HOST/shop",
    ] {
        let url = url.replace("HOST", &format!("127.0.0.1:{port}"));
        let table = format!("{url}?table=t");
        for ends in [[&url, "sqlite:out.db"], [&table, "out.csv"], ["in.csv", &table]] {
            let run = sandbox.command(["copy"]).args(ends).run();
            run.failure().says("cannot connect to 127.0.0.1").never_says("hunter2");
        }
    }
}
