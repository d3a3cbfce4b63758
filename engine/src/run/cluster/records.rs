//! What the workers of a group have done. Each writes a small file for each step, named after
//! itself and the step's number, and reads those of the others.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde::{Deserialize, Serialize};

use super::folder::RunFolder;
use crate::journal::{Done, Record};
use crate::{Error, Packed, Result, Warning};

/// A task, by its entry and its slice.
pub(super) type TaskKey = (usize, usize);

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::large_enum_variant, reason = "nearly all notes are of the large kind")]
enum Note {
    Step(Record),
    Warnings(Vec<Warning>),
}

/// The sum of the records of one group or more.
#[derive(Default)]
pub(super) struct Work {
    pub done: BTreeMap<TaskKey, Done>,
    /// The tasks that a worker has announced and not marked. Their rows may be in the target.
    pub announced: HashSet<TaskKey>,
    /// All that was staged: the entry, the attempt and a receipt.
    staged: Vec<(usize, String, Packed)>,
    pub warnings: Vec<Warning>,
}

impl Work {
    pub fn of(folder: &RunFolder, groups: impl IntoIterator<Item = usize>) -> Result<Self> {
        let mut work = Self::default();
        for group in groups {
            work.add(folder.of_group(group)?);
        }
        Ok(work)
    }

    fn add(&mut self, notes: Vec<(String, Note)>) {
        let mut announced = HashSet::new();
        // Two workers that ran the same tasks have met the same things.
        let mut warnings: HashMap<String, u64> = HashMap::new();
        for (name, note) in notes {
            let worker = worker_of(&name).to_owned();
            match note {
                Note::Warnings(list) => list.into_iter().for_each(|Warning { message, count }| {
                    let most = warnings.entry(message).or_default();
                    *most = count.max(*most);
                }),
                Note::Step(Record::Staging { entry, attempt, receipt }) => {
                    self.staged.push((entry, attempt, receipt));
                }
                Note::Step(Record::Committing { entry, slice, is_marked: false }) => {
                    announced.insert((worker, (entry, slice)));
                }
                Note::Step(Record::RolledBack { entry, slice }) => {
                    announced.remove(&(worker, (entry, slice)));
                }
                Note::Step(Record::Done { entry, slice, task }) => {
                    self.staged.push((entry, task.attempt.clone(), task.receipt.clone()));
                    self.done.entry((entry, slice)).or_insert(task);
                }
                Note::Step(_) => {}
            }
        }
        self.announced.extend(announced.into_iter().map(|(_, task)| task));
        self.warnings
            .extend(warnings.into_iter().map(|(message, count)| Warning { message, count }));
    }

    pub fn done_steps(&self) -> Vec<Record> {
        let step = |(&(entry, slice), task): (&TaskKey, &Done)| Record::Done {
            entry,
            slice,
            task: task.clone(),
        };
        self.done.iter().map(step).collect()
    }

    /// By entry, the receipts of all attempts but the `chosen` ones.
    pub fn spare(self, chosen: &[Record]) -> BTreeMap<usize, Vec<Packed>> {
        let attempts = chosen.iter().filter_map(|step| match step {
            Record::Done { task, .. } => Some(&task.attempt),
            _ => None,
        });
        let (attempts, mut spare) =
            (HashSet::<_>::from_iter(attempts), BTreeMap::<_, Vec<_>>::new());
        for (entry, attempt, receipt) in self.staged {
            if !attempts.contains(&attempt) {
                spare.entry(entry).or_default().push(receipt);
            }
        }
        spare
    }
}

/// Writes the records of one worker.
pub(super) struct Recorder {
    folder: Arc<RunFolder>,
    group: usize,
    worker: String,
    count: AtomicUsize,
}

impl Recorder {
    pub fn new(folder: Arc<RunFolder>, group: usize) -> Self {
        let worker = uuid::Uuid::new_v4().simple().to_string();
        Self { folder, group, worker, count: AtomicUsize::new(0) }
    }

    /// Fails if the step must not be taken. Each check comes after the writing, so that of two
    /// processes at least one sees what the other has written.
    pub fn record(&self, step: &Record, allows_repeats: impl Fn(usize) -> bool) -> Result<()> {
        self.write(&Note::Step(step.clone()))?;
        if !self.folder.is_open()? {
            return Err(Error::new("the plan has ended"));
        }
        let &Record::Committing { entry, slice, is_marked: false } = step else { return Ok(()) };
        if allows_repeats(entry) {
            return Ok(());
        }
        let (mut notes, mut others) = (self.folder.of_group(self.group)?, Work::default());
        notes.retain(|(name, _)| worker_of(name) != self.worker);
        others.add(notes);
        if others.announced.contains(&(entry, slice)) || others.done.contains_key(&(entry, slice)) {
            self.write(&Note::Step(Record::RolledBack { entry, slice }))?;
            return Err(Error::new(
                "another worker of this group has the task, and a repeat would double its rows",
            )
            .help("run the group again when that one has ended"));
        }
        Ok(())
    }

    pub fn leave_warnings(&self, warnings: Vec<Warning>) -> Result<()> {
        if warnings.is_empty() { Ok(()) } else { self.write(&Note::Warnings(warnings)) }
    }

    fn write(&self, note: &Note) -> Result<()> {
        let name =
            format!("{}.{:08}.json", self.worker, self.count.fetch_add(1, Ordering::Relaxed));
        self.folder.add_to_group(self.group, &name, note)
    }
}

fn worker_of(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}
