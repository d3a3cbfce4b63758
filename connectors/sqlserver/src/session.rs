//! One session, and the look-ups that reading and writing share.

use std::time::Duration;

use datax_arrow_engine::{Error, JobContext, Result};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::{group, rows};
use tiberius::Client;
use tokio::net::TcpStream;
use tokio_util::compat::Compat;

use super::failure::of_code;
use super::types::Column;
use super::{identifier, literal};

pub(super) type Tds = Client<Compat<TcpStream>>;

/// Without these the server may cut a value short and say nothing.
const SETTINGS: &str = "SET ANSI_WARNINGS ON; SET QUOTED_IDENTIFIER ON; SET TEXTSIZE 2147483647";

pub(super) struct Session {
    pub client: Tds,
    pub waiter: Waiter,
}

pub(super) struct Waiter {
    pub job: JobContext,
    pub timeout: Option<Duration>,
}

impl Waiter {
    /// Fails if the job is stopped or the server is silent for too long.
    pub fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let timeout = self.timeout.unwrap_or(Duration::MAX);
        let outcome = self.job.block_on(async { tokio::time::timeout(timeout, work).await })?;
        outcome.map_err(|_| {
            Error::transient("the server did not answer in time").help("raise `timeout`")
        })
    }
}

impl Session {
    pub fn new(client: Tds, job: &JobContext) -> Result<Self> {
        let mut session = Self { client, waiter: Waiter { job: job.clone(), timeout: None } };
        session.execute(SETTINGS).map(|()| session)
    }

    pub fn columns_of(&mut self, query: &str) -> Result<Vec<Column>> {
        let column = |(index, [code, message, rest @ ..]): (usize, [String; 12])| match code.parse()
        {
            Ok(code) => Err(of_code(code, &message)),
            Err(_) => Ok(Column::new(index, rest)),
        };
        rows(self, &Column::describing(query))?.into_iter().enumerate().map(column).collect()
    }

    /// The quoted columns of each unique index on all rows, the primary key's first.
    pub fn unique_keys(&mut self, table: &str) -> Result<Vec<Vec<String>>> {
        let sql = format!(
            "SELECT i.index_id, COL_NAME(c.object_id, c.column_id) FROM sys.indexes i JOIN sys.index_columns c \
             ON c.object_id = i.object_id AND c.index_id = i.index_id \
             WHERE i.object_id = OBJECT_ID({}) AND i.is_unique = 1 AND i.has_filter = 0 AND i.is_disabled = 0 \
             AND c.key_ordinal > 0 ORDER BY i.is_primary_key DESC, i.index_id, c.key_ordinal",
            literal(table)
        );
        let columns =
            |parts: &[[String; 2]]| parts.iter().map(|[_, name]| identifier(name)).collect();
        Ok(group(&rows::<2>(self, &sql)?).map(columns).collect())
    }

    /// Its columns, quoted.
    pub fn primary_key(&mut self, table: &str) -> Result<Vec<String>> {
        let sql = format!(
            "SELECT COL_NAME(c.object_id, c.column_id) FROM sys.indexes i JOIN sys.index_columns c \
             ON c.object_id = i.object_id AND c.index_id = i.index_id \
             WHERE i.object_id = OBJECT_ID({}) AND i.is_primary_key = 1 AND c.key_ordinal > 0 ORDER BY c.key_ordinal",
            literal(table)
        );
        // `COL_NAME` is null for a table of another database.
        Ok(rows(self, &sql)?
            .iter()
            .filter(|[name]| !name.is_empty())
            .map(|[name]| identifier(name))
            .collect())
    }
}
