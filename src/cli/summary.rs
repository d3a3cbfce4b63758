//! The last words of a run.

use std::cmp::Reverse;

use datax_arrow_engine::{Bottleneck, ByteSize, ChangeReport, Deleted, Report, TableReport};
use indicatif::HumanCount;

pub fn log(report: &Report) {
    let records = report.records;
    if report.tasks.total > 0 || report.changes.is_some() {
        let outcome = if report.error.is_none() { "done" } else { "stopped" };
        tracing::info!("{outcome} after {:.2} s, at {}", report.elapsed_seconds, rate(report));
        tracing::info!(
            "  rows: {} read, {} written, {} dirty, {} filtered",
            HumanCount(records.read),
            HumanCount(records.written),
            HumanCount(records.dirty),
            HumanCount(records.filtered),
        );
        if report.tasks.reused > 0 {
            tracing::info!(
                "  resumed: {} of an earlier run",
                count(report.tasks.reused as u64, "task")
            );
        }
        report.changes.iter().for_each(log_changes);
        log_tables(report);
        log_target(report);
        log_verification(report);
        match report.bottleneck {
            Some(Bottleneck::Reader) => tracing::info!("  bottleneck: the reader"),
            Some(Bottleneck::Writer) => tracing::info!("  bottleneck: the writer"),
            Some(Bottleneck::Throttle) => tracing::info!("  bottleneck: the rate limit"),
            _ => {}
        }
    }
    for warning in report.warnings.iter().filter(|warning| warning.count > 1) {
        tracing::warn!("{} times: {}", HumanCount(warning.count), warning.message);
    }
    match &report.error {
        Some(error) => tracing::error!("{error}"),
        None if report.dry_run => {
            tracing::info!("dry run: the job is valid, and nothing was changed")
        }
        None if records.dirty > 0 => tracing::warn!(
            "{} DIRTY AND NOT WRITTEN, as the job's `errorLimit` allows; `--rejects FILE` keeps such rows",
            count(records.dirty, "row").to_uppercase(),
        ),
        None => {}
    }
}

fn log_changes(changes: &ChangeReport) {
    let ChangeReport { inserts, updates, deletes, truncates, position, .. } = changes;
    let mut kinds =
        vec![count(*inserts, "insert"), count(*updates, "update"), count(*deletes, "delete")];
    kinds.extend((*truncates > 0).then(|| count(*truncates, "truncate")));
    tracing::info!("  changes: {}, up to {position}", kinds.join(", "));
    if let Some(bytes) = changes.retained_bytes {
        tracing::info!("  the source keeps {} of its log for this job", ByteSize(bytes));
    }
}

/// The largest, and all that have dirty rows. The report has the rest.
fn log_tables(report: &Report) {
    const SHOWN: usize = 20;
    let mut tables: Vec<_> = report.tables.iter().collect();
    tables.sort_by_key(|table| Reverse((table.records.dirty > 0, table.records.written)));
    let shown = SHOWN.max(tables.partition_point(|table| table.records.dirty > 0));
    for TableReport { name, records, tasks, .. } in tables.iter().take(shown) {
        let dirty = if records.dirty > 0 {
            format!(", {} dirty", HumanCount(records.dirty))
        } else {
            String::new()
        };
        let state = if tasks.finished < tasks.total { ", unfinished" } else { "" };
        tracing::info!("  table {name}: {}{dirty}{state}", count(records.written, "row"));
    }
    if tables.len() > shown {
        tracing::info!("  and {}", count((tables.len() - shown) as u64, "more table"));
    }
}

fn log_verification(report: &Report) {
    let equal = report.verification.iter().filter(|found| found.is_equal);
    let (tables, others): (Vec<_>, Vec<_>) = equal.partition(|found| found.table.is_some());
    for found in others {
        tracing::info!(
            "  verified: the target holds the source's {}",
            count(found.target_rows, "row")
        );
    }
    if !tables.is_empty() {
        let rows = tables.iter().map(|found| found.target_rows).sum();
        tracing::info!(
            "  verified: {}, with the source's {}",
            count(tables.len() as u64, "table"),
            count(rows, "row")
        );
    }
}

fn log_target(report: &Report) {
    let size = ByteSize(report.files.iter().map(|file| file.bytes).sum());
    match report.files.as_slice() {
        [] => {}
        [only] => tracing::info!("  file: {} ({size})", only.path),
        [first, ..] => {
            tracing::info!("  files: {} ({size}), such as {}", report.files.len(), first.path)
        }
    }
    let Deleted { files, bytes, rows, .. } = report.deleted;
    if files > 0 {
        tracing::info!("  deleted: {} ({})", count(files, "old file"), ByteSize(bytes));
    }
    if rows > 0 {
        tracing::info!("  deleted: {}", count(rows, "old row"));
    }
    if report.error.is_some() && report.verification.is_empty() {
        tracing::info!("  committed: {}", count(report.records.committed, "row"));
    }
}

/// Such as `1,200 rows/s, 3.5 MiB/s`.
pub fn rate(report: &Report) -> String {
    let per_second = |amount: u64| (amount as f64 / report.elapsed_seconds.max(1e-6)) as u64;
    format!(
        "{} rows/s, {}/s",
        HumanCount(per_second(report.records.written)),
        ByteSize(per_second(report.bytes))
    )
}

/// Such as `1 row` or `1,200 rows`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}
