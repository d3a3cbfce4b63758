//! One connection, and the results that it gives as text.

use arrow_odbc::odbc_api::{self, Cursor, DataType as SqlType, ResultSetMetadata};
use datax_arrow_engine::{JobContext, Result};

use super::failed;

pub(super) struct Session {
    pub connection: odbc_api::Connection<'static>,
    pub job: JobContext,
}

pub(super) fn columns_of(result: &mut impl ResultSetMetadata) -> Result<Vec<(String, SqlType)>> {
    let count = result.num_result_cols().map_err(failed)?.unsigned_abs();
    let columns = (1..=count).map(|at| Ok((result.col_name(at)?, result.col_data_type(at)?)));
    columns.collect::<Result<_, _>>().map_err(failed)
}

impl Session {
    pub fn columns_of(&self, query: &str) -> Result<Vec<(String, SqlType)>> {
        columns_of(&mut self.connection.prepare(query).map_err(failed)?)
    }

    /// Shows each row as text to `visit`, for as long as that says to go on.
    pub fn each_row(
        &self,
        sql: &str,
        mut visit: impl FnMut(Vec<Option<String>>) -> bool,
    ) -> Result<()> {
        let Some(mut cursor) = self.connection.execute(sql, (), None).map_err(failed)? else {
            return Ok(());
        };
        let (width, mut text) =
            (cursor.num_result_cols().map_err(failed)?.unsigned_abs(), Vec::new());
        while let Some(mut row) = cursor.next_row().map_err(failed)? {
            self.job.check_cancelled()?;
            let value = |at| {
                Ok(row
                    .get_text(at, &mut text)?
                    .then(|| String::from_utf8_lossy(&text).into_owned()))
            };
            if !visit((1..=width).map(value).collect::<Result<_, _>>().map_err(failed)?) {
                break;
            }
        }
        Ok(())
    }
}
