//! Gives several connections one snapshot, at a known place in the log.
//!
//! `LOCK TABLES` would do that too. But it can deadlock with a transaction that writes two of the
//! tables, and the server then rolls that transaction back.

use std::time::{Duration, Instant};

use datax_arrow_engine::{Error, Result, in_parallel};
use datax_arrow_sql::changes::LogSource;
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::rows;

use super::end_of_log;
use super::place::Place;

const ATTEMPTS_WITHOUT_LOCK: usize = 50;
const LOCK_TIMEOUT: Duration = Duration::from_secs(180);
/// While a flush waits for one of these, every other statement on its tables waits too.
const LONG_STATEMENTS: &str = "SELECT ID FROM information_schema.PROCESSLIST
    WHERE COMMAND IN ('Query', 'Execute') AND TIME > 1 AND ID <> CONNECTION_ID()";

type Connections = Vec<Box<dyn Connection>>;

/// Only MariaDB tells where in the log a snapshot is.
pub(super) fn needs_lock(connection: &mut dyn Connection) -> Result<bool> {
    Ok(own_place(connection)?.is_none())
}

fn own_place(connection: &mut dyn Connection) -> Result<Option<Place>> {
    match &rows::<2>(connection, "SHOW STATUS LIKE 'Binlog_snapshot_%'")?[..] {
        [[_, file], [_, at]] => {
            let at = at.parse().map_err(Error::new)?;
            Ok(Some(Place { file: file.clone(), at, file_time: 0 }))
        }
        _ => Ok(None),
    }
}

pub(super) fn take(source: &mut LogSource<'_>) -> Result<(Place, Connections)> {
    let count = source.job.channels();
    let connections = in_parallel(0..count, count, |_| source.database.connect(source.job))?;
    if needs_lock(source.connection)? {
        under_lock(source, connections)
    } else {
        without_lock(connections)
    }
}

/// All start at once, until no commit falls between them. On a busy server, ever fewer have to agree.
fn without_lock(mut connections: Connections) -> Result<(Place, Connections)> {
    let count = connections.len();
    for attempt in 0..=ATTEMPTS_WITHOUT_LOCK {
        let places = in_parallel(&mut connections, count, |connection| {
            connection.join_snapshot("")?;
            own_place(connection.as_mut())?
                .ok_or_else(|| Error::new("the server keeps no binary log"))
        })?;
        let agreeing = |place: &&Place| places.iter().filter(|other| other == place).count();
        let enough = count - count * attempt / ATTEMPTS_WITHOUT_LOCK;
        if let Some(place) = places.iter().max_by_key(agreeing).filter(|it| agreeing(it) >= enough)
        {
            let mut places = places.iter();
            connections.retain(|_| places.next() == Some(place));
            return Ok((place.clone(), connections));
        }
    }
    Err(Error::new("the job has no channel"))
}

/// The global read lock holds commits back, and does not wait for open transactions.
fn under_lock(
    source: &LogSource<'_>,
    mut connections: Connections,
) -> Result<(Place, Connections)> {
    let (mut locking, start) = (source.database.connect(source.job)?, Instant::now());
    locking.execute("SET lock_wait_timeout = 1")?;
    while let Some(obstacle) = try_lock(locking.as_mut())? {
        if start.elapsed() > LOCK_TIMEOUT {
            return Err(Error::new(format!("no snapshot could be taken: {obstacle}"))
                .help("run the job again when the source has no long statement"));
        }
        tracing::info!("waiting to take a snapshot: {obstacle}");
        source.job.sleep(Duration::from_secs(1))?;
    }
    let count = connections.len();
    in_parallel(&mut connections, count, |connection| connection.join_snapshot(""))?;
    Ok((end_of_log(locking.as_mut())?, connections))
}

/// Tells what is in the way, if anything is.
fn try_lock(connection: &mut dyn Connection) -> Result<Option<String>> {
    if let Some([id]) = rows(connection, LONG_STATEMENTS)?.pop() {
        return Ok(Some(format!("the connection {id} is running a long statement")));
    }
    match connection.execute("FLUSH LOCAL TABLES WITH READ LOCK") {
        Err(error) if error.message().contains("(error 1205)") => {
            Ok(Some("another connection holds a lock".to_owned()))
        }
        outcome => outcome.map(|()| None),
    }
}
