//! Jobs that copy many tables. Each table becomes a pipeline, as if it were an entry of `job.content`.

use super::Run;
use super::pipeline::Flow;
use crate::journal::Journal;
use crate::{Error, ErrorKind, Result, Table};

impl Run {
    /// Asks the readers for their tables. It comes before all else that touches the source.
    pub(super) fn find_tables(&mut self) -> Result<()> {
        self.find_tables_among(&|_| true)
    }

    /// The same, for only the tables that are wanted by their [`super::Pipeline::full_name`].
    pub(super) fn find_tables_among(&mut self, is_wanted: &dyn Fn(&str) -> bool) -> Result<()> {
        for pipeline in std::mem::take(&mut self.pipelines) {
            self.pipelines.extend(pipeline.for_each_table(is_wanted, &self.context)?);
        }
        self.journal = Journal::in_memory(self.plugin_names());
        Ok(())
    }

    /// The tables that were found, each with the number of its entry of `job.content`.
    pub(super) fn tables(&self) -> Vec<(usize, Table)> {
        self.pipelines.iter().filter_map(|it| Some((it.content, it.table.clone()?))).collect()
    }

    /// Makes the writers for these `tables`, without asking the source. Nothing can then be read.
    pub(super) fn restore_tables(&mut self, tables: &[(usize, Table)]) -> Result<()> {
        for pipeline in std::mem::take(&mut self.pipelines) {
            let mut readers = Vec::new();
            for (_, table) in tables.iter().filter(|(content, _)| *content == pipeline.content) {
                readers.push((table.clone(), pipeline.reader.remake(&self.context)?));
            }
            if readers.is_empty() {
                self.pipelines.push(pipeline);
            } else {
                self.pipelines.extend(pipeline.with_readers(readers, &self.context)?);
            }
        }
        Ok(())
    }

    /// Checks both ends of every pipeline, and settles the types.
    pub(super) fn init(&mut self) -> Result<Vec<Flow>> {
        self.with_each(|run, entry| {
            let job = run.context_of(entry);
            run.pipelines[entry].init(&job)
        })
    }

    /// The same, and checks that the targets may be written.
    pub(super) fn init_for_loading(&mut self) -> Result<Vec<Flow>> {
        let flows = self.with_each(|run, entry| {
            let job = run.context_of(entry);
            let flow = run.pipelines[entry].init(&job)?;
            if run.is_staged(entry) || !run.journal.history().entries[entry].has_rows() {
                run.pipelines[entry].writer.check_free(&job)?;
                run.pipelines[entry].check_earlier_rows_stay(&job)?;
            }
            Ok(flow)
        })?;
        self.check_replaced_tables_are_unshared().map(|()| flows)
    }

    /// What is wrong with the tables is told for all of them at once.
    fn with_each<T>(&mut self, step: impl Fn(&mut Self, usize) -> Result<T>) -> Result<Vec<T>> {
        let (mut outcomes, mut problems) = (Vec::new(), Vec::new());
        for entry in 0..self.pipelines.len() {
            self.context.check_cancelled()?;
            match (step(self, entry), self.pipelines[entry].table.clone()) {
                (Ok(outcome), _) => outcomes.push(outcome),
                (Err(error), Some(table)) if error.kind() == ErrorKind::Fatal => {
                    problems.push((table, error))
                }
                (Err(error), _) => return Err(error),
            }
        }
        if problems.is_empty() { Ok(outcomes) } else { Err(listed(&problems)) }
    }

    /// Each entry's commit would take the other's rows for old ones.
    fn check_replaced_tables_are_unshared(&self) -> Result<()> {
        let pipelines = self.pipelines.iter().enumerate();
        for (_, staged) in pipelines
            .filter(|(entry, pipeline)| pipeline.writer.is_database() && self.is_staged(*entry))
        {
            let shares = |other: &&super::Pipeline| {
                other.content != staged.content && other.target() == staged.target()
            };
            if let Some(other) = self.pipelines.iter().find(shares) {
                let (a, b) = (staged.content, other.content);
                return Err(Error::new(format!("`job.content[{b}]` writes the table that `job.content[{a}]` creates or overwrites"))
                    .help("read both sources with one reader, or give the second a job of its own"));
            }
        }
        Ok(())
    }
}

fn listed(problems: &[(Table, Error)]) -> Error {
    let mut cause = match problems.len() {
        1 => "a table cannot be copied:".to_owned(),
        count => format!("{count} tables cannot be copied:"),
    };
    let mut remedies = Vec::new();
    for (table, error) in problems {
        cause += &format!("\n  {table}: {}", error.message().replace('\n', "\n  "));
        remedies.extend(error.remedy().filter(|remedy| !remedies.contains(remedy)));
    }
    remedies.push("`excludeTables` (`--exclude` for `copy`) leaves a table out".to_owned());
    Error::new(cause).help(remedies.join("\nhelp: "))
}
