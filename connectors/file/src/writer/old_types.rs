//! Gives new files the types of those that stay in the folder, since readers take one file's for all.

use arrow::datatypes::{DataType, SchemaRef};
use datax_arrow_engine::{JobContext, Logical, Result, Want, Wants};

use super::{FileWriter, MatchFiles, WriteMode, data_files};
use crate::stored_file::StoredFile;

impl FileWriter {
    /// Changes `wants`, which are for the `offered` columns, where an old file has another type.
    pub(super) fn keep_old_types(
        &self,
        offered: &SchemaRef,
        wants: &mut Wants,
        job: &JobContext,
    ) -> Result<()> {
        let keeps_old_files = matches!(
            self.target.layout.write_mode,
            WriteMode::Append | WriteMode::OverwritePartitions
        );
        let owns_folder = self.target.names.matching == MatchFiles::Format;
        let has_logical_types = offered
            .fields()
            .iter()
            .any(|field| Logical::of(field).is_some_and(|it| it != Logical::FromJson));
        if !keeps_old_files || !(owns_folder || has_logical_types) {
            return Ok(());
        }
        let Some(entry) = data_files::find_one(&self.folder, &self.target)? else { return Ok(()) };
        let file = StoredFile::new(self.folder.store.clone(), entry);
        let old = self.format.read_back(job)?.schema(&[file.as_source()], job)?;
        for (field, want) in offered.fields().iter().zip(&mut wants.columns) {
            let Some((_, stored)) = old.column_with_name(field.name()) else { continue };
            let is_text = *stored.data_type() == DataType::Utf8 && Logical::of(stored).is_none();
            let (new, stored) = (want.data_type().unwrap_or(field.data_type()), stored.data_type());
            let is_partition = self.target.layout.partition_by.contains(field.name());
            let was_plain_text =
                is_text && Logical::of(field).is_some() && (*want == Want::Any || new.is_nested());
            let differs = owns_folder && new != stored && is_plain(new) && is_plain(stored);
            if (was_plain_text || differs) && !is_partition {
                *want = Want::Exactly(stored.clone());
            }
        }
        Ok(())
    }
}

/// The types that are guessed from text, or that a source widens.
fn is_plain(data_type: &DataType) -> bool {
    use DataType::*;
    data_type.is_numeric() || matches!(data_type, Boolean | Utf8 | Date32 | Timestamp(..))
}
