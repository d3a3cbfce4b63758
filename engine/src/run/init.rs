//! Checks both ends of every pipeline, and settles the types. It changes nothing.

use super::epoch::Epoch;
use super::pipeline::{Flow, Pipeline};
use crate::journal::EntryHistory;
use crate::mask_secrets;
use crate::{Error, ErrorKind, Placement, Result, Scan, Table};

pub(super) fn init(epoch: &mut Epoch<'_>) -> Result<Vec<Flow>> {
    with_each(epoch, |epoch, entry| {
        let job = epoch.context_of(entry);
        epoch.pipelines[entry].init(&job)
    })
}

/// The same, and checks that the targets may be written.
pub(super) fn for_loading(epoch: &mut Epoch<'_>) -> Result<Vec<Flow>> {
    let flows = check_all(epoch)?;
    let Some(scan) = wider_scan(epoch, &flows) else { return Ok(flows) };
    epoch.setup.context.guesses.widen_to(scan);
    epoch.renew_plugins()?;
    check_all(epoch)
}

/// The scan that has to come before the first row, if a sample is not enough.
fn wider_scan(epoch: &Epoch<'_>, flows: &[Flow]) -> Option<Scan> {
    let job = &epoch.setup.context;
    // The workers of a plan each guess for themselves, and have to agree.
    if !job.guesses.is_sampled() || job.placement != Placement::Here {
        return None;
    }
    if epoch.setup.options.guesses_from_all_input {
        return Some(Scan::Everything);
    }
    let had_other_columns = |(entry, flow): (&EntryHistory, &Flow)| {
        entry.has_rows() && entry.tasks.as_ref().is_some_and(|tasks| tasks.shape != flow.shape(job))
    };
    if epoch.entries().iter().zip(flows).any(had_other_columns) {
        return Some(Scan::Everything);
    }
    (job.guesses.may_lack_names() && !epoch.can_start_again()).then_some(Scan::Names)
}

fn check_all(epoch: &mut Epoch<'_>) -> Result<Vec<Flow>> {
    let mut flows = with_each(epoch, |epoch, entry| {
        let job = epoch.context_of(entry);
        let flow = epoch.pipelines[entry].init(&job)?;
        if epoch.is_staged(entry) || !epoch.journal.history().entries[entry].has_rows() {
            epoch.pipelines[entry].writer.check_free(&job)?;
            epoch.pipelines[entry].check_earlier_rows_stay(&job)?;
        }
        Ok(flow)
    })?;
    check_replaced_tables_are_unshared(epoch)?;
    for (entry, flow) in flows.iter_mut().enumerate() {
        let job = epoch.context_of(entry);
        flow.schema_statements = epoch.pipelines[entry].writer.plan_schema(&job)?;
    }
    Ok(flows)
}

/// What is wrong with the tables is told for all of them at once.
fn with_each(
    epoch: &mut Epoch<'_>,
    step: impl Fn(&mut Epoch<'_>, usize) -> Result<Flow>,
) -> Result<Vec<Flow>> {
    let (mut flows, mut problems) = (Vec::new(), Vec::new());
    for entry in 0..epoch.pipelines.len() {
        epoch.setup.context.check_cancelled()?;
        match (step(epoch, entry), epoch.pipelines[entry].table.clone()) {
            (Ok(flow), _) => {
                flows.push(Flow { most_rows: epoch.setup.settings.job.setting.max_records, ..flow })
            }
            (Err(error), Some(table)) if error.kind() == ErrorKind::Fatal => {
                problems.push((table, error))
            }
            (Err(error), _) => return Err(error),
        }
    }
    if problems.is_empty() { Ok(flows) } else { Err(listed(&problems)) }
}

/// Each entry's commit would take the other's rows for old ones.
fn check_replaced_tables_are_unshared(epoch: &Epoch<'_>) -> Result<()> {
    for (entry, staged) in epoch.pipelines.iter().enumerate() {
        let Some(target) = staged.writer.identity().filter(|_| epoch.stages_tables(entry)) else {
            continue;
        };
        let shares = |other: &&Pipeline| {
            other.content != staged.content && other.writer.identity().as_ref() == Some(&target)
        };
        if let Some(other) = epoch.pipelines.iter().find(shares) {
            let (a, b) = (staged.content, other.content);
            return Err(Error::new(format!(
                "`job.content[{b}]` writes the table that `job.content[{a}]` creates or overwrites"
            ))
            .help("read both sources with one reader, or give the second a job of its own"));
        }
    }
    Ok(())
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

/// If a value has not fitted the readers' guesses, makes new ones that look at all their input.
pub(super) fn widen_guesses(epoch: &mut Epoch<'_>) -> Result<bool> {
    let guesses = &epoch.setup.context.guesses;
    let Some(misfit) = guesses.misfit() else { return Ok(false) };
    tracing::info!(
        "starting again, with columns that fit all the input: {}",
        mask_secrets(&misfit)
    );
    guesses.widen_to(Scan::Everything);
    epoch.renew_plugins().map(|()| true)
}
