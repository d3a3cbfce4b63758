//! Tells from an error's SQLSTATE whether a row, the moment or the job is at fault.

use std::error::Error as _;
use std::io;

use datax_arrow_engine::Error;
use datax_arrow_sql::connection::{ROW_SECURITY_REMEDY, Refusal, TargetColumn};
use tokio_postgres::error::DbError;

/// Why a request failed, with the server's answer kept for those who look into it.
#[derive(Clone)]
pub(super) enum Failure {
    Server(Box<DbError>),
    Other(Error),
}

pub(super) type Reply<T> = Result<T, Failure>;

impl Failure {
    pub fn code(&self) -> Option<&str> {
        match self {
            Self::Server(error) => Some(error.code().code()),
            Self::Other(_) => None,
        }
    }

    /// What the server holds against a row, or else the error that this is.
    pub fn into_refusal(self, columns: &[TargetColumn]) -> Result<Refusal, Error> {
        let Self::Server(error) = &self else { return Err(self.into()) };
        let (context, detail) = (error.where_().unwrap_or(""), error.detail().unwrap_or(""));
        let parsed = context.lines().find(|line| line.starts_with("COPY ")).and_then(|line| {
            let name = line.split_once(", column ")?.1;
            let is_named = |rest: &str| rest.is_empty() || rest.starts_with(": ");
            columns.iter().position(|column| name.strip_prefix(&column.name).is_some_and(is_named))
        });
        let code = error.code().code();
        let is_about_a_row = match code.get(..2).unwrap_or("") {
            "22" => code != "22P04",
            // A key twice in one statement, constraints, check options, and what triggers raise.
            "21" | "23" | "44" | "P0" => true,
            // A value too large for an index.
            "54" => error.constraint().is_some() || error.message().contains("row"),
            // Row-level security, and input functions that have codes of their own.
            "42" | "XX" => parsed.is_some() || error.routine() == Some("ExecWithCheckOptions"),
            _ => false,
        };
        if !is_about_a_row {
            return Err(self.into());
        }
        let key = detail.strip_prefix("Key (").and_then(|rest| Some(rest.split_once(")=")?.0));
        let name = error.column().or(key.map(|key| key.trim_matches('"')));
        let column = columns.iter().position(|column| Some(column.name.as_str()) == name);
        Ok(Refusal { reason: cause(error), column: column.or(parsed) })
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        if let Some(answer) = error.as_db_error() {
            return Self::Server(Box::new(answer.clone()));
        }
        let cause = error.source().map_or(error.to_string(), |source| format!("{error}: {source}"));
        let io = error.source().and_then(|source| source.downcast_ref::<io::Error>());
        Self::Other(match io.map(io::Error::kind) {
            _ if io.and_then(io::Error::get_ref).is_some_and(|e| e.is::<rustls::Error>()) => {
                Error::new(cause).help("check `sslmode` and `sslrootcert` in the URL")
            }
            Some(io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData) => Error::new(cause),
            None if !error.is_closed() => Error::new(cause),
            _ => Error::transient(cause).help("check the network, and the server's log"),
        })
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let answer = match failure {
            Failure::Server(answer) => answer,
            Failure::Other(error) => return error,
        };
        let (code, cause) = (answer.code().code(), cause(&answer));
        let error = match code {
            "40001" | "40P01" | "55P03" => Self::conflict(cause),
            "53300" | "57P01" | "57P02" | "57P03" => Self::transient(cause),
            _ if code.starts_with("08") && code != "08P01" => Self::transient(cause),
            _ => Self::new(cause),
        };
        match remedy(&answer).or(answer.hint()) {
            Some(remedy) => error.help(remedy),
            None => error,
        }
    }
}

fn cause(answer: &DbError) -> String {
    match answer.detail() {
        Some(detail) => format!("{}: {:.200}", answer.message(), detail.trim_end_matches('.')),
        None => answer.message().to_owned(),
    }
}

fn remedy(answer: &DbError) -> Option<&'static str> {
    Some(match answer.code().code() {
        "28P01" => "check `username` and `password`",
        "28000" => {
            "check `username`, and that pg_hba.conf lets it in from here with this `sslmode`"
        }
        "3D000" => "check the database's name in the URL",
        "42P01" | "3F000" => "check its name and schema; a name with capitals needs double quotes",
        "42703" if answer.hint().is_none() => {
            "check its name; one with capitals needs double quotes"
        }
        "42P10" => "give the key in `writeMode` a unique index, or name one that has it",
        "42501" if answer.routine() == Some("check_enable_rls") => ROW_SECURITY_REMEDY,
        "42501" => "grant the privilege, or log in as a user who has it",
        "53300" => "lower `speed.channel`, or raise the connection limit",
        "57014" | "25P03" | "25P04" | "57P05" => {
            "if a timeout ended it, remove `keepServerTimeouts` or raise the timeout"
        }
        "40001" if answer.message().contains("recovery") => {
            "turn on `hot_standby_feedback` on the standby, or read the primary"
        }
        _ => return None,
    })
}
