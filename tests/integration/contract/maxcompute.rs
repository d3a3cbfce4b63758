//! MaxCompute's cases are in `tests/odps`, with their double, since both need the Python SDK.

use std::path::Path;

use crate::support::{BINARY, Program, REPOSITORY, provided};

#[track_caller]
fn run(class: &str) {
    let python =
        Program::new(provided("TEST_ODPS_PYTHON"), Path::new(REPOSITORY)).env("BINARY", BINARY);
    python
        .args(["-B", "-m", "unittest", &format!("tests.odps.cases.{class}")])
        .run()
        .success()
        .never_says("Ran 0 tests");
}

macro_rules! classes {
    ($($test:ident: $class:literal),+) => {$(
        #[test]
        #[ignore = "needs PyODPS; run tests/run"]
        fn $test() {
            run($class);
        }
    )+};
}

classes!(
    committing_needs_odps: "Committing",
    mistakes_needs_odps: "Mistakes",
    reading_needs_odps: "Reading",
    values_needs_odps: "Values"
);
