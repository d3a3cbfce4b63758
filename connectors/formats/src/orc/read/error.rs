//! The error for bytes that are not valid ORC.

use std::fmt::Display;

use datax_arrow_engine::Error;

pub(super) fn corrupt(cause: impl Display) -> Error {
    Error::new(format!("the ORC file is corrupt or unsupported: {cause}"))
        .help("check that the tool that wrote it can read it, and write or copy it again")
}
