//! The server's errors, and what can be done about each.

use datax_arrow_engine::Error;

pub(super) const DUPLICATE_NAME: u16 = 1060;
pub(super) const DUPLICATE_KEY: [u16; 3] = [1022, 1062, 1586];
pub(super) const TABLE_DENIED: u16 = 1142;
pub(super) const COLUMN_DENIED: u16 = 1143;
pub(super) const NO_DEFAULT: u16 = 1364;
pub(super) const REFUSED_BY_GROUP: u16 = 3098;
/// Also what servers and proxies without prepared statements, or with too many, answer.
pub(super) const CANNOT_PREPARE: [u16; 4] = [1047, 1235, 1295, 1461];
pub(super) const CANNOT_LOAD_DATA: [u16; 7] = [1045, 1047, 1148, 1227, 1235, 3948, 4166];

const GROUP_KEY_REMEDY: &str = "give the table a primary key, and the engine InnoDB; for a new table, name the key \
    in `writeMode`, as in `update (id)`";
pub(super) const GROUP_LIMIT_REMEDY: &str = "raise `group_replication_transaction_size_limit`; or \
    in place of an overwrite, empty the table with `TRUNCATE` in a `preSql`, and append";

/// An error or a warning of the server's. The connection can still be used.
#[derive(Clone, Debug)]
pub(super) struct ServerError {
    pub code: u16,
    /// Empty for a warning, and before the login.
    pub state: String,
    pub message: String,
}

impl ServerError {
    /// `None` if it is no error packet. `ErrPacket` cannot read those sent before the handshake.
    pub fn parse(packet: &[u8]) -> Option<Self> {
        let [0xFF, low, high, rest @ ..] = packet else { return None };
        let (state, message) = match rest {
            [b'#', rest @ ..] if rest.len() >= 5 => rest.split_at(5),
            _ => (&[][..], rest),
        };
        let [state, message] = [state, message].map(|text| String::from_utf8_lossy(text).into());
        Some(Self { code: u16::from_le_bytes([*low, *high]), state, message })
    }

    /// Whether other rows would have been taken.
    pub fn is_about_a_row(&self) -> bool {
        // Bad data, a broken constraint, a view's check and a trigger's signal.
        const CLASSES: [&str; 4] = ["22", "23", "44", "45"];
        // Those that have the general state: text, partitions, checks, JSON and geometry.
        const CODES: [u16; 15] = [
            1118, 1265, 1300, 1301, 1366, 1369, 1526, 1748, 3037, 3157, 3643, 3819, 3854, 3988,
            4025,
        ];
        CODES.contains(&self.code) || CLASSES.iter().any(|class| self.state.starts_with(class))
    }
}

impl From<ServerError> for Error {
    fn from(ServerError { code, state, message }: ServerError) -> Self {
        let cause = format!("{message} (error {code})");
        let remedy = match code {
            // The last is a conflict with another member of a replication group.
            1205 | 1213 | 3058 | 3101 => return Self::conflict(cause),
            1040 | 1203 | 1226 => {
                return Self::busy(cause).help("lower `speed.channel`, or raise the limit");
            }
            1153 => "raise the server's `max_allowed_packet`",
            // Shutdown, a killed or idle session, and a cluster's node that is not ready.
            1047 | 1053 | 1927 | 4031 => return Self::busy(cause),
            _ if state.starts_with("08") => return Self::transient(cause),
            1045 | 1698 => "check `username` and `password`",
            1049 | 1046 => "check the database's name in the URL",
            1044 | 1130 | 1142 | 1143 | 1227 => "grant the privilege, or use another user",
            1054 | 1146 => "check its name in the job",
            1064 => "names are passed on as written: put a reserved word between backticks",
            1290 | 1792 | 1836 => "write to the primary server",
            REFUSED_BY_GROUP => GROUP_KEY_REMEDY,
            3100 | 3231 => GROUP_LIMIT_REMEDY,
            3159 => "allow TLS in the URL",
            1969 | 3024 => "raise the server's timeout, or leave `keepServerTimeouts` out",
            NO_DEFAULT => "add it to `column`, give it a default, or set `sql_mode` in `session`",
            _ => return Self::new(cause),
        };
        Self::new(cause).help(remedy)
    }
}

pub(super) fn garbled() -> Error {
    Error::new("the server's reply is not in the MySQL protocol").help("check the port in the URL")
}
