//! One client of a server, and the columns that it describes.

use datax_arrow_engine::Result;
use datax_arrow_engine::convert::Zone;
use datax_arrow_sql::schema::rows;

use super::client::Client;
use super::types::Type;

pub(super) struct Session {
    pub client: Client,
    /// The server's.
    pub zone: Zone,
}

/// A column as `DESCRIBE` gives it.
pub(super) struct Column {
    pub name: String,
    pub kind: Type,
    /// Whether it has a dictionary, or the like, that a cast takes away.
    pub is_wrapped: bool,
    pub is_computed: bool,
}

impl Session {
    pub fn open(client: Client) -> Result<Self> {
        let mut session = Self { client, zone: Zone::default() };
        session.zone = rows::<1>(&mut session, "SELECT timezone()")?.concat().concat().parse()?;
        Ok(session)
    }

    /// Those of a table, or of a query in parentheses.
    pub fn columns_of(&mut self, source: &str) -> Result<Vec<Column>> {
        let column = |[name, written, default]: [String; 3], zone| {
            let kind = Type::parse(&written, zone).map_err(|error| error.at(&name))?;
            let is_wrapped =
                written.contains("LowCardinality(") || written.contains("AggregateFunction(");
            Ok(Column {
                name,
                kind,
                is_wrapped,
                is_computed: ["MATERIALIZED", "ALIAS", "EPHEMERAL"].contains(&&*default),
            })
        };
        rows(self, &format!("DESCRIBE TABLE {source}"))?
            .into_iter()
            .map(|row| column(row, &self.zone))
            .collect()
    }
}
