//! Kills, races and a long life of commits.

use std::time::Instant;

use super::{FOLDER, ORDERS, copying, load, metadata, rows};
use crate::support::{Run, Sandbox};

fn numbers(range: std::ops::Range<usize>) -> String {
    range.fold("id,part\n".to_owned(), |csv, id| csv + &format!("{id},{}\n", id % 3))
}

fn sorted(csv: &str) -> Vec<String> {
    let mut lines: Vec<String> = csv.lines().skip(1).map(str::to_owned).collect();
    lines.sort();
    lines
}

#[test]
fn the_same_command_finishes_a_run_that_died_at_any_step() {
    let points = [
        "after-staging:2",
        "before-sealed",
        "after-sealed",
        "published-file:2",
        "published",
        "iceberg-swapped",
        "before-committed",
    ];
    for mode in ["append", "upsert", "overwrite", "append --resume"] {
        let sandbox = Sandbox::new();
        for (round, point) in points.into_iter().enumerate() {
            sandbox.write(
                "in.csv",
                numbers(if mode.starts_with("append") { 9 * round } else { 0 }..9 * round + 9),
            );
            let command = || {
                copying(
                    &sandbox,
                    "in.csv",
                    ORDERS,
                    &format!("--write partitionBy=part --write primaryKey=id --mode {mode}"),
                )
            };
            command().env("DATAX_ARROW_FAIL_AT", point).run().exits(Run::AT_FAIL_POINT);
            command().run().success();
            assert_eq!(
                rows(&sandbox, ORDERS, &[]),
                sorted(&numbers(0..9 * round + 9)),
                "{mode} {point}"
            );
            let hinted = &metadata(&sandbox)["snapshots"];
            assert_eq!(
                hinted.as_array().unwrap().last().unwrap()["summary"]["total-records"],
                (9 * round + 9).to_string()
            );
        }
    }
}

/// `KILLS` sets their number.
#[test]
fn seeded_kills_lose_and_double_no_row() {
    let wanted = std::env::var("KILLS").map_or(20, |text| text.parse().unwrap());
    let (sandbox, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(1));
    let command = |mode: &str| {
        copying(
            &sandbox,
            "in/",
            ORDERS,
            &format!("--incremental --write partitionBy=part --write primaryKey=id --mode {mode}"),
        )
    };
    let (mut kills, mut files, mut whole) = (0, 0, None);
    while kills < wanted {
        sandbox.write(format!("in/{files}.csv"), numbers(50 * files..50 * files + 50));
        files += 1;
        let mode = ["append", "upsert"][files / 4 % 2];
        for longest in [whole; 2].into_iter().flatten() {
            let run = command(mode)
                .spawn()
                .kill_after(std::time::Duration::mul_f64(longest, random.f64()));
            if run.code == Run::KILLED { kills += 1 } else { drop(run.success()) }
        }
        let start = Instant::now();
        command(mode).run().success();
        whole = whole.max(Some(start.elapsed()));
        assert!(
            rows(&sandbox, ORDERS, &[]) == sorted(&numbers(0..50 * files)),
            "after {kills} kills"
        );
    }
}

/// Four jobs at once create a table and append to it.
pub(super) fn race(sandbox: &Sandbox, target: &str, flags: &[&str], rounds: usize) {
    std::thread::scope(|scope| {
        for job in 0..4 {
            scope.spawn(move || {
                for round in 0..rounds {
                    let (name, first) = (format!("{job}.csv"), 5 * (job * rounds + round));
                    sandbox.write(&name, numbers(first..first + 5));
                    copying(sandbox, &name, target, "--mode append").args(flags).run().success();
                }
            });
        }
    });
    let flags =
        Vec::from_iter(flags.iter().map(|flag| if *flag == "--write" { "--read" } else { flag }));
    assert_eq!(rows(sandbox, target, &flags), sorted(&numbers(0..20 * rounds)));
}

#[test]
fn four_committers_all_land_and_the_metadata_stays_small() {
    let sandbox = Sandbox::new();
    race(&sandbox, ORDERS, &[], 27);
    let metadata = metadata(&sandbox);
    assert_eq!(metadata["snapshots"].as_array().unwrap().len(), 108);
    let list = metadata["snapshots"][107]["manifest-list"].as_str().unwrap();
    assert!(rows(&sandbox, list, &["--select", "manifest_path"]).len() <= 33);
    let files = sandbox.files(&format!("{FOLDER}/metadata"));
    assert_eq!(files.iter().filter(|name| name.ends_with(".metadata.json")).count(), 101);
}

#[test]
fn a_commit_lands_only_if_no_other_has_got_in_its_way() {
    for (mode, other, lands) in [
        ("overwrite", "7,1", false),
        ("overwrite-partitions", "7,0", false),
        ("overwrite-partitions", "7,1", true),
        ("upsert", "0,1", false),
        ("upsert", "7,0", true),
    ] {
        let sandbox = Sandbox::new();
        load(&sandbox, "id,part\n0,0\n", ORDERS, "--write partitionBy=part --write primaryKey=id")
            .success();
        sandbox.write("late.csv", "id,part\n0,0\n3,0\n");
        let late = || copying(&sandbox, "late.csv", ORDERS, &format!("--mode {mode} --resume"));
        late().env("DATAX_ARROW_FAIL_AT", "published").run().exits(Run::AT_FAIL_POINT);
        load(&sandbox, &format!("id,part\n{other}\n"), ORDERS, "--mode append").success();
        // The run that resumes gives that commit up, and loads its rows on top of the other.
        assert_eq!(
            late().run().success().stderr.contains("another commit has changed the rows"),
            !lands
        );
        let expected = if lands { vec!["0,0", "3,0", other] } else { vec!["0,0", "3,0"] };
        assert_eq!(rows(&sandbox, ORDERS, &[]), expected);
    }
}

#[test]
fn an_overwrite_fails_cleanly_if_rows_have_come_since_it_began() {
    let sandbox = Sandbox::new();
    load(&sandbox, "id\n1\n", ORDERS, "").success();
    sandbox.write("late.csv", "id\n9\n");
    sandbox.write(
        "job.json",
        copying(&sandbox, "late.csv", ORDERS, "--mode overwrite --print-job")
            .run()
            .success()
            .stdout,
    );
    sandbox.run(["plan", "job.json", "--out", "plan"]).success();
    sandbox.run(["work", "plan", "--group", "0"]).success();
    load(&sandbox, "id\n2\n", ORDERS, "--mode append").success();
    sandbox.run(["commit", "plan"]).failure().says("another commit has changed the rows");
    assert_eq!(rows(&sandbox, ORDERS, &[]), ["1", "2"]);
    assert_eq!(sandbox.all_files(&format!("{FOLDER}/data")).len(), 2);
}

#[test]
fn a_plan_is_one_commit() {
    let sandbox = Sandbox::new();
    (0..3)
        .for_each(|file| sandbox.write(format!("in/{file}.csv"), numbers(9 * file..9 * file + 9)));
    for mode in ["append", "upsert"] {
        let job = copying(
            &sandbox,
            "in/",
            ORDERS,
            &format!("--mode {mode} --write primaryKey=id --print-job"),
        );
        sandbox.write("job.json", job.run().success().stdout);
        sandbox.run(["plan", "job.json", "--out", mode]).success();
        sandbox.run(["work", mode, "--group", "0"]).success();
        sandbox.run(["commit", mode]).success();
        assert_eq!(rows(&sandbox, ORDERS, &[]), sorted(&numbers(0..27)));
    }
    assert_eq!(metadata(&sandbox)["last-sequence-number"], 2);
}

#[test]
fn an_upsert_whose_keys_do_not_fit_into_memory_takes_them_in_shares() {
    let sandbox = Sandbox::new();
    load(&sandbox, &numbers(0..9), ORDERS, "--write primaryKey=id").success();
    load(
        &sandbox,
        &(numbers(5..300_000) + "7,1\n299999,2\n"),
        ORDERS,
        "--mode upsert --memory 32MiB",
    )
    .success();
    assert!(rows(&sandbox, ORDERS, &[]) == sorted(&numbers(0..300_000)));
}
