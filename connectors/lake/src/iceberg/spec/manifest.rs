//! Manifests, which list files, and the list of manifests that is a snapshot.

use std::collections::BTreeMap;

use datax_arrow_engine::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::avro::{self, Item, corrupt};
use super::{Metadata, PartitionField, Snapshot, Type, Value, manifest_schema};

/// A value for each field of its spec.
pub(crate) type Partition = Vec<Option<Value<'static>>>;

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Content {
    #[default]
    Data,
    PositionDeletes,
    EqualityDeletes,
}

/// A file of rows or of deletes. Its maps go by the ids of columns.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct DataFile {
    pub content: Content,
    pub path: String,
    pub format: String,
    pub partition: Partition,
    pub records: u64,
    pub size: u64,
    pub column_sizes: BTreeMap<i32, u64>,
    pub value_counts: BTreeMap<i32, u64>,
    pub null_counts: BTreeMap<i32, u64>,
    pub nan_counts: BTreeMap<i32, u64>,
    pub lower_bounds: BTreeMap<i32, Vec<u8>>,
    pub upper_bounds: BTreeMap<i32, Vec<u8>>,
    pub key_metadata: Option<Vec<u8>>,
    pub split_offsets: Vec<u64>,
    pub equality_ids: Vec<i32>,
    pub sort_order_id: Option<i32>,
    /// The one file whose rows it deletes.
    pub referenced_file: Option<String>,
    /// Where a deletion vector starts in its file, and its length.
    pub vector: Option<(u64, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Status {
    Existing,
    Added,
    Deleted,
}

/// A line of a manifest.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entry {
    pub status: Status,
    /// The snapshot that added the file, or that deleted it.
    pub snapshot_id: i64,
    /// The age of its rows, which decides what deletes apply to them.
    pub sequence: i64,
    /// That of the commit that added the file.
    pub file_sequence: i64,
    pub spec_id: i32,
    pub file: DataFile,
}

/// A line of a manifest list.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Manifest {
    pub path: String,
    pub size: u64,
    pub spec_id: i32,
    pub has_deletes: bool,
    pub sequence: i64,
    pub min_sequence: i64,
    pub snapshot_id: Option<i64>,
    /// How many files and rows there are of each [`Status`]. Version 1 need not say.
    pub files: [Option<u64>; 3],
    pub rows: [Option<u64>; 3],
    pub summaries: Vec<Summary>,
    pub key_metadata: Option<Vec<u8>>,
}

/// What the files of a manifest have in one field of their partitions.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Summary {
    pub has_null: bool,
    pub has_nan: Option<bool>,
    pub lower: Option<Vec<u8>>,
    pub upper: Option<Vec<u8>>,
}

const STATUSES: [Status; 3] = [Status::Existing, Status::Added, Status::Deleted];
const CONTENTS: [Content; 3] = [Content::Data, Content::PositionDeletes, Content::EqualityDeletes];
/// The ids of the counts, in the order of [`STATUSES`].
const FILE_COUNTS: [i32; 3] = [505, 504, 506];
const ROW_COUNTS: [i32; 3] = [513, 512, 514];

fn incomplete() -> Error {
    corrupt("a record lacks a field that it needs")
}

fn maybe<T>(value: Option<T>, item: impl Fn(T) -> Item) -> Item {
    value.map(item).unwrap_or_default()
}

impl Manifest {
    pub fn read_list(bytes: &[u8]) -> Result<Vec<Self>> {
        let mut manifests = Vec::new();
        avro::read(bytes, |record| {
            manifests.push(Self::of_record(record).ok_or_else(incomplete)?);
            Ok(())
        })?;
        Ok(manifests)
    }

    fn of_record(mut record: Item) -> Option<Self> {
        let summary = |mut record: Item| Summary {
            has_null: record.take(509).number() != Some(0),
            has_nan: record.take(518).number().map(|truth: u8| truth != 0),
            lower: record.take(510).bytes(),
            upper: record.take(511).bytes(),
        };
        Some(Self {
            path: record.take(500).text()?,
            size: record.take(501).number()?,
            spec_id: record.take(502).number()?,
            has_deletes: record.take(517).number().unwrap_or(0) != 0,
            sequence: record.take(515).number().unwrap_or(0),
            min_sequence: record.take(516).number().unwrap_or(0),
            snapshot_id: record.take(503).number(),
            files: FILE_COUNTS.map(|id| record.take(id).number()),
            rows: ROW_COUNTS.map(|id| record.take(id).number()),
            summaries: record.take(507).items().into_iter().map(summary).collect(),
            key_metadata: record.take(519).bytes(),
        })
    }

    pub fn write_list(manifests: &[Self], snapshot: &Snapshot) -> Result<Vec<u8>> {
        let header = [
            ("snapshot-id", snapshot.snapshot_id.to_string()),
            ("parent-snapshot-id", json!(snapshot.parent_snapshot_id).to_string()),
            ("sequence-number", snapshot.sequence_number.to_string()),
            ("format-version", "2".to_owned()),
        ];
        avro::write(&manifest_schema::of_list(), &header, manifests.iter().map(Self::record))
    }

    fn record(&self) -> Item {
        let summary = |it: &Summary| {
            Item::Record(vec![
                (509, Item::of_number(it.has_null)),
                (518, maybe(it.has_nan, Item::of_number)),
                (510, maybe(it.lower.as_ref(), Item::of_bytes)),
                (511, maybe(it.upper.as_ref(), Item::of_bytes)),
            ])
        };
        let mut fields = vec![
            (500, Item::of_bytes(&self.path)),
            (501, Item::of_number(self.size)),
            (502, Item::of_number(self.spec_id)),
            (517, Item::of_number(self.has_deletes)),
            (515, Item::of_number(self.sequence)),
            (516, Item::of_number(self.min_sequence)),
            (503, maybe(self.snapshot_id, Item::of_number)),
            (507, Item::List(self.summaries.iter().map(summary).collect())),
            (519, maybe(self.key_metadata.as_ref(), Item::of_bytes)),
        ];
        let counts =
            FILE_COUNTS.into_iter().zip(self.files).chain(ROW_COUNTS.into_iter().zip(self.rows));
        fields.extend(counts.map(|(id, count)| (id, maybe(count, Item::of_number))));
        Item::Record(fields)
    }

    /// Whether it may list a file that is part of the table.
    pub fn has_live_files(&self) -> bool {
        self.files[..Status::Deleted as usize] != [Some(0); 2]
    }

    /// Shows `take` the files in `bytes` that are part of the table.
    pub fn read(&self, bytes: &[u8], mut take: impl FnMut(Entry) -> Result<()>) -> Result<()> {
        let mut live = 0;
        avro::read(bytes, |record| {
            let entry = self.entry(record).ok_or_else(incomplete)?;
            if entry.status == Status::Deleted {
                return Ok(());
            }
            live += 1;
            take(entry)
        })?;
        // A file that is cut between two blocks would pass for a shorter one.
        match self.files {
            [Some(existing), Some(added), _] if live < existing.saturating_add(added) => {
                Err(corrupt("it has fewer files than its snapshot says"))
            }
            _ => Ok(()),
        }
    }

    fn entry(&self, mut record: Item) -> Option<Entry> {
        Some(Entry {
            status: *STATUSES.get(record.take(0).number::<usize>()?)?,
            snapshot_id: record.take(1).number().or(self.snapshot_id)?,
            sequence: record.take(3).number().unwrap_or(self.sequence),
            file_sequence: record.take(4).number().unwrap_or(self.sequence),
            spec_id: self.spec_id,
            file: DataFile::of_record(record.take(2))?,
        })
    }

    /// The file for `entries`, which have one spec, and its line in the list of `snapshot`. Added
    /// entries take their sequence numbers from that line, so only it differs between attempts.
    pub fn write(
        path: String,
        entries: &[Entry],
        metadata: &Metadata,
        snapshot: &Snapshot,
    ) -> Result<(Vec<u8>, Self)> {
        let first = entries.first().ok_or_else(|| Error::new("a manifest needs a file"))?;
        let (spec, schema) = (metadata.spec_with(first.spec_id)?, metadata.schema());
        let typed = |field| Ok((field, result_type(field, metadata)?));
        let partition = spec.fields.iter().map(typed).collect::<Result<Vec<_>>>()?;
        let has_deletes = first.file.content != Content::Data;
        let header = [
            ("schema", json!(schema).to_string()),
            ("schema-id", schema.schema_id.to_string()),
            ("partition-spec", json!(spec.fields).to_string()),
            ("partition-spec-id", spec.spec_id.to_string()),
            ("format-version", "2".to_owned()),
            ("content", if has_deletes { "deletes" } else { "data" }.to_owned()),
        ];
        let records = entries.iter().map(|entry| entry.record(&spec.fields));
        let bytes = avro::write(&manifest_schema::of_manifest(&partition), &header, records)?;

        let with = |status| entries.iter().filter(move |entry| entry.status == status);
        let summary = |(at, (_, kind)): (usize, &(_, Type))| {
            let values = entries.iter().map(|entry| entry.file.partition.get(at)?.as_ref());
            let bounded = values.clone().flatten().filter(|value| !value.is_nan());
            Summary {
                has_null: values.clone().any(|value| value.is_none()),
                has_nan: Some(values.flatten().any(Value::is_nan)),
                lower: bounded.clone().min().map(|value| value.encode(kind)),
                upper: bounded.max().map(|value| value.encode(kind)),
            }
        };
        let oldest = with(Status::Existing).map(|entry| entry.sequence).min();
        let manifest = Self {
            path,
            size: bytes.len() as u64,
            spec_id: spec.spec_id,
            has_deletes,
            sequence: snapshot.sequence_number,
            min_sequence: oldest.unwrap_or(snapshot.sequence_number),
            snapshot_id: Some(snapshot.snapshot_id),
            files: STATUSES.map(|status| Some(with(status).count() as u64)),
            rows: STATUSES.map(|status| Some(with(status).map(|it| it.file.records).sum())),
            summaries: partition.iter().enumerate().map(summary).collect(),
            key_metadata: None,
        };
        Ok((bytes, manifest))
    }
}

fn result_type(field: &PartitionField, metadata: &Metadata) -> Result<Type> {
    let source = metadata.column(field.source_id);
    source.and_then(|source| field.transform.result(&source.kind)).ok_or_else(|| {
        Error::new(format!("the partition field `{}` cannot be written", field.name))
            .help("its column or its transform is not known")
    })
}

impl Entry {
    fn record(&self, partition: &[PartitionField]) -> Item {
        let unless_added =
            |number: i64| maybe((self.status != Status::Added).then_some(number), Item::of_number);
        Item::Record(vec![
            (0, Item::of_number(self.status as u8)),
            (1, Item::of_number(self.snapshot_id)),
            (3, unless_added(self.sequence)),
            (4, unless_added(self.file_sequence)),
            (2, self.file.record(partition)),
        ])
    }
}

impl DataFile {
    fn of_record(mut record: Item) -> Option<Self> {
        fn map<T>(list: Item, key: i32, value: fn(Item) -> Option<T>) -> BTreeMap<i32, T> {
            let pair = |mut pair: Item| pair.take(key).number().zip(value(pair.take(key + 1)));
            list.items().into_iter().filter_map(pair).collect()
        }
        fn numbers<T: TryFrom<i128>>(list: Item) -> Option<Vec<T>> {
            list.items().into_iter().map(Item::number).collect()
        }
        Some(Self {
            content: *CONTENTS.get(record.take(134).number().unwrap_or(0usize))?,
            path: record.take(100).text()?,
            format: record.take(101).text()?,
            partition: record.take(102).items().into_iter().map(Item::value).collect(),
            records: record.take(103).number()?,
            size: record.take(104).number()?,
            column_sizes: map(record.take(108), 117, Item::number),
            value_counts: map(record.take(109), 119, Item::number),
            null_counts: map(record.take(110), 121, Item::number),
            nan_counts: map(record.take(137), 138, Item::number),
            lower_bounds: map(record.take(125), 126, Item::bytes),
            upper_bounds: map(record.take(128), 129, Item::bytes),
            key_metadata: record.take(131).bytes(),
            split_offsets: numbers(record.take(132)).unwrap_or_default(),
            equality_ids: numbers(record.take(135))?,
            sort_order_id: record.take(140).number(),
            referenced_file: record.take(143).text(),
            vector: record.take(144).number().zip(record.take(145).number()),
        })
    }

    fn record(&self, partition: &[PartitionField]) -> Item {
        fn map<T: Clone>(map: &BTreeMap<i32, T>, key: i32, item: fn(T) -> Item) -> Item {
            let pair = |(id, value): (&i32, &T)| {
                Item::Record(vec![(key, Item::of_number(*id)), (key + 1, item(value.clone()))])
            };
            Item::List(map.iter().map(pair).collect())
        }
        fn numbers<T: Copy + Into<i128>>(list: &[T]) -> Item {
            let items = list.iter().map(|number| Item::of_number(*number));
            if list.is_empty() { Item::Null } else { Item::List(items.collect()) }
        }
        let values = partition.iter().zip(&self.partition);
        let values =
            values.map(|(field, value)| (field.field_id, maybe(value.clone(), Item::Value)));
        Item::Record(vec![
            (134, Item::of_number(self.content as u8)),
            (100, Item::of_bytes(&self.path)),
            (101, Item::of_bytes(&self.format)),
            (102, Item::Record(values.collect())),
            (103, Item::of_number(self.records)),
            (104, Item::of_number(self.size)),
            (108, map(&self.column_sizes, 117, Item::of_number)),
            (109, map(&self.value_counts, 119, Item::of_number)),
            (110, map(&self.null_counts, 121, Item::of_number)),
            (137, map(&self.nan_counts, 138, Item::of_number)),
            (125, map(&self.lower_bounds, 126, Item::of_bytes)),
            (128, map(&self.upper_bounds, 129, Item::of_bytes)),
            (131, maybe(self.key_metadata.as_ref(), Item::of_bytes)),
            (132, numbers(&self.split_offsets)),
            (135, numbers(&self.equality_ids)),
            (140, maybe(self.sort_order_id, Item::of_number)),
            (143, maybe(self.referenced_file.as_ref(), Item::of_bytes)),
        ])
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Column, Schema, Spec, Transform};
    use super::*;

    #[test]
    fn manifests_come_back_and_no_damage_is_a_panic() {
        let kinds = [Type::Decimal(20, 2), Type::String, Type::Double, Type::Date, Type::Uuid];
        let fields = Vec::from_iter(
            (1..).zip(kinds).map(|(id, it)| Column::new(id, &format!("列 {id}"), it)),
        );
        let field = |it: &Column| PartitionField {
            name: it.name.clone(),
            transform: Transform::Identity,
            source_id: it.id,
            field_id: 999 + it.id,
        };
        let spec = Spec { spec_id: 0, fields: fields.iter().map(field).collect() };
        let schema = Schema { fields, ..Schema::default() };
        let metadata = Metadata::draft("/t", (&schema, 5), &spec, &BTreeMap::new()).unwrap();
        let snapshot = json!({"snapshot-id": 7, "sequence-number": 9, "timestamp-ms": 1});
        let snapshot = Snapshot::deserialize(snapshot).unwrap();

        let mut random = fastrand::Rng::with_seed(5);
        let mut entry = |number: i64| {
            let partition = [
                Value::Whole(random.i64(..).into()),
                Value::Bytes(random.char(..).to_string().into_bytes().into()),
                Value::Float(f64::from_bits(random.u64(..))),
                Value::Whole(random.i32(..).into()),
                Value::Bytes(random.u128(..).to_le_bytes().to_vec().into()),
            ];
            let file = DataFile {
                path: format!("/t/{number}"),
                partition: partition.map(|value| random.bool().then_some(value)).into(),
                records: random.u64(..1 << 40),
                lower_bounds: [(2, vec![random.u8(..)])].into(),
                ..DataFile::default()
            };
            let (status, sequence) =
                if number < 9 { (Status::Existing, number) } else { (Status::Added, 9) };
            Entry { status, snapshot_id: 7, sequence, file_sequence: sequence, spec_id: 0, file }
        };
        let entries: Vec<Entry> = (1..60).map(&mut entry).collect();
        let (bytes, manifest) =
            Manifest::write("/m".into(), &entries, &metadata, &snapshot).unwrap();
        let read = |bytes: &[u8]| {
            let mut found = Vec::new();
            let take = |entry| {
                found.push(entry);
                Ok(())
            };
            manifest.read(bytes, take).map(|()| found)
        };
        assert_eq!(read(&bytes).unwrap(), entries);
        let list = Manifest::write_list(std::slice::from_ref(&manifest), &snapshot).unwrap();
        assert_eq!(Manifest::read_list(&list).unwrap(), std::slice::from_ref(&manifest));
        for _ in 0..100 {
            assert!(read(&bytes[..random.usize(..bytes.len() - 16)]).is_err());
        }
    }
}
