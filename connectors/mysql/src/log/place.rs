//! Places in the binary log, which is a series of numbered files.

use datax_arrow_engine::changes::LogPosition;
use datax_arrow_engine::{Error, Result};
use serde::{Deserialize, Serialize};

/// After the magic number.
const FIRST_EVENT: u64 = 4;
/// An offset has the file's number above so many bits.
const FILE_BITS: u32 = 40;

/// A target keeps it, so a field may be added only with a default.
#[derive(Clone, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Place {
    pub file: String,
    pub at: u64,
    /// When the file was begun, which tells it from a namesake after a reset or a failover.
    pub file_time: u32,
}

impl Place {
    pub fn offset(&self) -> Result<u64> {
        let number = self.file.rsplit('.').next().and_then(|digits| digits.parse::<u64>().ok());
        let number = number.filter(|number| *number < 1 << (63 - FILE_BITS));
        let number = number.ok_or_else(|| {
            Error::new(format!("the log's file {} has no number that fits", self.file))
        })?;
        Ok(number << FILE_BITS | self.at)
    }

    pub fn start_of_file(&self) -> Self {
        Self { at: FIRST_EVENT, ..self.clone() }
    }

    /// To go on from here, the log has to be read from `start`, where the oldest open XA transaction is.
    pub fn position(&self, name: &str, start: &Self) -> Result<LogPosition> {
        Ok(LogPosition {
            name: name.to_owned(),
            offset: self.offset()?,
            label: format!("{}:{}", self.file, self.at),
            detail: serde_json::to_value(start).map_err(Error::new)?,
        })
    }

    pub fn to_go_on_from(position: &LogPosition) -> Result<Self> {
        Self::deserialize(&position.detail)
            .map_err(|error| Error::new(format!("the target's position is corrupt: {error}")))
    }
}
