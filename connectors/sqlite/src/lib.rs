//! SQLite, which is built into the program.

mod ddl;
mod decode;
mod definition;
mod native;
mod objects;
mod statements;
mod target;
mod types;

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use datax_arrow_engine::{Error, JobContext, LockFile, Registry, Result, Timing, resolve_path};
use datax_arrow_sql::connection::{
    Connection, Keys, OpenTransactions, Scan, Server, ServerOptions, Sink, SourceColumn, Step,
    TableFacts, Target, TargetSpec,
};
use datax_arrow_sql::database::lock;
use datax_arrow_sql::dialect::{Dialect, MarkerSql, Snapshots};
use datax_arrow_sql::products::Product;
use datax_arrow_sql::schema::quoted;
use datax_arrow_sql::url::Url;
use rusqlite::config::DbConfig;
use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, OpenFlags};

/// How long to wait for another program's lock.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// The files that this process writes. A snapshot of one would keep its own writer from committing.
static WRITTEN: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// The dialect, for the plugins of other crates that take its URLs.
pub static DIALECT: Dialect = Dialect {
    snapshots: Snapshots::Locking,
    schemas: Some((&definition::SqliteCatalog, &ddl::SqliteDdl)),
    markers: Some(MarkerSql::USUAL),
    tracks_runs: true,
    ..Dialect::basic(&["sqlite"], |url, options| Ok(Box::new(File::new(&url, options)?)))
};

static SQLITE: Product = Product {
    tested: "run against the real library",
    ..Product::native("sqlite", "SQLite", &DIALECT)
};

/// Adds the reader and the writer.
pub fn register(registry: &mut Registry) {
    SQLITE.register_reader(registry);
    SQLITE.register_writer(registry);
}

#[derive(Clone)]
struct File {
    path: String,
    writes: bool,
    foreign_keys: bool,
    may_create: bool,
}

impl File {
    fn new(url: &Url, options: ServerOptions) -> Result<Self> {
        let path = url.database.strip_prefix("file:").unwrap_or(&url.database).to_owned();
        if path.is_empty() || path == ":memory:" {
            return Err(Error::new("the URL names no file").help("write `jdbc:sqlite:shop.db`"));
        }
        if options.writes
            && let Ok(path) = std::fs::canonicalize(&path)
        {
            let mut written = lock(&WRITTEN);
            if !written.contains(&path) {
                written.push(path);
            }
        }
        Ok(Self {
            path,
            writes: options.writes,
            may_create: options.may_create,
            foreign_keys: url.flag("foreign_keys")? == Some(true),
        })
    }

    fn is_to_be_created(&self) -> bool {
        self.may_create && !std::path::Path::new(&self.path).exists()
    }

    fn is_written(&self) -> bool {
        std::fs::canonicalize(&self.path).is_ok_and(|path| lock(&WRITTEN).contains(&path))
    }

    /// The sizes and times of the file and of its write-ahead log, which any commit changes.
    fn fingerprint(&self) -> Option<String> {
        let path = std::fs::canonicalize(&self.path).ok()?;
        let describe = |metadata: std::fs::Metadata| {
            let time = metadata.modified().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?;
            (metadata.len() > 0).then(|| format!("{} {} ", metadata.len(), time.as_nanos()))
        };
        let log = std::fs::metadata(format!("{}-wal", path.display())).ok().and_then(describe);
        Some(describe(path.metadata().ok()?)? + &log.unwrap_or_default())
    }

    /// Never creates the file: a mistyped path must not become an empty database.
    fn open(&self, job: &JobContext) -> rusqlite::Result<rusqlite::Connection> {
        let access = if self.writes {
            OpenFlags::SQLITE_OPEN_READ_WRITE
        } else {
            OpenFlags::SQLITE_OPEN_READ_ONLY
        };
        let mut database = rusqlite::Connection::open_with_flags(
            if self.is_to_be_created() { ":memory:" } else { &self.path },
            access | OpenFlags::SQLITE_OPEN_NO_MUTEX,
        )?;
        database.busy_timeout(BUSY_TIMEOUT)?;
        // Or a misspelt "column" would be read as text.
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, self.foreign_keys)?;
        let job = job.clone();
        database.progress_handler(1 << 20, Some(move || job.check_cancelled().is_err()))?;
        database.execute_batch("SELECT 1 FROM sqlite_schema LIMIT 0")?;
        Ok(database)
    }
}

impl Server for File {
    fn connect(&self, job: &JobContext) -> Result<Box<dyn Connection>> {
        let database = self.open(job).map_err(failed)?;
        Ok(Box::new(Session {
            database,
            file: self.clone(),
            job: job.clone(),
            write_lock: None,
            lock_file: None,
            fingerprint: None,
        }))
    }

    fn create(&self) -> Result<bool> {
        let is_new = self.is_to_be_created();
        if is_new {
            std::fs::File::create_new(&self.path).map_err(|error| {
                Error::new(format!("cannot create {}: {error}", self.path))
                    .help("give a path in a folder that this user may write to")
            })?;
        }
        Ok(is_new)
    }
}

struct Session {
    database: rusqlite::Connection,
    file: File,
    job: JobContext,
    /// Holds off writers while other connections join a snapshot.
    write_lock: Option<rusqlite::Connection>,
    lock_file: Option<LockFile>,
    /// That of the file when the snapshot began.
    fingerprint: Option<String>,
}

impl Session {
    /// A long statement is interrupted when the job stops, which is no error of its own.
    fn failed(&self, error: rusqlite::Error) -> Error {
        self.job.check_cancelled().err().unwrap_or_else(|| failed(error))
    }

    fn rows(&self, sql: &str) -> Result<Vec<Vec<Option<String>>>> {
        let _timing = Timing::of(sql);
        let read = || {
            let mut statement = self.database.prepare(sql)?;
            let width = statement.column_count();
            let texts = |row: &rusqlite::Row<'_>| {
                (0..width).map(|at| Ok(text_of(row.get_ref(at)?))).collect()
            };
            statement.query_map([], texts)?.collect::<rusqlite::Result<_>>()
        };
        read().map_err(|error| self.failed(error))
    }

    fn number(&self, sql: &str) -> Option<u64> {
        self.database.query_row(sql, [], |row| row.get::<_, i64>(0)).ok()?.try_into().ok()
    }
}

impl Connection for Session {
    fn execute(&mut self, sql: &str) -> Result<()> {
        let _timing = Timing::of(sql);
        self.database.execute_batch(sql).map_err(|error| self.failed(error))
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Vec<Option<String>>>> {
        self.rows(sql)
    }

    /// A target that was written inside the transaction has switched the waiting off.
    fn transact(&mut self, step: Step) -> Result<()> {
        self.database.busy_timeout(BUSY_TIMEOUT).map_err(failed)?;
        self.execute(&step.statements().join("; "))
    }

    fn literal(&self, text: &str) -> String {
        quoted(text, '\'')
    }

    fn describe(&mut self, query: &str) -> Result<Vec<SourceColumn>> {
        decode::describe(&self.database, query).map_err(|error| self.failed(error))
    }

    fn scan(&mut self, scan: &Scan<'_>, sink: &mut Sink<'_>) -> Result<()> {
        decode::scan(self, scan, sink)
    }

    fn inspect(&mut self, table: &str) -> Result<TableFacts> {
        // A view or a table `WITHOUT ROWID` fails here, and is read as one task.
        let Some(rows) = self.number(&format!(
            "SELECT (SELECT MAX(_rowid_) FROM {table}) - (SELECT MIN(_rowid_) FROM {table})"
        )) else {
            return Ok(TableFacts::default());
        };
        let name = self.literal(table.trim_matches(['"', '`', '[', ']']));
        let bytes = self.number(&format!(
            "SELECT pgsize FROM dbstat WHERE name = {name} COLLATE NOCASE AND aggregate = TRUE"
        ));
        // Ids may have gaps, and no row is smaller than a byte.
        let rows = Some(rows).filter(|rows| Some(*rows) < bytes);
        Ok(TableFacts {
            bytes,
            rows,
            key: Some("_rowid_".to_owned()),
            lacks_snapshots: self.file.is_written(),
            ..TableFacts::default()
        })
    }

    fn sample_keys(
        &mut self,
        Keys { table, column, condition }: &Keys<'_>,
        share: f64,
    ) -> Result<Vec<String>> {
        const CHANCES: u32 = 1 << 30;
        let chosen =
            format!("(random() & {}) < {}", CHANCES - 1, (share * f64::from(CHANCES)).ceil());
        // `quote` ends a text at its first NUL.
        let is_plain = format!("length(quote({column})) < 200 AND instr({column}, char(0)) = 0");
        let sql = format!(
            "SELECT quote({column}) FROM {table} WHERE {condition} AND {chosen} AND {is_plain} ORDER BY {column}"
        );
        Ok(self.rows(&sql)?.into_iter().flatten().flatten().collect())
    }

    /// Times are text or numbers, and text may have an offset.
    fn sortable_time(&self, column: &str) -> Option<String> {
        Some(format!("strftime('%Y-%m-%d %H:%M:%f', {column}, 'auto')"))
    }

    /// There is one writer at a time, whose ids come after all that are committed.
    fn open_transactions(&mut self) -> Result<OpenTransactions> {
        Ok(OpenTransactions::None)
    }

    /// Only `AUTOINCREMENT` keeps a counter, and only for the primary key.
    fn last_id(&mut self, table: &str, column: &str) -> Result<Option<i128>> {
        let [table, column] =
            [table, column].map(|it| self.literal(it.trim_matches(['"', '`', '[', ']'])));
        let sql = format!(
            "SELECT seq FROM sqlite_sequence s, pragma_table_info(s.name) c
             WHERE s.name = {table} COLLATE NOCASE AND c.name = {column} COLLATE NOCASE AND c.pk"
        );
        Ok(self.number(&sql).map(i128::from))
    }

    fn try_lock(&mut self, name: u64) -> Result<bool> {
        let file = resolve_path(self.file.path.as_ref());
        match LockFile::try_take(file.with_added_extension(format!("{name:016x}.lock"))) {
            Ok(lock_file) => self.lock_file = lock_file,
            // The database cannot be written either, which the writer will explain.
            Err(_) => return Ok(true),
        }
        Ok(self.lock_file.is_some())
    }

    fn share_snapshot(&mut self, _: &[&str]) -> Result<String> {
        let lock = File { writes: true, ..self.file.clone() }.open(&self.job).map_err(failed)?;
        lock.execute_batch("BEGIN IMMEDIATE").map_err(failed)?;
        self.write_lock = Some(lock);
        Ok(String::new())
    }

    fn join_snapshot(&mut self, _: &str) -> Result<()> {
        self.fingerprint = self.file.fingerprint();
        self.execute("BEGIN; SELECT COUNT(*) FROM sqlite_schema")
    }

    fn fingerprint(&mut self, _: &str) -> Result<Option<String>> {
        Ok(self.fingerprint.clone())
    }

    fn target(&mut self, spec: &TargetSpec<'_>) -> Result<Box<dyn Target + '_>> {
        Ok(Box::new(target::Table::open(self, spec)?))
    }
}

fn text_of(value: ValueRef<'_>) -> Option<String> {
    match value {
        ValueRef::Null => None,
        ValueRef::Integer(number) => Some(number.to_string()),
        ValueRef::Real(number) => Some(number.to_string()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
            Some(String::from_utf8_lossy(bytes).into_owned())
        }
    }
}

fn failed(error: rusqlite::Error) -> Error {
    let cause = match &error {
        // Its own text repeats the whole statement.
        rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
        other => other.to_string(),
    };
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Error::conflict(cause)
            .help("run the job when no other program uses the file, or switch it to WAL mode"),
        Some(ErrorCode::CannotOpen | ErrorCode::NotADatabase) => {
            Error::new(cause).help("give the path of an SQLite file that exists")
        }
        _ if cause.starts_with("no such") => Error::new(cause).help("check its name in the job"),
        _ => Error::new(cause),
    }
}
