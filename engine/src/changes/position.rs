//! How far a table has come in its source's log. It is the state of a watermark, which the target
//! commits with the rows.
//!
//! Later releases must read what this one writes. Add a field only with a default, and raise
//! [`VERSION`] for anything that an earlier release would misread.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::{Error, Result, Watermark};

const VERSION: u64 = 1;

/// A place between two transactions.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LogPosition {
    /// The name under which the source keeps its log for this job.
    pub name: String,
    /// The transactions that commit here or later are yet to come.
    pub offset: u64,
    /// The same as the source's own tools show it.
    pub label: String,
    /// Whatever else the source needs to go on from here.
    pub detail: Json,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TablePosition {
    version: u64,
    pub log: LogPosition,
    /// The table as its reader has last seen it.
    pub definition: Json,
    /// The table as it was copied, once its defaults or constraints have changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copied_definition: Option<Json>,
    /// The hash of the job's transformers.
    pub transformers: String,
    /// Whether the target is known to be empty rightly.
    pub is_empty: bool,
    /// Whether a log of changes has got all rows again, and does not yet say that the old ones are void.
    pub lacks_truncate: bool,
}

impl TablePosition {
    pub fn new(log: LogPosition, definition: Json, transformers: String) -> Self {
        Self {
            version: VERSION,
            log,
            definition,
            copied_definition: None,
            transformers,
            is_empty: false,
            lacks_truncate: false,
        }
    }

    pub fn of(watermark: &Watermark) -> Result<Self> {
        match watermark.state["version"].as_u64() {
            Some(version) if version > VERSION => {
                Err(Error::new(format!("the target's position has version {version}"))
                    .help("run the job with the newer release that has written it"))
            }
            _ => watermark.parse(),
        }
    }

    pub fn to_watermark(&self) -> Result<Watermark> {
        Watermark::new(self.log.label.clone(), self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_1: &str = r#"{"version": 1, "definition": {"key": ["id"]}, "transformers": "00",
        "log": {"name": "datax_arrow_1", "offset": 23803720, "label": "0/16B3748", "detail": null},
        "isEmpty": false, "lacksTruncate": true}"#;

    #[test]
    fn version_1_opens_whole_and_a_later_one_is_refused() {
        let mut state: Json = serde_json::from_str(VERSION_1).unwrap();
        let position = TablePosition::of(&Watermark::new("", &state).unwrap()).unwrap();
        assert_eq!((position.log.offset, position.lacks_truncate), (0x16B_3748, true));
        assert_eq!(position.to_watermark().unwrap().state, state);
        state["version"] = 2.into();
        let error = TablePosition::of(&Watermark::new("", &state).unwrap()).unwrap_err();
        assert!(error.message().contains("version 2"));
    }
}
