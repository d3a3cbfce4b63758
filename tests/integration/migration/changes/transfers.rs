//! Money moves between accounts while the job is killed and cut off. No reader of the target may
//! ever see a total other than the one that all accounts started with.

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use super::super::with_databases;
use super::{Capture, Db, assert_same};
use crate::support::{Run, link_with_switch};

const ACCOUNTS: i32 = 2000;
const TOTAL: &str =
    "SELECT (SELECT sum(balance) FROM checking) + (SELECT sum(balance) FROM savings),
    (SELECT count(*) FROM checking) + (SELECT count(*) FROM savings)";
const RIGHT_TOTAL: &str = "400000|4000";
const FAIL_POINTS: [&str; 3] = ["changes-applied", "changes-sealed", "changes-committed"];

with_databases!(through_20_faults:
    needs_postgres(postgres, postgres),
    needs_mariadb_to_needs_postgres(mariadb, postgres),
    needs_mysql_to_needs_mariadb(mysql, mariadb));

fn through_20_faults(source: &Db, target: &Db) {
    transfer_through_faults(source, target, 20);
}

mod slow {
    use super::*;

    with_databases!(through_200_faults:
        needs_postgres_to_needs_mysql(postgres, mysql),
        needs_mariadb_to_needs_postgres(mariadb, postgres),
        needs_mysql_to_needs_postgres(mysql, postgres));

    fn through_200_faults(source: &Db, target: &Db) {
        transfer_through_faults(source, target, 200);
    }
}

/// One transaction among the accounts with these `ids`. An account may have its id's negative instead.
fn push_transaction(sql: &mut String, ids: &Range<i32>, random: &mut fastrand::Rng) {
    let mut tables = ["checking", "savings"];
    random.shuffle(&mut tables);
    let ([from, to], [a, b], amount) =
        (tables, [(); 2].map(|()| random.i32(ids.clone())), random.i32(1..50));
    let more = match random.u8(..10) {
        0 => format!("UPDATE {from} SET id = -id WHERE id IN ({a}, -{a});"),
        1 => format!(
            "INSERT INTO {to} SELECT -id, balance FROM {to} WHERE id = {b};
             DELETE FROM {to} WHERE id = {b};"
        ),
        2 => format!("SAVEPOINT s; DELETE FROM {to} WHERE id = {b}; ROLLBACK TO s;"),
        _ => String::new(),
    };
    let end = if random.u8(..10) == 0 { "ROLLBACK" } else { "COMMIT" };
    writeln!(
        sql,
        "BEGIN; UPDATE {from} SET balance = balance - {amount} WHERE id IN ({a}, -{a}); {more}
         UPDATE {to} SET balance = balance + {amount} WHERE id IN ({b}, -{b}); {end};"
    )
    .unwrap();
}

/// Any error fails the test, so the job must not get in the application's way.
fn write_until(is_over: &AtomicBool, source: &Db, ids: Range<i32>) {
    let mut random = fastrand::Rng::with_seed(ids.start as u64);
    while !is_over.load(Ordering::Relaxed) {
        let mut sql = match source {
            // Gap locks would make the two writers wait for each other.
            Db::MySql(_) => "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;".to_owned(),
            _ => String::new(),
        };
        (0..50).for_each(|_| push_transaction(&mut sql, &ids, &mut random));
        source.sql(&sql);
        thread::sleep(Duration::from_millis(40));
    }
}

/// Tells how often it has seen the total.
fn watch_until(is_over: &AtomicBool, target: &Db) -> usize {
    let mut looks = 0;
    while !is_over.load(Ordering::Relaxed) {
        if looks > 0 || target.accepts(TOTAL) {
            let totals = target.sql(&format!("{TOTAL};").repeat(10));
            assert_eq!(totals, [RIGHT_TOTAL; 10]);
            looks += totals.len();
        }
        thread::sleep(Duration::from_millis(40));
    }
    looks
}

fn through_switch(database: &Db, cut: &Arc<AtomicBool>) -> String {
    let port = match database {
        Db::Postgres(server) => server.port.parse().unwrap(),
        Db::MySql(server) => server.port,
        Db::Sqlite(_) => unreachable!(),
    };
    database
        .url()
        .replace(&format!(":{port}/"), &format!(":{}/", link_with_switch(port, cut.clone())))
}

/// Sets its flag when it is dropped, so that the other threads end after a failure too.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn transfer_through_faults(source: &Db, target: &Db, faults: usize) {
    let rows = Vec::from_iter((1..=ACCOUNTS).map(|id| format!("({id}, 100)"))).join(",");
    for table in ["checking", "savings"] {
        source.sql(&format!("CREATE TABLE {table} (id int PRIMARY KEY, balance int NOT NULL); INSERT INTO {table} VALUES {rows}"));
    }
    let cuts = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
    let capture =
        Capture::between(&through_switch(source, &cuts[0]), &through_switch(target, &cuts[1]), &[]);
    let start = || capture.command("--follow --outage-timeout 60");
    let (is_over, mut random) = (&AtomicBool::new(false), fastrand::Rng::with_seed(23));
    let looks = thread::scope(|scope| {
        let ending = Ending(is_over);
        for ids in [1..ACCOUNTS / 2, ACCOUNTS / 2..ACCOUNTS] {
            scope.spawn(move || write_until(is_over, source, ids));
        }
        let watcher = scope.spawn(|| watch_until(is_over, target));
        for fault in 0..faults {
            // The first ones fall into the snapshot.
            let time = Duration::from_millis(random.u64(..(60 * (fault as u64 + 1)).min(900)));
            match fault % 4 {
                0 | 1 => drop(start().spawn().kill_after(time).exits(Run::KILLED)),
                2 => {
                    let mut running = start().spawn();
                    thread::sleep(time);
                    let cut = &cuts[random.usize(..2)];
                    cut.store(true, Ordering::Relaxed);
                    running.wait_until("it is cut off", |_| !cut.load(Ordering::Relaxed));
                    // A server that has not yet answered is not waited for.
                    let run = running.kill_after(Duration::from_millis(700));
                    assert!(
                        run.code == Run::KILLED || !run.stderr.contains("caught up"),
                        "{run:?}"
                    );
                }
                _ if fault < 8 => drop(start().spawn().kill_after(time).exits(Run::KILLED)),
                _ => {
                    let point = format!("{}:{}", FAIL_POINTS[random.usize(..3)], random.u8(1..4));
                    start().env("DATAX_ARROW_FAIL_AT", point).run().exits(Run::AT_FAIL_POINT);
                }
            }
        }
        drop(ending);
        watcher.join().unwrap()
    });
    assert!(looks > 10 * faults, "{looks}");
    capture.run("--cutover").success().never_says("loaded again");
    assert_eq!(target.tables(), ["checking", "savings"]);
    assert_same(
        source,
        target,
        "SELECT * FROM checking UNION ALL SELECT * FROM savings ORDER BY 1, 2",
    );
}
