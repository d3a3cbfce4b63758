//! What Oracle's errors mean for a task.

use datax_arrow_engine::Error;
use datax_arrow_sql::connection::Refusal;
use oracledb::ErrorKind;

pub(super) fn failed(error: oracledb::Error) -> Error {
    let cause = error.to_string();
    match error.kind() {
        ErrorKind::DbError(error) => of_code(error.code(), first_line(&cause)),
        ErrorKind::ServerVersionNotSupported => Error::new("the driver needs Oracle 12.1 or later")
            .help("for 11g, use `rdbmsreader` and `rdbmswriter` with Oracle's ODBC driver"),
        ErrorKind::CallTimeoutExceeded => {
            Error::transient("the server did not answer in time").help("raise `timeout`")
        }
        ErrorKind::DeadConnection
        | ErrorKind::ListenerRefusedConnection(..)
        | ErrorKind::NotConnected
        | ErrorKind::StreamOperation
        | ErrorKind::UnableToRecover => {
            Error::transient(cause).help("check the address, and that the server runs")
        }
        _ => Error::new(cause),
    }
}

/// The rest is a link to the manual, or a PL/SQL stack.
fn first_line(message: &str) -> &str {
    message.lines().next().unwrap_or_default()
}

fn of_code(code: usize, cause: &str) -> Error {
    match code {
        // A lock, a deadlock, or a failure to serialise.
        54 | 60 | 8177 | 30006 => Error::conflict(cause),
        // A killed session, a server that starts or stops, or one that has no room.
        18 | 20 | 28 | 1012 | 1033 | 1034 | 1089 | 1092 | 3113 | 3114 | 3135 | 25408 => {
            Error::transient(cause)
        }
        904 | 942 => Error::new(cause).help("check its name in the job, and the user's rights"),
        1017 => Error::new(cause).help("check `username` and `password`"),
        1555 => Error::new(cause).help("raise the server's UNDO_RETENTION, or use more channels"),
        _ => Error::new(cause),
    }
}

/// The error as a refusal, if it is about a row. `names` are the columns, quoted.
pub(super) fn refusal(error: &oracledb::Error, names: &[String]) -> Option<Refusal> {
    let ErrorKind::DbError(error) = error.kind() else { return None };
    refusal_of(error.code(), error.message(), names)
}

fn refusal_of(code: usize, message: &str, names: &[String]) -> Option<Refusal> {
    let is_about_a_row = matches!(
        code,
        // Constraints, and a key for which there is no partition.
        1 | 1400 | 1402 | 1407 | 2290 | 2291 | 14300 | 14400..=14402
        // Values that are too large or malformed.
        | 1426 | 1438 | 1461 | 1465 | 1722 | 1830..=1878 | 12899 | 22835 | 31011 | 40441
        // What a trigger raises.
        | 20000..=20999
    );
    let reason = first_line(message).to_owned();
    let column = names.iter().position(|name| reason.contains(&format!(".{name}")));
    is_about_a_row.then_some(Refusal { reason, column })
}

#[cfg(test)]
mod tests {
    use datax_arrow_engine::ErrorKind;

    use super::*;

    #[test]
    fn only_an_error_about_a_row_is_a_refusal() {
        let names = [r#""ID""#.to_owned(), r#""NOTE""#.to_owned()];
        let message =
            r#"ORA-12899: value too large for column "HR"."T"."NOTE" (actual: 9, maximum: 5)"#;
        assert_eq!(refusal_of(12899, message, &names).unwrap().column, Some(1));
        assert!(refusal_of(1653, "ORA-01653: unable to extend table", &names).is_none());
        assert_eq!(
            [60, 3113, 1653].map(|code| of_code(code, "").kind()),
            [ErrorKind::Conflict, ErrorKind::Transient, ErrorKind::Fatal]
        );
    }
}
