//! A folder as a log of changes, to which each window adds its files.

use arrow::datatypes::Schema;
use datax_arrow_engine::changes::Phase;
use datax_arrow_engine::{ChangeTarget, Error, JobContext, Mirror, Result};

use super::{FileWriter, WriteMode};

impl ChangeTarget for FileWriter {
    fn mirror(&self) -> Option<&dyn Mirror> {
        None
    }
}

impl FileWriter {
    /// The job's `writeMode` is for the first load alone.
    pub(super) fn adopt_capture(&mut self, offered: &Schema, job: &JobContext) -> Result<()> {
        let Some(captured) = job.captured() else { return Ok(()) };
        let layout = &mut self.target.layout;
        if layout.single_file {
            return Err(Error::new(
                "a log of changes grows by new files, and cannot be a single one",
            )
            .help("write to a folder, as in `lake/`"));
        }
        captured.check_logged(offered, |_| true)?;
        if captured.phase != Phase::Load {
            (layout.write_mode, layout.generate_empty_file) = (WriteMode::Append, Some(false));
        }
        Ok(())
    }
}
