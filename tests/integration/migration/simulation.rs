//! A scheduler runs one incremental job day after day. Each day has inserts, updates, late commits
//! and one mishap, and after each success the target must equal a model.
//!
//! `SIMULATION_DAYS=1000 tests/run simulation` runs the real targets for as long as the one in memory.

use std::sync::{Arc, Mutex};

use datax_arrow::arrow::array::AsArray;
use datax_arrow::arrow::datatypes::{DataType, Int64Type, SchemaRef};
use datax_arrow::{
    Error, Guarantee, Input, Job, JobContext, Journaling, Options, Published, Result, Run, Status,
    Want, Wants, Writer,
};
use datax_arrow_engine::{Advance, Position, PositionKey, PositionStore, Stored, WriterAbilities};
use fastrand::Rng;
use serde_json::{Value, json};

use super::{Db, copy_command, on_each_server};
use crate::support::Sandbox;

/// The id of a row, and how often it has been changed.
type Version = (i64, i64);

trait Target: Sync {
    /// Runs the job with the state folder `state`, and tells whether it has succeeded.
    fn run(&self, state: &str, mishap: Option<Crash>) -> bool;
    fn rows(&self) -> Vec<Version>;
}

#[derive(Clone, Copy, Debug)]
enum Crash {
    /// The number chooses the step.
    Kill(usize),
    /// The commit lands, and the run does not learn of it.
    LostReply,
}

struct Application<'a> {
    database: &'a Db,
    random: Rng,
    /// How often each row has been changed. The first has the id 1.
    changes: Vec<i64>,
}

impl Application<'_> {
    fn work(&mut self, day: i64) {
        let midnight =
            chrono::DateTime::UNIX_EPOCH.naive_utc() + chrono::TimeDelta::days(15_000 + day);
        let at = |hours: i64| format!("'{}'", midnight + chrono::TimeDelta::hours(hours));
        let mut statements = Vec::new();
        // A row changes at most once a day, and then gets a later time than it had.
        let old: Vec<usize> = self.random.choose_multiple(0..self.changes.len(), 2);
        for row in old {
            self.changes[row] += 1;
            statements.push(format!(
                "UPDATE t SET n = n + 1, at = {} WHERE id = {}",
                at(13),
                row + 1
            ));
        }
        for _ in 0..self.random.usize(0..6) {
            let at = match self.random.usize(0..20) {
                0 => "NULL".to_owned(),
                1 => "'2999-01-01 00:00:00'".to_owned(),
                // At yesterday's watermark, or committed late.
                2..=4 => at(13 - 24),
                5..=7 => at(-self.random.i64(12..48)),
                _ => at(self.random.i64(0..13)),
            };
            self.changes.push(0);
            statements.push(format!("INSERT INTO t VALUES ({}, 0, {at})", self.changes.len()));
        }
        statements.push("DELETE FROM t WHERE id = 0".to_owned());
        self.database.sql(&statements.join("; "));
    }
}

fn simulate(source: &Db, target: &dyn Target, upserts: bool, days: i64) {
    let time = if matches!(source, Db::Postgres(_)) { "timestamp" } else { "datetime" };
    source.sql(&format!("CREATE TABLE t (id bigint PRIMARY KEY, n bigint, at {time})"));
    let mut application =
        Application { database: source, random: Rng::with_seed(17), changes: Vec::new() };
    let (mut random, mut state) = (Rng::with_seed(71), "state-0".to_owned());
    for day in 0..days {
        application.work(day);
        let mishap = random.usize(0..5);
        match mishap {
            0 | 1 => drop(target.run(&state, Some(Crash::Kill(random.usize(..))))),
            2 => drop(target.run(&state, Some(Crash::LostReply))),
            3 => std::thread::scope(|scope| {
                scope.spawn(|| target.run("state-of-another", None));
                target.run(&state, None);
            }),
            _ => {}
        }
        // The state folder is lost by itself, or with the machine that has crashed.
        if mishap == 4 || random.usize(0..4) == 0 {
            state = format!("state-{day}");
        }
        assert!(target.run(&state, None), "day {day}, after mishap {mishap}");

        let mut model = Vec::new();
        for (id, &changes) in (1..).zip(&application.changes) {
            model.extend((if upserts { changes } else { 0 }..=changes).map(|n| (id, n)));
        }
        let mut rows = target.rows();
        rows.sort_unstable();
        let first_difference = rows.iter().zip(&model).find(|(row, expected)| row != expected);
        assert!(rows == model, "day {day}, after mishap {mishap}: {first_difference:?}");
    }
}

/// It appends the rows and stores the position in one step.
#[derive(Clone, Default)]
struct Table(Arc<Mutex<(Vec<Version>, Option<Position>)>>);

struct TableWriter {
    table: Table,
    crash: Option<Crash>,
    calls: Mutex<usize>,
}

impl TableWriter {
    /// After a kill every call fails, so that nothing is cleaned up.
    fn call(&self) -> Result<()> {
        let mut calls = self.calls.lock().unwrap();
        *calls += 1;
        match self.crash {
            Some(Crash::Kill(step)) if *calls > step % 7 => Err(Error::transient("killed")),
            _ => Ok(()),
        }
    }
}

impl Writer for TableWriter {
    type Receipt = Vec<Version>;
    type Commit = Vec<Version>;

    fn abilities() -> WriterAbilities<Self> {
        WriterAbilities::none().with_positions()
    }

    fn init(&mut self, offered: &SchemaRef, _: &JobContext) -> Result<Wants> {
        self.call().map(|()| Wants::all(offered, Want::Type(DataType::Int64)))
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::Staged
    }

    fn write(&self, input: &mut Input<'_>) -> Result<Vec<Version>> {
        let mut rows = Vec::new();
        while let Some(batch) = input.next_batch()? {
            let [ids, counts] =
                [0, 1].map(|at| batch.records.column(at).as_primitive::<Int64Type>().values());
            rows.extend(ids.iter().copied().zip(counts.iter().copied()));
        }
        self.call().map(|()| rows)
    }

    fn seal(&self, rows: Vec<Vec<Version>>, _: &JobContext) -> Result<Vec<Version>> {
        self.call().map(|()| rows.concat())
    }

    fn commit(&self, rows: Vec<Version>, job: &JobContext) -> Result<Published> {
        self.call()?;
        let (advance, (all, position)) =
            (job.advance().unwrap(), &mut *self.table.0.lock().unwrap());
        let last_run = position.as_ref().map(|position| &position.run);
        if last_run == advance.after_run.as_ref() {
            all.extend(rows);
            *position = Some(advance.position.clone());
        } else if last_run != Some(&advance.position.run) {
            return Err(Advance::overtaken());
        }
        match self.crash {
            Some(Crash::LostReply) => Err(Error::transient("no reply")),
            _ => Ok(Published::default()),
        }
    }

    fn withdraw(&self, _: Vec<Version>, job: &JobContext) -> Result<bool> {
        self.call()?;
        let position = &self.table.0.lock().unwrap().1;
        Ok(position.as_ref().is_none_or(|position| position.run != job.run_key()))
    }

    fn post(&self, _: &JobContext) -> Result<()> {
        self.call()
    }
}

impl PositionStore for TableWriter {
    fn stored(&self, _: &PositionKey, _: &JobContext) -> Result<Option<Stored>> {
        self.call()?;
        let own = self.table.0.lock().unwrap().1.clone();
        Ok(Some(Stored { last_run: own.as_ref().map(|it| it.run.clone()), own, related: None }))
    }

    fn holds_rows(&self, _: &JobContext) -> Result<Option<bool>> {
        Ok(Some(!self.table.0.lock().unwrap().0.is_empty()))
    }
}

struct InMemory {
    sandbox: Sandbox,
    source: String,
    table: Table,
}

impl Target for InMemory {
    fn run(&self, state: &str, crash: Option<Crash>) -> bool {
        let (mut registry, table) = (datax_arrow::registry(), self.table.clone());
        registry.writer("memorywriter", "", move |_: Value, _| {
            Ok(TableWriter { table: table.clone(), crash, calls: Mutex::new(0) })
        });
        let reader = json!({
            "connection": [{"jdbcUrl": self.source, "table": ["t"]}],
            "column": ["id", "n"],
            "incremental": {"column": "at"},
        });
        let job = json!({
            "core": {"container": {"task": {"failOver": {"retryIntervalInMsec": 1}}}},
            "job": {"content": {
                "reader": {"name": "sqlitereader", "parameter": reader},
                "writer": {"name": "memorywriter"},
            }},
        });
        let mut options = Options::default();
        options.journal = Some(Journaling::new(self.sandbox.path(state).to_str().unwrap()));
        let run = Run::new(Job::from_json(&job).unwrap(), &registry, options).unwrap();
        let report = run.execute(&());
        if let (None, Some(error)) = (crash, &report.error) {
            eprintln!("a run has failed: {error}");
        }
        report.status == Status::Succeeded
    }

    fn rows(&self) -> Vec<Version> {
        self.table.0.lock().unwrap().0.clone()
    }
}

#[test]
fn a_thousand_days_into_memory() {
    let source = Db::sqlite();
    let target =
        InMemory { sandbox: Sandbox::new(), source: source.url(), table: Table::default() };
    simulate(&source, &target, false, 1000);
}

/// The real program, which a fail point ends as a kill would.
struct Copy<'a> {
    sandbox: Sandbox,
    source: &'a Db,
    /// Without one, a folder.
    database: Option<&'a Db>,
    mode: &'a str,
}

impl Target for Copy<'_> {
    fn run(&self, state: &str, crash: Option<Crash>) -> bool {
        const STEPS: [&str; 12] = [
            "after-prepared",
            "after-split",
            "after-staging",
            "after-committing",
            "after-done",
            "after-sealed",
            "position-pending",
            "published-file",
            "published-file:2",
            "published-table",
            "after-committed",
            "after-posted",
        ];
        let step = match (crash, self.database) {
            (None, _) => "none",
            (Some(Crash::Kill(step)), _) => STEPS[step % STEPS.len()],
            (Some(Crash::LostReply), Some(_)) => "after-sql-commit",
            (Some(Crash::LostReply), None) => "before-committed",
        };
        let target = self.database.map_or("out/".to_owned(), |database| database.table("copied"));
        let flags = format!("--incremental at --mode {}", self.mode);
        let run = copy_command(&self.sandbox, &self.source.table("t"), &target, &flags)
            .env("XDG_STATE_HOME", self.sandbox.path(state))
            .env("DATAX_ARROW_FAIL_AT", step)
            .run();
        run.code == 0
    }

    fn rows(&self) -> Vec<Version> {
        let rows = match self.database {
            Some(database) => database.sql("SELECT id, n FROM copied"),
            None if self.sandbox.files("out").is_empty() => Vec::new(),
            None => self.sandbox.duckdb("SELECT id, n FROM 'out/*.parquet'"),
        };
        let version = |row: &String| {
            let (id, n) = row.split_once('|').unwrap();
            (id.parse().unwrap(), n.parse().unwrap())
        };
        rows.iter().map(version).collect()
    }
}

fn days() -> i64 {
    std::env::var("SIMULATION_DAYS").map_or(20, |days| days.parse().unwrap())
}

on_each_server!(days_into_a_table_that_appends);
on_each_server!(days_into_a_table_that_upserts);

fn days_into_a_table_that_appends(database: &Db) {
    let time = if matches!(database, Db::Postgres(_)) { "timestamp" } else { "datetime" };
    database.sql(&format!("CREATE TABLE copied (id bigint, n bigint, at {time})"));
    let source = Db::sqlite();
    let target =
        Copy { sandbox: Sandbox::new(), source: &source, database: Some(database), mode: "append" };
    simulate(&source, &target, false, days());
}

fn days_into_a_table_that_upserts(database: &Db) {
    let target = Copy {
        sandbox: Sandbox::new(),
        source: database,
        database: Some(database),
        mode: "upsert",
    };
    simulate(database, &target, true, days());
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn days_into_a_folder_needs_python() {
    let source = Db::sqlite();
    let target = Copy { sandbox: Sandbox::new(), source: &source, database: None, mode: "append" };
    simulate(&source, &target, false, days());
}
