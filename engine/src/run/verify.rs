//! Compares the rows that a job's source gives with those that its target holds.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use super::checksums::{self, Point};
use super::epoch::Epoch;
use super::pipeline::{Flow, Pipeline};
use super::setup::Setup;
use super::transfer::{self, Purpose, Transfer};
use super::{Observer, init, split};
use crate::checksum::Checksum;
use crate::journal::EntryHistory;
use crate::{Error, Report, Result, Scan, SplitAdvice, Tag, Verification, Wants};

/// The command `verify`: reads the sources and the targets, and compares them.
pub(super) fn verify(
    setup: &Setup,
    contents: Vec<Pipeline>,
    report: &mut Report,
    observer: &dyn Observer,
) -> Result<()> {
    setup.warn_of_few_channels();
    let mut epoch = Epoch::new(setup, contents)?;
    // The run that has written the target may have had to widen its guesses.
    setup.context.guesses.widen_to(Scan::Everything);
    let flows = init::init(&mut epoch)?;
    check_verifiable(&epoch)?;
    let dirty = transfer::dirty_rows(&epoch)?;
    for (entry, flow) in flows.iter().enumerate() {
        split::split_whole(&epoch, entry, flow)?;
    }
    let plan = split::recorded_plan(&epoch, &flows);
    observer.planned(&plan);
    Transfer::new(&epoch, &flows, &plan, &dirty, Purpose::Verify)?.execute(report, observer)?;
    dirty.check_share(report.records)?;
    compare(&epoch, &flows, report)
}

/// Fails, before any row moves, if the target could not be read back.
pub(super) fn check_verifiable(epoch: &Epoch<'_>) -> Result<()> {
    let lacks_checksums =
        |entry: &EntryHistory| entry.done.values().any(|task| task.counts.checksum.is_none());
    if epoch.journal.history().entries.iter().any(lacks_checksums) {
        return Err(Error::new("cannot verify: the earlier run took no checksums")
            .help("resume without `--verify`, and then run `datax-arrow verify`"));
    }
    epoch
        .pipelines
        .iter()
        .try_for_each(|pipeline| pipeline.writer.check_readable(&epoch.setup.context))
}

/// Reads the targets, and fails if one differs from what the tasks of its entry expect.
pub(super) fn compare(epoch: &Epoch<'_>, flows: &[Flow], report: &mut Report) -> Result<()> {
    let mut failure = Ok(());
    for (entry, flow) in flows.iter().enumerate() {
        let history = epoch.journal.history().entries[entry].clone();
        let mut expected = Checksum::default();
        history
            .done
            .values()
            .flat_map(|task| &task.counts.checksum)
            .for_each(|sum| expected.add(sum));
        let partitions = match &history.published {
            Some(published) => published.partitions.clone(),
            None => rehearsed_partitions(&history),
        };
        let (names, found) = read_target(epoch, entry, flow, &partitions)?;
        let column =
            |sums: &Checksum, index: usize| sums.columns.get(index).copied().unwrap_or_default();
        let differs =
            |(index, _): &(usize, String)| column(&expected, *index) != column(&found, *index);
        let verification = Verification {
            table: epoch.pipelines[entry].table_name(),
            is_equal: expected == found,
            source_rows: expected.rows,
            target_rows: found.rows,
            differing_columns: names
                .into_iter()
                .enumerate()
                .filter(differs)
                .map(|(_, name)| name)
                .collect(),
        };
        failure = failure
            .and(verdict(&verification, epoch.pipelines.last().map_or(0, |last| last.content + 1)));
        report.verification.push(verification);
    }
    failure
}

fn read_target(
    epoch: &Epoch<'_>,
    entry: usize,
    written: &Flow,
    partitions: &[String],
) -> Result<(Vec<String>, Checksum)> {
    let job = &epoch.setup.context;
    let (mut reader, transformers, names) =
        epoch.pipelines[entry].writer.read_back(partitions, job)?;
    let ragged =
        written.converter.schema().fields().iter().any(|field| Tag::of(field) == Some(Tag::Fields));
    let as_written = |wants| Wants { ragged, infinities: true, ..wants };
    let flow = Flow::natural(reader.as_mut(), &transformers, as_written, job)?;
    let splits = reader.split(SplitAdvice::new(job.channels(), true), job)?;
    let found = checksums::add_up(epoch.setup, (reader.as_ref(), &flow), splits, Point::Converted);
    reader.close();
    let found = found.map_err(|error| error.before("cannot read the target back"))?;
    let own: Vec<_> =
        flow.converter.schema().fields().iter().map(|field| field.name().clone()).collect();
    Ok((if own.len() == names.len() { names } else { own }, found))
}

/// The receipt of a rehearsal is the list of its partitions.
fn rehearsed_partitions(entry: &EntryHistory) -> Vec<String> {
    let lists = entry.done.values().filter_map(|task| task.receipt.unpack::<Vec<String>>().ok());
    lists.flatten().collect::<BTreeSet<_>>().into_iter().collect()
}

fn verdict(verification: &Verification, entries: usize) -> Result<()> {
    let Verification { source_rows, target_rows, differing_columns, .. } = verification;
    if verification.is_equal {
        return Ok(());
    }
    let rows = match source_rows == target_rows {
        true => format!("both have {source_rows} rows"),
        false => format!("the source gives {source_rows} rows, and the target holds {target_rows}"),
    };
    let columns = match &differing_columns[..] {
        [] if source_rows == target_rows => {
            ", but values have changed places between rows".to_owned()
        }
        [] => String::new(),
        names => format!("; these columns differ: `{}`", names.join("`, `")),
    };
    let help = match target_rows.cmp(source_rows) {
        Ordering::Greater if entries > 1 => {
            "a target that several entries of `job.content` share cannot be verified"
        }
        Ordering::Greater => {
            "rows are doubled, or the target holds other rows too and so cannot be verified"
        }
        Ordering::Less => "rows are missing, or the target has refused or merged them",
        Ordering::Equal => "look for a trigger, another writer, or a type that changes such values",
    };
    let target = verification
        .table
        .as_ref()
        .map_or("the target".to_owned(), |table| format!("the copy of {table}"));
    Err(Error::new(format!("{target} differs from the source: {rows}{columns}")).help(help))
}
