//! Keeps an incremental job's position in a hidden file of its folder.
//!
//! Publishing several files is not atomic. So the commit first adds the new position as *pending*,
//! with the list of its files. That position holds if, and only if, all those files are there.

use std::collections::HashMap;
use std::io::Write;

use datax_arrow_engine::{
    Advance, Error, JobContext, Position, PositionKey, PositionStore, Result, Stored, fail_point,
};
use datax_arrow_store::{Address, Entry, OWN_PREFIX, Staged, join, split_path};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{FileWriter, data_files, remove};

const ENDING: &str = ".position";

#[derive(Default, Deserialize, Serialize)]
struct Content {
    position: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pending: Option<Pending>,
}

#[derive(Deserialize, Serialize)]
struct Pending {
    position: Box<RawValue>,
    /// The path of each below the folder of the position, and its size.
    files: Vec<(String, u64)>,
}

/// What a position's file comes to.
#[derive(Default)]
struct Settled {
    json: Option<Box<RawValue>>,
    position: Option<Position>,
    /// The files that a commit which was cut short has published.
    strays: Vec<Entry>,
}

pub(super) struct PositionFile {
    pub folder: Address,
    key: PositionKey,
}

impl PositionFile {
    /// That of a job which writes to `target`.
    pub fn new(target: &Address, key: &PositionKey) -> Self {
        let whole = if target.store.is_local() { target.identity() } else { target.path.clone() };
        let mut path = whole.as_str();
        for _ in 0..key.changing_folders {
            path = split_path(path).0;
        }
        Self {
            folder: Address { store: target.store.clone(), path: path.to_owned() },
            key: key.clone(),
        }
    }

    fn family_prefix(&self) -> String {
        format!("{OWN_PREFIX}{}-", self.key.family)
    }

    fn path(&self) -> String {
        join(&self.folder.path, &format!("{}{}{ENDING}", self.family_prefix(), self.key.job))
    }

    fn read(&self) -> Result<Settled> {
        match self.folder.store.stat(&self.path())? {
            Some(file) => self.settle(&file, &self.folder.store.fetch(&file, 0..file.size)()?),
            None => Ok(Settled::default()),
        }
    }

    fn settle(&self, file: &Entry, bytes: &[u8]) -> Result<Settled> {
        let place = format!("the watermark {}", self.folder.store.display(&file.path));
        let content: Content = serde_json::from_slice(bytes).map_err(|error| {
            Error::new(format!("it is corrupt: {error}"))
                .at(&place)
                .help("delete it, and run with `--restart`")
        })?;
        let (mut json, mut strays) = (content.position, Vec::new());
        if let Some(Pending { position, files }) = content.pending {
            strays = self.published(&files)?;
            if strays.len() == files.len() {
                (json, strays) = (Some(position), Vec::new());
            }
        }
        let position = json.as_ref().map(|json| Position::from_json(json.get())).transpose();
        Ok(Settled { position: position.map_err(|error| error.at(place))?, json, strays })
    }

    /// Those of `files` that are there.
    fn published(&self, files: &[(String, u64)]) -> Result<Vec<Entry>> {
        // Whoever can write the position must not get files outside the folder deleted.
        let inside = files.iter().filter(|(path, _)| !path.split('/').any(|step| step == ".."));
        let sizes: HashMap<String, u64> =
            inside.map(|(path, size)| (join(&self.folder.path, path), *size)).collect();
        let mut folders: Vec<&str> = sizes.keys().map(|path| split_path(path).0).collect();
        folders.sort_unstable();
        folders.dedup();
        let mut found = self.folder.store.list(&folders)?;
        found.retain(|entry| !entry.is_folder && sizes.get(&entry.path) == Some(&entry.size));
        Ok(found)
    }

    /// The latest position of the other jobs of its family.
    fn related(&self) -> Result<Option<Position>> {
        let (store, prefix) = (&self.folder.store, self.family_prefix());
        let mut files = store.list(&[&self.folder.path])?;
        files.retain(|file| file.name().starts_with(&prefix) && file.name().ends_with(ENDING));
        let fetches: Vec<_> = files.iter().map(|file| store.fetch(file, 0..file.size)).collect();
        let mut positions = Vec::new();
        for (file, fetch) in files.iter().zip(fetches) {
            positions.extend(self.settle(file, &fetch()?)?.position);
        }
        Ok(positions.into_iter().max_by(|a, b| a.taken_at.cmp(&b.taken_at)))
    }

    /// Publishes `files` together with the new position. It needs the folder's lock.
    pub fn commit(&self, advance: &Advance, files: &[Staged]) -> Result<()> {
        let (store, listed) = (&self.folder.store, self.list(files));
        let Settled { json, position, strays } = self.read()?;
        let new = RawValue::from_string(advance.position.to_json()?).map_err(Error::new)?;
        let last_run = position.map(|position| position.run);
        if last_run == advance.after_run {
            remove(
                &self.folder,
                &Vec::from_iter(strays.into_iter().filter(|stray| {
                    !listed.iter().any(|(path, _)| join(&self.folder.path, path) == stray.path)
                })),
            )?;
            if !files.is_empty() {
                let pending = Pending { position: new.clone(), files: listed };
                self.write(&Content { position: json, pending: Some(pending) })?;
                fail_point("position-pending");
                store.publish(files)?;
            }
        } else if last_run.as_ref() != Some(&advance.position.run) {
            // If this commit had got through before, a later run has gone on from it.
            let is_through = self.published(&listed)?.len() == files.len();
            return if is_through { Ok(()) } else { Err(Advance::overtaken()) };
        }
        self.write(&Content { position: Some(new), pending: None })
    }

    fn list(&self, files: &[Staged]) -> Vec<(String, u64)> {
        let root = self.folder.identity();
        let below = |file: &Staged| {
            let whole = self.folder.store.identity(&file.path);
            whole.strip_prefix(&root).unwrap_or(&whole).trim_start_matches('/').to_owned()
        };
        files.iter().map(|file| (below(file), file.size)).collect()
    }

    fn write(&self, content: &Content) -> Result<()> {
        let (store, path) = (&self.folder.store, self.path());
        let mut staging = store.stage(&self.folder.path, &path)?;
        staging.write_all(&serde_json::to_vec(content).map_err(Error::new)?)?;
        let mut staged = staging.finish()?;
        staged.replaces = store.stat(&path)?.map(|old| old.version);
        store.publish(&[staged])
    }
}

impl PositionStore for FileWriter {
    fn stored(&self, key: &PositionKey, job: &JobContext) -> Result<Option<Stored>> {
        let file = PositionFile::new(&self.folder.for_job(job), key);
        let own = file.read()?.position;
        let related = if own.is_none() { file.related()? } else { None };
        Ok(Some(Stored {
            last_run: own.as_ref().map(|position| position.run.clone()),
            own,
            related,
        }))
    }

    fn holds_rows(&self, job: &JobContext) -> Result<Option<bool>> {
        data_files::has_any(&self.folder.for_job(job)).map(Some)
    }
}
