//! What SQL Server's errors mean for a task.

use datax_arrow_engine::Error;
use tiberius::error::Error as Failure;

use super::identifier;
use super::types::Column;

pub(super) fn failed(error: Failure) -> Error {
    match error {
        Failure::Server(error) => of_code(error.code(), error.message()),
        Failure::Io { message, .. } => {
            Error::transient(message).help("check the address, and that the server runs")
        }
        Failure::Tls(cause) => Error::new(format!("TLS failed: {cause}")).help(
            "name the authority's certificate in `SSL_CERT_FILE`; a server without TLS 1.2 needs `;encrypt=never`",
        ),
        other => Error::new(other),
    }
}

/// The same while `columns` are read. The driver does not say in which of them it met bad text.
pub(super) fn failed_on(error: Failure, columns: &[Column]) -> Error {
    let is_suspect: fn(&&Column) -> bool = match &error {
        Failure::Protocol(cause) if cause.contains("UTF-16") => {
            |column| ["nchar", "nvarchar", "ntext", "xml"].contains(&column.kind())
        }
        Failure::Utf16 => |column| column.kind() == "ntext",
        Failure::Encoding(_) => |column| column.charset().is_some(),
        _ => return failed(error),
    };
    let names: Vec<String> =
        columns.iter().filter(is_suspect).map(|it| identifier(&it.name)).collect();
    Error::new(format!("a value of {} is not valid text", names.join(" or ")))
        .help("mend the value, or read the column through `CAST(name AS varbinary(max))`")
}

pub(super) fn of_code(code: u32, message: &str) -> Error {
    let cause = format!("{message} (error {code})");
    match code {
        // A deadlock, a lock timeout, or a conflict under snapshot isolation.
        1205 | 1222 | 3960 => Error::conflict(cause),
        // A killed session, a shutdown, and Azure's moving or throttling a database.
        596 | 6005 | 10928 | 10929 | 40197 | 40501 | 40613 | 49918..=49920 => Error::busy(cause),
        207 | 208 | 4060 => {
            Error::new(cause).help("check its name in the job, and the user's rights")
        }
        18456 => Error::new(cause).help("check `username` and `password`"),
        _ => Error::new(cause),
    }
}

/// The server's words, if it has refused a row.
pub(super) fn refusal(error: &Failure) -> Option<&str> {
    let Failure::Server(error) = error else { return None };
    // Nulls, constraints and keys; then values that are too large, and what a trigger raises.
    let is_about_a_row = matches!(
        error.code(),
        515 | 547 | 550 | 1946 | 2601 | 2627 | 220 | 232 | 511 | 2628 | 8115 | 8152 | 50_000..
    );
    is_about_a_row.then(|| error.message())
}
