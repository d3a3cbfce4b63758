//! Reads the watermarks that a run starts from, and moves them once its rows are committed.

use std::collections::BTreeMap;

use super::epoch::Epoch;
use super::pipeline::Pipeline;
use super::setup::Setup;
use crate::journal::{EntryHistory, hash};
use crate::{Error, Result, Watermarks};

/// One for each incremental entry of `job.content`.
pub(super) fn watermark_keys(setup: &Setup, pipelines: &[Pipeline]) -> Vec<String> {
    let incremental = pipelines.iter().filter(|pipeline| pipeline.reader.is_incremental());
    let mut keys: Vec<String> = incremental.map(|it| watermark_key(setup, it)).collect();
    keys.dedup();
    keys
}

fn watermark_key(setup: &Setup, pipeline: &Pipeline) -> String {
    let text = match setup.options.journal.as_ref().and_then(|journal| journal.key.as_ref()) {
        Some(key) => format!("{key} {}", pipeline.content),
        None => format!("{} {}", pipeline.places, setup.own_folder()),
    };
    hash(text.as_bytes())
}

fn watermarks(epoch: &Epoch<'_>) -> Result<Watermarks> {
    let journal = epoch.setup.options.journal.as_ref().ok_or_else(|| {
        Error::new("an incremental job needs a folder for its watermark")
            .help("set `Options::journal`")
    })?;
    Watermarks::open_with(&journal.folder, epoch.setup.remote, &epoch.setup.context.uncancellable())
}

/// Gives each incremental pipeline the watermark that it goes on from.
pub(super) fn load_watermarks(epoch: &mut Epoch<'_>) -> Result<()> {
    for key in watermark_keys(epoch.setup, &epoch.pipelines) {
        let mut tables = watermarks(epoch)?.get(&key)?.map(|file| file.tables).unwrap_or_default();
        if tables.is_empty() {
            tracing::info!("the job has no watermark yet (key {key}), and reads everything");
        }
        for entry in 0..epoch.pipelines.len() {
            if watermark_key(epoch.setup, &epoch.pipelines[entry]) == key {
                let pipeline = &mut epoch.pipelines[entry];
                pipeline.watermark = tables.remove(&pipeline.table_name().unwrap_or_default());
            }
        }
    }
    Ok(())
}

/// Stores the watermarks of those `entries` whose rows are committed. It can be repeated.
pub(super) fn move_watermarks(epoch: &Epoch<'_>, entries: &[EntryHistory]) -> Result<()> {
    let mut moved: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
    for (pipeline, entry) in
        epoch.pipelines.iter().zip(entries).filter(|(_, entry)| entry.published.is_some())
    {
        if let Some(watermark) = entry.tasks.as_ref().and_then(|tasks| tasks.watermark.clone()) {
            let tables =
                moved.entry((watermark_key(epoch.setup, pipeline), &pipeline.places)).or_default();
            tables.insert(pipeline.table_name().unwrap_or_default(), watermark);
        }
    }
    moved
        .into_iter()
        .try_for_each(|((key, job), tables)| watermarks(epoch)?.advance(&key, job, tables))
}
