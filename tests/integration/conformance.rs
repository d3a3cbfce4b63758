//! The DataX conformance cases in `tests/conformance`, run through the `bin/datax.py` of a fresh home.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::support::{Postgres, Program, REPOSITORY, Sandbox};

/// Runs the cases that need just these servers, each given by its kind and its URL.
#[track_caller]
pub fn run_cases(servers: &[(&str, String)], clients: Option<PathBuf>) {
    let suite = Path::new(REPOSITORY).join("tests/conformance");
    let is_chosen = |case: &PathBuf| {
        let is_given = |kind| servers.iter().any(|(given, _)| *given == kind);
        let fits = |kind| case.join(format!("{kind}.sql")).exists() == is_given(kind);
        case.is_dir() && fits("postgres") && fits("mysql")
    };
    let cases = fs::read_dir(suite.join("cases")).unwrap().map(|entry| entry.unwrap().path());
    let cases: Vec<PathBuf> = cases.filter(is_chosen).collect();

    let inherited = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(env::split_paths(&inherited).chain(clients)).unwrap();
    let mut program = Program::new("python3", &suite).env("PATH", path);
    for (kind, url) in servers {
        program = program.env(&format!("CONFORMANCE_{}", kind.to_uppercase()), url);
    }
    let home = Sandbox::new();
    home.run(["home", "."]).success();
    let launcher =
        shlex::try_join(["python3", home.path("bin/datax.py").to_str().unwrap()]).unwrap();
    let program = program.args(["run", "--launcher", "--engine", &launcher, "--jobs", "2"]);
    let run = program.args(cases.iter().filter_map(|case| case.file_name())).run().success();
    let tally = format!("{} passed, 0 failed, 0 skipped", cases.len());
    assert_eq!(run.stdout.lines().last().unwrap(), tally);
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn cases_without_a_server_give_their_results_needs_python() {
    run_cases(&[], None);
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn postgres_cases_give_their_results_needs_postgres() {
    run_cases(&[("postgres", Postgres::new().server_url())], Some(Postgres::programs()));
}
