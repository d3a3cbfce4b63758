//! Finds the data files of a snapshot, and the deletes that apply to each.

use std::collections::HashMap;
use std::ops::Range;

use datax_arrow_engine::{Error, JobContext, Result, SplitAdvice};
use serde::{Deserialize, Serialize};

use super::deletes::{Delete, PATH_COLUMN};
use crate::iceberg::catalog::Table;
use crate::iceberg::spec::{Content, DataFile, Entry, Manifest, Metadata, Partition, Value};

/// Opening a file costs about as much as reading so many bytes.
const OPENING_BYTES: u64 = 256 << 10;

/// A data file, or a part of one.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FileScan {
    pub path: String,
    pub size: u64,
    pub records: u64,
    pub spec_id: i32,
    pub partition: Partition,
    /// The row groups that start here are read.
    pub bytes: Range<u64>,
    pub deletes: Vec<Delete>,
}

impl FileScan {
    pub fn whole(file: &DataFile, spec_id: i32) -> Self {
        Self {
            path: file.path.clone(),
            size: file.size,
            records: file.records,
            spec_id,
            partition: file.partition.clone(),
            bytes: 0..u64::MAX,
            deletes: Vec::new(),
        }
    }

    /// About how many bytes it reads.
    pub fn share(&self) -> u64 {
        self.bytes.end.min(self.size).saturating_sub(self.bytes.start)
    }
}

/// The data files in `manifests` that are `wanted`, oldest first.
pub(crate) fn plan(
    table: &Table,
    manifests: &[Manifest],
    wanted: impl Fn(&Entry) -> bool + Sync,
    job: &JobContext,
) -> Result<Vec<FileScan>> {
    let (of_deletes, of_data): (Vec<_>, Vec<_>) = manifests.iter().partition(|it| it.has_deletes);
    let mut deletes = DeleteIndex::default();
    for entry in table.entries(of_deletes, |entry| Ok(Some(entry)), job)?.into_iter().flatten() {
        deletes.add(entry, &table.metadata)?;
    }
    let scan = |entry: Entry| {
        if !wanted(&entry) {
            return Ok(None);
        }
        check_readable(&entry.file)?;
        let deletes = deletes.applying_to(&entry)?;
        Ok(Some((
            entry.sequence,
            FileScan { deletes, ..FileScan::whole(&entry.file, entry.spec_id) },
        )))
    };
    let mut scans: Vec<_> = table.entries(of_data, scan, job)?.into_iter().flatten().collect();
    scans.sort_by_key(|(sequence, _)| *sequence);
    let bytes = scans
        .iter()
        .map(|(_, it)| (1 + it.deletes.len()) * (300 + 4 * it.path.len()))
        .sum::<usize>();
    job.check_room_for(format_args!("the list of {} files", scans.len()), bytes as u64)?;
    Ok(scans.into_iter().map(|(_, scan)| scan).collect())
}

fn check_readable(DataFile { path, format, key_metadata, vector, .. }: &DataFile) -> Result<()> {
    if key_metadata.is_some() {
        return Err(Error::new(format!("{path} is encrypted"))
            .help("export the table with an engine that has the key"));
    }
    if !format.eq_ignore_ascii_case(if vector.is_some() { "puffin" } else { "parquet" }) {
        return Err(Error::new(format!(
            "{path} is in {format}, and only Parquet is read from a table"
        ))
        .help("have an engine rewrite the table's files as Parquet"));
    }
    Ok(())
}

/// Files of deletes, by the data files that they can apply to.
#[derive(Default)]
struct DeleteIndex {
    of_all: Vec<Entry>,
    of_partition: HashMap<(i32, Partition), Vec<Entry>>,
    of_file: HashMap<Vec<u8>, Vec<Entry>>,
}

impl DeleteIndex {
    fn add(&mut self, entry: Entry, metadata: &Metadata) -> Result<()> {
        let file = &entry.file;
        let (lower, upper) =
            (file.lower_bounds.get(&PATH_COLUMN), file.upper_bounds.get(&PATH_COLUMN));
        let only_file = file.referenced_file.clone().map(String::into_bytes);
        match (file.content, only_file.or(lower.filter(|_| lower == upper).cloned())) {
            (Content::PositionDeletes, Some(path)) => {
                self.of_file.entry(path).or_default().push(entry)
            }
            _ if metadata.spec_with(entry.spec_id)?.is_unpartitioned() => self.of_all.push(entry),
            _ => self
                .of_partition
                .entry((entry.spec_id, file.partition.clone()))
                .or_default()
                .push(entry),
        }
        Ok(())
    }

    fn applying_to(&self, data: &Entry) -> Result<Vec<Delete>> {
        let path = data.file.path.as_bytes();
        let of_partition = self.of_partition.get(&(data.spec_id, data.file.partition.clone()));
        let candidates = [Some(&self.of_all), of_partition, self.of_file.get(path)];
        let applies = |Entry { file, sequence, .. }: &&Entry| match file.content {
            Content::EqualityDeletes => *sequence > data.sequence,
            _ => {
                *sequence >= data.sequence
                    && file.lower_bounds.get(&PATH_COLUMN).is_none_or(|lower| &lower[..] <= path)
                    && file.upper_bounds.get(&PATH_COLUMN).is_none_or(|upper| path <= &upper[..])
            }
        };
        let delete =
            |entry: &Entry| check_readable(&entry.file).and_then(|()| Delete::new(&entry.file));
        candidates.into_iter().flatten().flatten().filter(applies).map(delete).collect()
    }
}

/// Cuts large files and gathers small ones, into lists of about one size. The order stays.
pub(super) fn bundles(scans: Vec<FileScan>, advice: SplitAdvice) -> Vec<Vec<FileScan>> {
    let weight = |scan: &FileScan| scan.share().saturating_add(OPENING_BYTES);
    let total = scans.iter().map(weight).fold(0, u64::saturating_add);
    let room = total / advice.parts(total, total) as u64;
    let (mut bundles, mut held) = (Vec::<Vec<FileScan>>::new(), u64::MAX);
    for scan in scans {
        let count = advice.parts(scan.size, total) as u64;
        for part in 0..count {
            let end = if part + 1 == count { u64::MAX } else { scan.size / count * (part + 1) };
            let piece = FileScan { bytes: scan.size / count * part..end, ..scan.clone() };
            if held.saturating_add(weight(&piece) / 2) > room {
                bundles.push(Vec::new());
                held = 0;
            }
            held = held.saturating_add(weight(&piece));
            bundles.last_mut().into_iter().for_each(|bundle| bundle.push(piece.clone()));
        }
    }
    bundles
}

/// Names a partition for people, such as `ts_day=2031-01-02/city=x`. No two have one label.
pub(crate) fn label(spec_id: i32, partition: &Partition, metadata: &Metadata) -> String {
    use percent_encoding::{CONTROLS, percent_encode};

    use crate::iceberg::spec::Type;
    const ESCAPED: &percent_encoding::AsciiSet = &CONTROLS.add(b'%').add(b'/').add(b'=');

    let fields = metadata.spec_with(spec_id).map_or(&[][..], |spec| &spec.fields);
    let parts = fields.iter().zip(partition).map(|(field, value)| {
        let kind = metadata.column(field.source_id).and_then(|it| field.transform.result(&it.kind));
        let day = |days: i128| chrono::NaiveDate::from_epoch_days(days.try_into().ok()?);
        let text = match value {
            None => "null".to_owned(),
            Some(Value::Whole(days))
                if kind == Some(Type::Date)
                    && let Some(day) = day(*days) =>
            {
                day.to_string()
            }
            Some(Value::Whole(whole)) => whole.to_string(),
            Some(Value::Float(float)) => format!("{float:?}"),
            Some(Value::Bytes(bytes)) if bytes[..] == *b"null" => "%6Eull".to_owned(),
            Some(Value::Bytes(bytes)) => percent_encode(bytes, ESCAPED).to_string(),
        };
        format!("{}={text}", field.name)
    });
    parts.collect::<Vec<_>>().join("/")
}
