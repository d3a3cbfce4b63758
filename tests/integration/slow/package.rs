//! The wheel and the archive, as users get them.

use std::path::Path;

use crate::support::{Program, REPOSITORY, Sandbox};

const OLDEST_GLIBC: [u32; 2] = [2, 17];

#[test]
#[ignore = "makes a release build; run tests/run --slow"]
fn the_wheel_and_the_archive_need_only_an_old_glibc_and_run_the_main_job() {
    let mut build = Program::new("launchers/package", Path::new(REPOSITORY)).into_command();
    let built = build.stderr(std::process::Stdio::inherit()).output().unwrap();
    assert!(built.status.success());
    let paths = String::from_utf8(built.stdout).unwrap();
    let [.., wheel, archive] = paths.lines().collect::<Vec<_>>()[..] else { panic!("{paths}") };

    let sandbox = Sandbox::new();
    let script = r#"
        tar -xzf "$ARCHIVE" --strip-components=1
        python3 -m venv venv && venv/bin/pip install --quiet --no-index "$WHEEL"
        cmp bin/datax-arrow venv/bin/datax-arrow
        bin/datax-arrow run conf/examples/csv-to-parquet.json --verify
        venv/bin/python -c 'import datax_arrow; datax_arrow.copy("out/orders/", "back.jsonl")'
        readelf --version-info --dynamic --wide bin/datax-arrow"#;
    let shell = Program::new("sh", sandbox.root()).args(["-ec", script]);
    let facts = shell.env("WHEEL", wheel).env("ARCHIVE", archive).run().success().stdout;
    assert_eq!(sandbox.text("back.jsonl").lines().count(), 300);

    let versions =
        facts.split("Name: GLIBC_").skip(1).map(|rest| rest.split_whitespace().next().unwrap());
    let numbers =
        |version: &str| Vec::from_iter(version.split('.').map(|part| part.parse::<u32>().unwrap()));
    let newest = versions.map(numbers).max().unwrap();
    assert!(newest[..] <= OLDEST_GLIBC[..], "{newest:?}");
    for library in facts.split("Shared library: [").skip(1) {
        let of_glibc =
            ["libc.", "libm.", "libdl.", "libpthread.", "librt.", "libutil.", "ld-linux"];
        assert!(of_glibc.iter().any(|name| library.starts_with(name)), "{library:.30}");
    }
}
