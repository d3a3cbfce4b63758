//! What a task that has finished tells the job's commit.

use serde::{Deserialize, Serialize};

/// Where a task's rows went. Journals and plans store it as `null` or `true`.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(from = "Option<bool>", into = "Option<bool>")]
pub(crate) enum Receipt {
    /// To the target table itself.
    Direct,
    /// To a staging table.
    Staged,
}

impl From<Option<bool>> for Receipt {
    fn from(stored: Option<bool>) -> Self {
        if stored.is_some() { Self::Staged } else { Self::Direct }
    }
}

impl From<Receipt> for Option<bool> {
    fn from(receipt: Receipt) -> Self {
        match receipt {
            Receipt::Direct => None,
            Receipt::Staged => Some(true),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Receipt;

    #[test]
    fn a_receipt_keeps_its_stored_form() {
        for (receipt, stored) in [(Receipt::Direct, "null"), (Receipt::Staged, "true")] {
            assert_eq!(serde_json::to_string(&receipt).unwrap(), stored);
            assert_eq!(serde_json::from_str::<Receipt>(stored).unwrap(), receipt);
        }
    }
}
