//! A source and a target in memory, which fail at each call of a run in turn.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use datax_arrow::arrow::array::{AsArray, Int64Array, RecordBatch};
use datax_arrow::arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use datax_arrow::{
    Batch, Error, Guarantee, Input, Job, JobContext, Journaling, Options, Origin, Output,
    Published, Reader, Registry, Report, Result, Run, Source, Split, SplitAdvice, Status, Want,
    Wants, Writer,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::support::Sandbox;

const OLD: [i64; 1] = [-1];
const NEW: [i64; 3] = [0, 1, 2];

#[derive(Clone, Copy, Debug)]
enum Fault {
    /// One call fails for good.
    Refusal,
    /// One call fails, and may be tried again.
    Hiccup,
    /// The call and all after it fail, so that nothing is cleaned up.
    Outage,
}

#[derive(Default)]
struct State {
    rows: Vec<i64>,
    staged: BTreeMap<usize, Vec<i64>>,
    /// The attempts whose rows are those of the table.
    committed: Vec<usize>,
    attempts: usize,
    calls: Vec<&'static str>,
    /// With the number of its call.
    fault: Option<(usize, Fault)>,
    can_withdraw: bool,
    /// Attempts that no commit takes any more.
    expired: Vec<usize>,
}

/// The source has one row in each split, and the target replaces its rows at the commit.
#[derive(Clone)]
struct Memory(Arc<Mutex<State>>);

#[derive(Deserialize, JsonSchema)]
struct NoParams {}

impl Memory {
    fn new() -> Self {
        Self(Arc::new(Mutex::new(State {
            rows: OLD.into(),
            can_withdraw: true,
            ..State::default()
        })))
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    fn call(&self, name: &'static str) -> Result<()> {
        let mut state = self.state();
        let number = state.calls.len();
        state.calls.push(name);
        match state.fault {
            Some((at, Fault::Refusal)) if at == number => Err(Error::new("refused")),
            Some((at, Fault::Hiccup)) if at == number => Err(Error::transient("no reply")),
            Some((at, Fault::Outage)) if at <= number => Err(Error::transient("no server")),
            _ => Ok(()),
        }
    }

    fn run(&self, sandbox: &Sandbox, resume: bool, restart: bool) -> Report {
        let (mut registry, source, target) = (Registry::default(), self.clone(), self.clone());
        registry.reader("memoryreader", "", move |_: NoParams, _| Ok(source.clone()));
        registry.writer("memorywriter", "", move |_: NoParams, _| Ok(target.clone()));
        let job = json!({
            "core": {"container": {"task": {"failOver": {"retryIntervalInMsec": 1}}}},
            "job": {
                "setting": {"speed": {"channel": 1}},
                "content": {"reader": {"name": "memoryreader"}, "writer": {"name": "memorywriter"}},
            },
        });
        let mut journal = Journaling::new(sandbox.path("state").to_str().unwrap());
        (journal.resume, journal.is_asked_for) = (resume, resume);
        let mut options = Options::default();
        (options.journal, options.restart) = (Some(journal), restart);
        Run::new(Job::from_json(&job).unwrap(), &registry, options).unwrap().execute(&())
    }
}

impl Reader for Memory {
    type Split = i64;

    fn init(&mut self, _: &JobContext) -> Result<SchemaRef> {
        self.call("reader's init")?;
        Ok(Arc::new(Schema::new(vec![Field::new("n", DataType::Int64, true)])))
    }

    fn split(&self, _: SplitAdvice, _: &JobContext) -> Result<Vec<Split<i64>>> {
        self.call("split")?;
        Ok(NEW.map(|row| Split::new(row, "")).into())
    }

    fn read(&self, row: i64, output: &mut Output<'_>) -> Result<()> {
        self.call("read")?;
        let column = Arc::new(Int64Array::from(vec![row]));
        let records = RecordBatch::try_new(output.schema().clone(), vec![column])?;
        output.send(Batch { records, origin: Origin::consecutive(&Source::rows("memory"), 1) })
    }
}

impl Writer for Memory {
    type Receipt = usize;
    type Commit = Vec<usize>;

    fn init(&mut self, _: &SchemaRef, _: &JobContext) -> Result<Wants> {
        self.call("writer's init")?;
        Ok(Wants::new(vec![Want::Any]))
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::Staged
    }

    fn prepare(&self, _: &JobContext) -> Result<()> {
        self.call("prepare")
    }

    fn write(&self, input: &mut Input<'_>) -> Result<usize> {
        let mut rows = Vec::new();
        while let Some(batch) = input.next_batch()? {
            rows.extend(batch.records.column(0).as_primitive::<Int64Type>().values());
        }
        self.call("write")?;
        let mut state = self.state();
        state.attempts += 1;
        let attempt = state.attempts;
        state.staged.insert(attempt, rows);
        Ok(attempt)
    }

    fn seal(&self, attempts: Vec<usize>, _: &JobContext) -> Result<Vec<usize>> {
        self.call("seal").map(|()| attempts)
    }

    fn commit(&self, attempts: Vec<usize>, _: &JobContext) -> Result<Published> {
        self.call("commit")?;
        let mut state = self.state();
        if attempts.iter().any(|attempt| state.expired.contains(attempt)) {
            return Err(Error::new("the session has expired"));
        }
        if state.committed != attempts {
            state.rows = attempts.iter().flat_map(|it| state.staged.remove(it).unwrap()).collect();
            state.committed = attempts;
        }
        drop(state);
        self.call("commit's reply").map(|()| Published::default())
    }

    fn withdraw(&self, attempts: Vec<usize>, _: &JobContext) -> Result<bool> {
        self.call("withdraw")?;
        let state = self.state();
        Ok(state.can_withdraw && state.committed != attempts)
    }

    fn abort(&self, attempts: Vec<usize>, _: &JobContext) -> Result<()> {
        self.call("abort")?;
        self.state().staged.retain(|attempt, _| !attempts.contains(attempt));
        Ok(())
    }

    fn post(&self, _: &JobContext) -> Result<()> {
        self.call("post")
    }
}

#[test]
fn after_a_fault_at_any_call_the_next_run_leaves_each_row_once_and_nothing_staged() {
    let clean = Memory::new();
    assert_eq!(clean.run(&Sandbox::new(), false, false).status, Status::Succeeded);
    let calls = clean.state().calls.clone();
    assert!(calls.len() > 10, "{calls:?}");
    for (number, call) in calls.iter().enumerate() {
        for fault in [Fault::Refusal, Fault::Hiccup, Fault::Outage] {
            for resume in [false, true] {
                let (memory, sandbox) = (Memory::new(), Sandbox::new());
                let case = format!("{fault:?} at {call} ({number}), resume: {resume}");
                memory.state().fault = Some((number, fault));
                let report = memory.run(&sandbox, resume, false);
                let rows = memory.state().rows.clone();
                if report.status == Status::Succeeded || report.records.committed > 0 {
                    assert_eq!((&rows[..], report.records.committed), (&NEW[..], 3), "{case}");
                } else {
                    assert!(rows == OLD || rows == NEW, "{case}: {rows:?}");
                }

                memory.state().fault = None;
                let report = memory.run(&sandbox, resume, false);
                assert_eq!(report.status, Status::Succeeded, "{case}: {:?}", report.error);
                let state = memory.state();
                assert_eq!((&state.rows[..], state.staged.len()), (&NEW[..], 0), "{case}");
                assert_eq!(sandbox.all_files("state"), [""; 0], "{case}");
            }
        }
    }
}

#[test]
fn a_commit_that_can_be_neither_finished_nor_taken_back_is_given_up_by_a_restart() {
    let (memory, sandbox) = (Memory::new(), Sandbox::new());
    memory.state().expired = vec![1];
    memory.state().can_withdraw = false;
    assert_eq!(memory.run(&sandbox, false, false).status, Status::Failed);
    let refusal = memory.run(&sandbox, false, false).error.unwrap().to_string();
    assert!(refusal.contains("has expired") && refusal.contains("--restart"), "{refusal}");
    assert_eq!(memory.state().rows, OLD);

    assert_eq!(memory.run(&sandbox, false, true).status, Status::Succeeded);
    let state = memory.state();
    assert_eq!((&state.rows[..], state.staged.len()), (&NEW[..], 0));
}
