//! Tells from an error's SQLSTATE whether a row, the moment or the job is at fault.

use datax_arrow_engine::Error;
use datax_arrow_sql::connection::{ROW_SECURITY_REMEDY, Refusal, TargetColumn};

use super::protocol::Body;

pub(super) const STANDBY_REMEDY: &str =
    "turn on `hot_standby_feedback` on the standby, or read the primary";

/// How PgBouncer, which has one code for all, words the faults that pass.
const POOLER_IS_BUSY: [&str; 10] = [
    "no more connections allowed",
    "query_wait_timeout",
    "client_login_timeout",
    "shutting down",
    "server conn crashed",
    "server login has been failing",
    "cannot connect to server",
    "connect failed",
    "database does not allow connections",
    "admin forced disconnect",
];

/// The fields of an error message. One that the server leaves out is empty.
#[derive(Clone, Default)]
pub(super) struct ServerError {
    pub code: String,
    pub ends_session: bool,
    message: String,
    detail: String,
    hint: String,
    context: String,
    column: String,
    constraint: String,
    routine: String,
}

impl ServerError {
    pub fn parse(mut body: Body<'_>) -> Result<Box<Self>, Error> {
        let mut error = Box::<Self>::default();
        while let [letter @ 1..=u8::MAX] = body.bytes()? {
            let text = body.text()?;
            match letter {
                // The first is in the server's language, and old servers lack the second.
                b'S' | b'V' => error.ends_session |= text == "FATAL" || text == "PANIC",
                b'C' => error.code = text,
                b'M' => error.message = text,
                b'D' => error.detail = text,
                b'H' => error.hint = text,
                b'W' => error.context = text,
                b'c' => error.column = text,
                b'n' => error.constraint = text,
                b'R' => error.routine = text,
                _ => {}
            }
        }
        error.ends_session |= error.is_of_busy_pooler();
        Ok(error)
    }

    fn is_of_busy_pooler(&self) -> bool {
        self.code == "08P01" && POOLER_IS_BUSY.iter().any(|words| self.message.contains(words))
    }
}

/// Why a request failed, with the server's answer kept for those who look into it.
#[derive(Clone)]
pub(super) enum Failure {
    Server(Box<ServerError>),
    Other(Error),
}

pub(super) type Reply<T> = Result<T, Failure>;

impl Failure {
    pub fn code(&self) -> Option<&str> {
        match self {
            Self::Server(error) => Some(&error.code),
            Self::Other(_) => None,
        }
    }

    /// Whether the server has refused a statement, and takes further ones.
    pub fn is_about_the_statement(&self) -> bool {
        matches!(self, Self::Server(error) if !error.ends_session)
    }

    /// What the server holds against a row, or else the error that this is.
    pub fn into_refusal(self, columns: &[TargetColumn]) -> Result<Refusal, Error> {
        let Self::Server(error) = &self else { return Err(self.into()) };
        let parsed =
            error.context.lines().find(|line| line.starts_with("COPY ")).and_then(|line| {
                let name = line.split_once(", column ")?.1;
                let is_named = |rest: &str| rest.is_empty() || rest.starts_with(": ");
                columns
                    .iter()
                    .position(|column| name.strip_prefix(&column.name).is_some_and(is_named))
            });
        let code = error.code.as_str();
        let is_about_a_row = match code.get(..2).unwrap_or("") {
            "22" => code != "22P04",
            // A key twice in one statement, constraints, check options, and what triggers raise.
            "21" | "23" | "44" | "P0" => true,
            // A value too large for an index.
            "54" => !error.constraint.is_empty() || error.message.contains("row"),
            // Row-level security, and input functions that have codes of their own.
            "42" | "XX" => parsed.is_some() || error.routine == "ExecWithCheckOptions",
            _ => false,
        };
        if !is_about_a_row {
            return Err(self.into());
        }
        let key =
            error.detail.strip_prefix("Key (").and_then(|rest| Some(rest.split_once(")=")?.0));
        let name = Some(error.column.as_str())
            .filter(|name| !name.is_empty())
            .or(key.map(|key| key.trim_matches('"')));
        let column = columns.iter().position(|column| Some(column.name.as_str()) == name);
        Ok(Refusal { reason: cause(error), column: column.or(parsed) })
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let answer = match failure {
            Failure::Server(answer) => answer,
            Failure::Other(error) => return error,
        };
        let (code, cause) = (answer.code.as_str(), cause(&answer));
        let error = match code {
            "40001" | "40P01" | "55P03" => Self::conflict(cause),
            "53300" | "57P01" | "57P02" | "57P03" => Self::busy(cause),
            "08P01" if answer.is_of_busy_pooler() => Self::busy(cause),
            "08P01" => Self::new(cause),
            _ if code.starts_with("08") => Self::transient(cause),
            _ => Self::new(cause),
        };
        match remedy(&answer).unwrap_or(&answer.hint) {
            "" => error,
            remedy => error.help(remedy),
        }
    }
}

fn cause(answer: &ServerError) -> String {
    match answer.detail.trim_end_matches('.') {
        "" => answer.message.clone(),
        detail => format!("{}: {detail:.200}", answer.message),
    }
}

fn remedy(answer: &ServerError) -> Option<&'static str> {
    Some(match answer.code.as_str() {
        "28P01" => "check `username` and `password`",
        "28000" => {
            "check `username`, and that pg_hba.conf lets it in from here with this `sslmode`"
        }
        "3D000" => "check the database's name in the URL",
        "42P01" | "3F000" => "check its name and schema; a name with capitals needs double quotes",
        "42703" if answer.hint.is_empty() => {
            "check its name; one with capitals needs double quotes"
        }
        "42P10" => "give the key in `writeMode` a unique index, or name one that has it",
        "42501" if answer.routine == "check_enable_rls" => ROW_SECURITY_REMEDY,
        "42501" => "grant the privilege, or log in as a user who has it",
        "08P01" if answer.is_of_busy_pooler() => {
            "lower `speed.channel`, or give the pooler more connections to the server"
        }
        "08P01" if answer.message.contains("unsupported startup parameter") => {
            "a pooler takes no `options` in the URL: write each as a `SET` in `session`"
        }
        "53300" => "lower `speed.channel`, or raise the connection limit",
        "57014" | "25P03" | "25P04" | "57P05" => {
            "if a timeout ended it, remove `keepServerTimeouts` or raise the timeout"
        }
        "40001" | "40P01" | "57P04" if answer.message.contains("recovery") => STANDBY_REMEDY,
        "0A000" if answer.message.contains("unlogged") => {
            "a standby has no rows of an unlogged table: leave it out with `--exclude` (in a job, \
             `excludeTables`), or read the primary"
        }
        _ => return None,
    })
}
