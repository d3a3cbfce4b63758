//! `streamwriter`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use arrow::array::{Array, AsArray, RecordBatch, StringArray};
use arrow::datatypes::SchemaRef;
use datax_arrow_engine::convert::{Charset, TextRenderer};
use datax_arrow_engine::{
    Error, Guarantee, Input, JobContext, LoadPlan, PlannedLoad, Published, PublishedFile,
    Rejection, Rerun, Result, Tag, TaskLayout, Want, Wants, Writer, WriterAbilities,
    copy_permissions,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Params {
    /// Whether rows go to standard output. If not, they are only counted.
    print: bool,
    /// What stands between two values.
    field_delimiter: String,
    /// With `fileName`: the folder of a file that gets the rows instead.
    path: Option<PathBuf>,
    /// That file's name. It is replaced when the job succeeds.
    file_name: Option<String>,
    /// Accepted for DataX's sake: the output is always UTF-8, as there.
    encoding: Option<Charset>,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            print: true,
            field_delimiter: "\t".to_owned(),
            path: None,
            file_name: None,
            encoding: None,
        }
    }
}

pub(crate) struct StreamWriter {
    params: Params,
    file: Option<PathBuf>,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct StagedFile {
    hidden: PathBuf,
    file: PublishedFile,
}

impl StreamWriter {
    pub fn new(params: Params, job: &JobContext) -> Result<Self> {
        let file = params
            .path
            .as_ref()
            .zip(params.file_name.as_ref())
            .map(|(folder, name)| folder.join(name));
        file.iter().for_each(|file| job.uses_path(file));
        Ok(Self { params, file })
    }
}

impl Writer for StreamWriter {
    type Receipt = Option<StagedFile>;
    type Commit = Option<StagedFile>;

    fn abilities() -> WriterAbilities<Self> {
        WriterAbilities::none().with_load_plan()
    }

    fn init(&mut self, offered: &SchemaRef, _: &JobContext) -> Result<Wants> {
        let shown = self.params.print || self.file.is_some();
        let want = if shown { Want::Text } else { Want::Any };
        Ok(Wants::all(offered, want).or_ragged())
    }

    fn guarantee(&self) -> Guarantee {
        if self.file.is_some() { Guarantee::Staged } else { Guarantee::AppendOnly }
    }

    fn removals(&self, _: &JobContext) -> Result<Vec<String>> {
        Ok(self
            .file
            .iter()
            .filter(|file| file.exists())
            .map(|file| file.display().to_string())
            .collect())
    }

    fn write(&self, input: &mut Input<'_>) -> Result<Option<StagedFile>> {
        match &self.file {
            Some(file) => self.stage(file, input).map(Some),
            None if self.params.print => {
                let print = |lines: &[u8]| io::stdout().lock().write_all(lines);
                self.render(input, |lines| print(lines).map_err(failed("standard output")))
                    .map(|_| None)
            }
            None => {
                while input.next_batch()?.is_some() {}
                Ok(None)
            }
        }
    }

    fn seal(
        &self,
        receipts: Vec<Option<StagedFile>>,
        _: &JobContext,
    ) -> Result<Option<StagedFile>> {
        Ok(receipts.into_iter().flatten().next())
    }

    fn commit(&self, commit: Option<StagedFile>, _: &JobContext) -> Result<Published> {
        let mut published = Published::default();
        if let Some(StagedFile { hidden, file }) = commit {
            let replayed =
                !hidden.exists() && fs::metadata(&file.path).is_ok_and(|it| it.len() == file.bytes);
            if !replayed {
                if let Ok(old) = fs::metadata(&file.path) {
                    (published.deleted.files, published.deleted.bytes) = (1, old.len());
                }
                fs::rename(hidden, &file.path).map_err(failed(&file.path))?;
            }
            published.files.push(file);
        }
        Ok(published)
    }

    fn withdraw(&self, commit: Option<StagedFile>, _: &JobContext) -> Result<bool> {
        Ok(commit.is_none_or(|staged| staged.hidden.exists()))
    }

    fn abort(&self, receipts: Vec<Option<StagedFile>>, _: &JobContext) -> Result<()> {
        let left = receipts.into_iter().flatten().filter(|staged| staged.hidden.exists());
        left.map(|staged| staged.hidden).try_for_each(|hidden| Ok(fs::remove_file(hidden)?))
    }
}

impl PlannedLoad for StreamWriter {
    fn load_plan(&self) -> LoadPlan {
        let layout = if self.file.is_some() { TaskLayout::Single } else { TaskLayout::Free };
        LoadPlan { layout, rerun: Rerun::Replaces, ..LoadPlan::default() }
    }
}

impl StreamWriter {
    fn stage(&self, target: &Path, input: &mut Input<'_>) -> Result<StagedFile> {
        let path = target.display().to_string();
        let folder = target.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder).map_err(failed(&path))?;
        let hidden = tempfile::Builder::new()
            .suffix(".staged")
            .make_in(folder, |name| fs::File::create_new(name));
        let mut hidden = hidden.map_err(failed(&path))?;
        copy_permissions(target, hidden.path()).map_err(failed(&path))?;
        let file = PublishedFile { path: path.clone(), records: 0, bytes: 0 };
        input.will_stage(&Some(StagedFile { hidden: hidden.path().to_owned(), file }))?;
        let records = self.render(input, |lines| hidden.write_all(lines).map_err(failed(&path)))?;
        let bytes = hidden.as_file().metadata()?.len();
        hidden.as_file().sync_data().map_err(failed(&path))?;
        let hidden = hidden.into_temp_path().keep().map_err(Error::new)?;
        Ok(StagedFile { hidden, file: PublishedFile { path, records, bytes } })
    }

    /// Hands whole lines to `emit`, so that those of two tasks never mix. Gives their number.
    fn render(
        &self,
        input: &mut Input<'_>,
        mut emit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<u64> {
        let fields = input.schema().fields();
        let ragged = fields.iter().any(|field| Tag::of(field) == Some(Tag::Fields));
        let renderers =
            fields.iter().map(|field| TextRenderer::new(field, None, input.job().conventions()));
        let renderers = renderers.collect::<Result<Vec<_>>>()?;
        let (mut lines, mut count) = (Vec::new(), 0);
        while let Some(mut batch) = input.next_batch()? {
            lines.clear();
            if ragged {
                let rows = batch.records.column(0).as_list::<i32>();
                let values = rows.values().as_string();
                for ends in rows.value_offsets().windows(2) {
                    self.line((ends[0]..ends[1]).map(|at| (values, at as usize)), &mut lines);
                }
            } else {
                let (mut columns, rejections) = texts(&batch.records, &renderers)?;
                if !rejections.is_empty() {
                    batch = input.reject(&batch, rejections)?;
                    columns = texts(&batch.records, &renderers)?.0;
                }
                for row in 0..batch.num_rows() {
                    self.line(columns.iter().map(|column| (column, row)), &mut lines);
                }
            }
            emit(&lines)?;
            count += batch.num_rows() as u64;
        }
        Ok(count)
    }

    fn line<'a>(&self, cells: impl Iterator<Item = (&'a StringArray, usize)>, lines: &mut Vec<u8>) {
        for (index, (column, row)) in cells.enumerate() {
            if index > 0 {
                lines.extend(self.params.field_delimiter.as_bytes());
            }
            lines.extend(if column.is_null(row) { "null" } else { column.value(row) }.as_bytes());
        }
        lines.push(b'\n');
    }
}

fn texts(
    records: &RecordBatch,
    renderers: &[TextRenderer],
) -> Result<(Vec<StringArray>, Vec<Rejection>)> {
    let mut rejections = Vec::new();
    let columns = renderers.iter().zip(records.columns()).enumerate();
    let texts =
        columns.map(|(index, (renderer, column))| renderer.render(column, index, &mut rejections));
    Ok((texts.collect::<Result<_>>()?, rejections))
}

fn failed(target: &str) -> impl Fn(io::Error) -> Error {
    move |cause| Error::new(format!("cannot write to {target}: {cause}"))
}
