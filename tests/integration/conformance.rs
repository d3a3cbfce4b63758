//! The DataX conformance cases in `tests/conformance`, run on the built binary.

use std::fs;
use std::path::Path;

use crate::support::{BINARY, Program, REPOSITORY, provided};

#[test]
#[ignore = "needs Python; run tests/run"]
fn every_case_gives_its_result_needs_python() {
    let suite = Path::new(REPOSITORY).join("tests/conformance");
    let engine = shlex::try_quote(BINARY).unwrap();
    let run = Program::new(provided("TEST_PYTHON"), &suite)
        .args(["run", "--engine", &engine, "--jobs", "2"])
        .run()
        .success();

    let entries = fs::read_dir(suite.join("cases")).unwrap();
    let cases = entries.filter(|entry| entry.as_ref().unwrap().path().is_dir()).count();
    assert_eq!(run.stdout.lines().last().unwrap(), format!("{cases} passed, 0 failed, 0 skipped"));
}
