//! The process dies: at each named point, and at random moments.

use std::time::Instant;

use super::{Case, on_every_target};
use crate::support::Run;

const JOURNAL_POINTS: [&str; 12] = [
    "before-prepared",
    "after-prepared",
    "after-split",
    "before-done",
    "after-done:2",
    "before-done:4",
    "before-sealed",
    "after-sealed",
    "before-committed",
    "after-committed",
    "before-posted",
    "after-posted",
];
const FILE_POINTS: [&str; 3] = ["after-staging:3", "published-file:2", "published"];
const TABLE_POINTS: [&str; 5] = [
    "before-sql-commit",
    "before-sql-commit:2",
    "after-committing:2",
    "after-sql-commit",
    "after-sql-commit:4",
];

fn a_run_resumes_after_every_fail_point(case: &Case) {
    let own = if case.has_tables() { &TABLE_POINTS[..] } else { &FILE_POINTS };
    for (index, point) in JOURNAL_POINTS.iter().chain(own).enumerate() {
        case.resume().env("DATAX_ARROW_FAIL_AT", point).run().exits(137);
        case.resume()
            .args(["--verify"].iter().filter(|_| point.ends_with("prepared")))
            .run()
            .success();
        case.assert_exact(index + 1, point);
        if *point == "before-sealed" {
            assert_eq!(case.sandbox.report()["tasks"]["reused"], 4);
        }
    }
    if case.has_tables() {
        assert_eq!(case.sql("SELECT run FROM datax_arrow_commits"), [""; 0]);
    }
}
on_every_target!(a_run_resumes_after_every_fail_point);

/// `KILLS` sets their number for each target, and `SEED` the moments.
fn seeded_kills_lose_and_double_no_row(case: &Case) {
    let setting =
        |name, usual| std::env::var(name).map_or(usual, |text| text.parse::<u64>().unwrap());
    let (wanted, mut random) = (setting("KILLS", 4), fastrand::Rng::with_seed(setting("SEED", 1)));
    let (mut kills, mut runs, start) = (0, 1, Instant::now());
    case.resume().run().success();
    let whole = start.elapsed();
    while kills < wanted {
        // A kill after the report is too late: the next run would rightly be a new one.
        let has_succeeded = || {
            case.sandbox.path("report.json").exists()
                && case.sandbox.text("report.json").contains("succeeded")
        };
        std::fs::remove_file(case.sandbox.path("report.json")).unwrap();
        let mut is_killed = true;
        for _ in 0..3 {
            let run = case.resume().spawn().kill_after(whole.mul_f64(random.f64()));
            is_killed = run.code == Run::KILLED;
            if !is_killed {
                run.success();
            }
            if has_succeeded() {
                break;
            }
            kills += 1;
        }
        let has_journal = || {
            case.sandbox
                .all_files(crate::support::STATE)
                .iter()
                .any(|name| !case.sandbox.read(format!(".state/{name}")).is_empty())
        };
        if !has_succeeded() || (is_killed && has_journal()) {
            case.resume().run().success();
        }
        assert!(!has_journal());
        // A kill may leave the emptied file.
        let _ = std::fs::remove_dir_all(case.sandbox.path(crate::support::STATE));
        runs += 1;
        case.assert_exact(runs, &format!("after {kills} kills"));
    }
    println!("{kills} kills in {runs} runs");
}
on_every_target!(seeded_kills_lose_and_double_no_row);
