//! Iceberg tables, and the tables of a Hive Metastore.

mod catalogs;
mod commits;
mod foreign;
mod hive;
mod writing;

use crate::support::{Program, Run, Sandbox};

/// The table `shop.orders` in the folder `lake`.
const ORDERS: &str = "iceberg+file://lake?table=shop.orders";
const FOLDER: &str = "lake/shop/orders";

/// `flags` have spaces between them, and none within.
fn copying(sandbox: &Sandbox, source: &str, target: &str, flags: &str) -> Program {
    sandbox.command(["copy", source, target]).args(flags.split_whitespace())
}

/// Copies the text of a CSV file.
fn load(sandbox: &Sandbox, csv: &str, target: &str, flags: &str) -> Run {
    sandbox.write("in.csv", csv);
    copying(sandbox, "in.csv", target, flags).run()
}

/// The rows of a source as lines of CSV, sorted.
#[track_caller]
fn rows(sandbox: &Sandbox, source: &str, flags: &[&str]) -> Vec<String> {
    let run = copying(sandbox, source, "-", "").args(flags).run().success();
    let mut lines: Vec<String> = run.stdout.lines().skip(1).map(str::to_owned).collect();
    lines.sort();
    lines
}

/// Runs a script after `readers.py`, and gives the lines that it has printed.
#[track_caller]
fn script(sandbox: &Sandbox, script: &str) -> Vec<String> {
    sandbox.iceberg_python(include_str!("readers.py"), script).lines().map(str::to_owned).collect()
}

/// The metadata that the hint of [`ORDERS`] names.
fn metadata(sandbox: &Sandbox) -> serde_json::Value {
    let version = sandbox.text(format!("{FOLDER}/metadata/version-hint.text"));
    serde_json::from_slice(&sandbox.read(format!("{FOLDER}/metadata/v{version}.metadata.json")))
        .unwrap()
}
