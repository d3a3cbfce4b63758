//! Runs every command of the migration guide, in order.

use std::fs;
use std::path::Path;

use super::{Db, with_databases};
use crate::support::{BINARY, Program, REPOSITORY, Sandbox};

with_databases!(every_command_works: needs_mariadb_needs_postgres(mariadb, postgres));

fn every_command_works(old: &Db, new: &Db) {
    old.sql(
        "CREATE TABLE customers (id int AUTO_INCREMENT PRIMARY KEY, name varchar(20), updated_at timestamp DEFAULT now());
         CREATE TABLE orders (id int PRIMARY KEY, customer int, note text, updated_at timestamp DEFAULT now(),
             FOREIGN KEY (customer) REFERENCES customers (id));
         CREATE TABLE tmp_1 (n int); INSERT INTO customers (name) VALUES ('a'); INSERT INTO orders (id, customer) VALUES (1, 1)",
    );
    let (sandbox, page) = (
        Sandbox::new(),
        fs::read_to_string(Path::new(REPOSITORY).join("docs/migrating.md")).unwrap(),
    );
    let blocks = |kind: &str| {
        page.split(&format!("```{kind}\n"))
            .skip(1)
            .map(|rest| rest.split("```").next().unwrap())
            .collect::<Vec<_>>()
    };
    sandbox.write("shop.json", blocks("json")[0]);
    let path = format!(
        "{}:{}",
        Path::new(BINARY).parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let shell = Program::new("sh", sandbox.root()).args(["-exc", &blocks("sh").concat()]);
    let run = shell.env("PATH", path).env("OLD", old.url()).env("NEW", new.url()).run().success();

    assert!(
        run.stdout.contains(r#"CREATE TABLE "orders""#) && run.stdout.contains("updated_at = "),
        "{}",
        run.stdout
    );
    assert_eq!(new.tables(), ["customers", "ods_customers", "ods_orders", "orders"]);
    assert_eq!(new.sql("SELECT name FROM orders JOIN customers c ON c.id = customer"), ["a"]);
    assert_eq!(sandbox.files("lake").len(), 3);
}
