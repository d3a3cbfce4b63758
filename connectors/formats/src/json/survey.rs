//! Finds the keys and the types of JSON records before the job starts.

use std::collections::HashSet;
use std::io::Read;

use crate::read_ahead;
use arrow::datatypes::SchemaRef;
use datax_arrow_engine::json_parts::each_part;
use datax_arrow_engine::{Error, JobContext, Result, Scan, Source, nearest, positional_name};
use indexmap::{IndexMap, IndexSet};

use super::extract::Picker;
use super::path::{JsonPath, Step};
use super::read::{JsonRead, Place, reason};
use super::records::{each_item, each_line};
use super::shape::Shape;
use crate::SourceFile;
use crate::column::ColumnSource;
use crate::text_rows::{Held, Inference, Row};

/// Keys and types first come from this much of the first files.
const SAMPLE_BYTES: usize = 4 << 20;
const SAMPLE_FILES: usize = 16;
const MAX_KEYS: usize = 10_000;

/// The records that keys and types are found from. Each has its text from every array.
enum Records<'a> {
    Sample(Vec<Vec<String>>),
    All(&'a [&'a dyn SourceFile]),
}

/// The keys of the records of one array.
#[derive(Default)]
struct Keys {
    /// In the order in which they first appear.
    all: IndexSet<String>,
    /// In lower case, those that one record has in two spellings.
    twins: HashSet<String>,
}

impl JsonRead {
    pub(super) fn survey(
        &mut self,
        files: &[&dyn SourceFile],
        job: &JobContext,
    ) -> Result<SchemaRef> {
        let sources = self.columns.sources();
        let mut places = self.places_of(&sources, files[0], job)?;
        let takes_all = sources.contains(&ColumnSource::All);
        let is_guessed = self.columns.entries.iter().any(|entry| entry.declared.is_none());
        job.guesses().note_guessing();
        let records = match job.guesses().scan() {
            Scan::Everything if is_guessed => Records::All(files),
            Scan::Names if takes_all => Records::All(files),
            _ => {
                let (sample, is_whole) = self.sample(files, job)?;
                if is_guessed && !is_whole {
                    job.guesses().note_sample(takes_all);
                }
                Records::Sample(sample)
            }
        };
        let keys = self.keys(&records, job)?;
        for (places, _) in
            places.iter_mut().zip(&sources).filter(|(_, it)| **it == ColumnSource::All)
        {
            let array = places[0].array;
            self.closed_array = Some(array);
            *places = keys[array].columns().map(|paths| Place { array, paths }).collect();
        }
        self.places = places.iter().flatten().cloned().collect();
        self.pickers = self.make_pickers(|_| false);

        let (seen, has_records) = self.infer(&records, files[0], job)?;
        let (mut seen, mut found) = (seen.into_iter().enumerate(), Vec::new());
        for (at, places) in places.iter().enumerate() {
            let mut columns = Vec::new();
            for (Place { array, paths }, (column, inference)) in places.iter().zip(&mut seen) {
                if has_records && !inference.has_values() {
                    check_absent(&paths[0], &keys[*array].all, job)
                        .map_err(|error| error.key(format!("column[{at}]")))?;
                }
                columns.push((
                    paths[0].name().map_or_else(|| positional_name(column), str::to_owned),
                    inference,
                ));
            }
            found.push(columns);
        }
        self.columns.is_json = true;
        self.columns.settle(found, files, job)
    }

    /// For each of `sources`, where its values are. The one for all keys has only its array yet.
    fn places_of(
        &mut self,
        sources: &[ColumnSource],
        first: &dyn SourceFile,
        job: &JobContext,
    ) -> Result<Vec<Vec<Place>>> {
        // Where the document is itself the list of records, paths start at a record.
        let is_one_object = !self.is_lines && self.is_one_object(first, job)?;
        self.arrays.clear();
        let mut places = Vec::new();
        for (at, source) in sources.iter().enumerate() {
            let place = match source {
                ColumnSource::Name(path) if path.starts_with('$') => {
                    JsonPath::parse(path).and_then(|path| self.place(path, is_one_object))
                }
                ColumnSource::Name(key) => self.place(JsonPath::key(key), false),
                ColumnSource::All => self.place(JsonPath::default(), false),
                _ => {
                    places.push(Vec::new());
                    continue;
                }
            };
            let (array, path) = place.map_err(|error| error.key(format!("column[{at}]")))?;
            places.push(vec![Place { array, paths: vec![path] }]);
        }
        self.arrays.resize_with(self.arrays.len().max(1), Vec::new);
        Ok(places)
    }

    fn is_one_object(&self, file: &dyn SourceFile, job: &JobContext) -> Result<bool> {
        let mut top = Vec::new();
        self.each_text(file, |text, _| Ok(text.take(4096).read_to_end(&mut top).map(drop)?))?;
        let opening = top.iter().find(|byte| b"{[".contains(byte));
        Ok(opening == Some(&b'{') && self.sample(&[file], job)?.0.len() == 1)
    }

    /// Gives each path its array. In Addax's documents, a path without `[*]` names an array itself.
    fn place(&mut self, mut path: JsonPath, names_arrays: bool) -> Result<(usize, JsonPath)> {
        if self.is_lines && path.array.is_some() {
            return Err(Error::new("`[*]` gives many values for one line").help(
                "set `singleLine` to false if the file is one document with an array of rows",
            ));
        }
        if names_arrays && path.array.is_none() {
            path.array = Some(std::mem::take(&mut path.steps));
        }
        let array = path.array.clone().unwrap_or_default();
        let known = self.arrays.iter().position(|known| *known == array);
        self.arrays.extend(known.is_none().then_some(array));
        Ok((known.unwrap_or(self.arrays.len() - 1), path))
    }

    /// One for each array. `is_raw` tells the columns that take their values as JSON.
    pub(super) fn make_pickers(&self, is_raw: impl Fn(usize) -> bool) -> Vec<Picker> {
        let mut pickers: Vec<Picker> = self.arrays.iter().map(|_| Picker::default()).collect();
        for (column, Place { array, paths }) in self.places.iter().enumerate() {
            for path in paths {
                pickers[*array].add(&path.steps, column, is_raw(column));
            }
        }
        if let Some(array) = self.closed_array {
            pickers[array].is_closed = true;
        }
        pickers
    }

    /// Shows `visit` the records of `file` while it answers true. One that is no text is empty.
    fn each_record_of(
        &self,
        file: &dyn SourceFile,
        visit: &mut dyn FnMut(&[&str]) -> Result<bool>,
    ) -> Result<()> {
        let mut visit = |_, record: Result<&[&str], &[u8]>| visit(record.unwrap_or(&[""]));
        self.each_text(file, |text, name| match self.is_lines {
            true => each_line(text, &Source::lines(name, || 0), &mut visit),
            false => each_item(text, &self.arrays, &name, &mut visit),
        })
    }

    /// The first records of the first files, and whether those are all.
    fn sample(
        &self,
        files: &[&dyn SourceFile],
        job: &JobContext,
    ) -> Result<(Vec<Vec<String>>, bool)> {
        let (mut sample, mut is_whole) = (Vec::new(), files.len() <= SAMPLE_FILES);
        let first = &files[..files.len().min(SAMPLE_FILES)];
        read_ahead::each_file(first, read_ahead::head, job, |file| {
            let mut room = SAMPLE_BYTES / first.len();
            self.each_record_of(file, &mut |record| {
                room = room.saturating_sub(record.iter().map(|text| text.len() + 32).sum());
                sample.push(record.iter().map(|&text| text.to_owned()).collect());
                Ok(room > 0)
            })?;
            is_whole &= room > 0;
            Ok(true)
        })?;
        Ok((sample, is_whole))
    }

    fn each_record(
        &self,
        records: &Records<'_>,
        job: &JobContext,
        mut visit: impl FnMut(&[&str]) -> Result<()>,
    ) -> Result<()> {
        match records {
            Records::Sample(sample) => sample
                .iter()
                .try_for_each(|record| visit(&Vec::from_iter(record.iter().map(String::as_str)))),
            Records::All(files) => read_ahead::each_file(files, read_ahead::head, job, |file| {
                self.each_record_of(file, &mut |record| {
                    job.check_cancelled().and_then(|()| visit(record)).map(|()| true)
                })?;
                Ok(true)
            }),
        }
    }

    fn keys(&self, records: &Records<'_>, job: &JobContext) -> Result<Vec<Keys>> {
        let mut keys: Vec<Keys> = self.arrays.iter().map(|_| Keys::default()).collect();
        self.each_record(records, job, |record| {
            keys.iter_mut().zip(record).try_for_each(|(keys, text)| keys.add(text))
        })?;
        if keys.iter().any(|keys| keys.columns().count() < keys.all.len()) {
            self.each_record(records, job, |record| {
                keys.iter_mut().zip(record).for_each(|(keys, text)| keys.note_twins(text));
                Ok(())
            })?;
        }
        Ok(keys)
    }

    /// What the values of each column are, and whether there was any record.
    fn infer(
        &self,
        records: &Records<'_>,
        first: &dyn SourceFile,
        job: &JobContext,
    ) -> Result<(Vec<Inference>, bool)> {
        let mut seen = vec![(Inference::default(), Shape::default()); self.places.len()];
        let (mut row, mut count, mut faults, mut first_fault) = (Row::default(), 0, 0, None);
        self.each_record(records, job, |record| {
            count += 1;
            if let Err(error) = self.pick(record, &mut row) {
                faults += 1;
                first_fault.get_or_insert(error);
                return Ok(());
            }
            for (column, (inference, shape)) in seen.iter_mut().enumerate() {
                inference.observe(&row, column);
                match row.get(column).zip(row.held(column)) {
                    Some((json, Held::Typed)) => shape.observe(json),
                    Some((_, Held::AsText)) => shape.observe(r#""""#),
                    None => {}
                }
            }
            Ok(())
        })?;
        if let Some(fault) = first_fault.filter(|_| 2 * faults > count) {
            let cause =
                format!("{}, and {faults} of the first {count} records are dirty", reason(&fault));
            return Err(Error::new(cause).at(first.name()).help(
                "set `singleLine` to false if the file is one document, and check `encoding`",
            ));
        }
        let with_shape = |(inference, shape): (Inference, Shape)| match shape.is_nested {
            true => inference.nested(shape.data_type()),
            false => inference,
        };
        Ok((seen.into_iter().map(with_shape).collect(), count > 0))
    }
}

impl Keys {
    fn add(&mut self, record: &str) -> Result<()> {
        let (known, all) = (self.all.len(), &mut self.all);
        let note = |_, key: Option<&str>, _| {
            all.extend(key.filter(|key| !all.contains(*key)).map(str::to_owned));
            Ok(())
        };
        if each_part(record, note).is_err() {
            self.all.truncate(known);
        }
        match self.all.len() {
            ..=MAX_KEYS => Ok(()),
            _ => Err(Error::new(format!("the records have more than {MAX_KEYS} different keys"))
                .help("put keys that are data inside one member")),
        }
    }

    fn note_twins(&mut self, record: &str) {
        let mut seen = HashSet::new();
        // A record that is not JSON is dirty, whatever its keys are.
        let _ = each_part(record, |_, key, _| {
            self.twins.extend(key.and_then(|key| seen.replace(key.to_lowercase())));
            Ok(())
        });
    }

    /// The keys of each column. Those that differ only in letter case are one, unless they are twins.
    fn columns(&self) -> impl Iterator<Item = Vec<JsonPath>> {
        let mut columns: IndexMap<String, Vec<JsonPath>> = IndexMap::new();
        for key in &self.all {
            let name = Some(key.to_lowercase()).filter(|name| !self.twins.contains(name));
            columns.entry(name.unwrap_or(key.clone())).or_default().push(JsonPath::key(key));
        }
        columns.into_values()
    }
}

/// A key that the first records lack may be rare, unless they have one that is nearly the same.
fn check_absent(path: &JsonPath, keys: &IndexSet<String>, job: &JobContext) -> Result<()> {
    let name = path.name().unwrap_or_default();
    match &path.steps[..] {
        [Step::Key(key)] if keys.contains(key) => return Ok(()),
        [Step::Key(key), ..] if !keys.contains(key) => {
            let others = || keys.iter().map(String::as_str);
            if let Some(meant) = others().find(|other| other.trim().eq_ignore_ascii_case(key)) {
                let error = Error::new(format!("the records have no key `{key}`"));
                return Err(error.help(format!("did you mean `{meant}`?")));
            } else if let Some(meant) = nearest(key, others()) {
                job.warn(format!("the first records have no key `{key}`; did you mean `{meant}`?"));
                return Ok(());
            }
        }
        _ => {}
    }
    job.warn(format!("column `{name}` is null in all of the first records; check its path"));
    Ok(())
}
