//! Keeps a table equal to its source: deletes the rows that have changed, and loads their new values.

use arrow::array::{Array, RecordBatch, StringArray, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::Schema;
use datax_arrow_engine::changes::{Cascade, ChangeSet, PartialRows, Phase};
use datax_arrow_engine::{
    Applied, Batch, ChangeTarget, Error, Input, JobContext, Mirror, Origin, PositionKey, Published,
    Result, Source,
};

use super::SqlWriter;
use super::load::Load;
use super::mirror_cascade::Follower;
use super::mirror_transaction::{Guard, MirroredTable, Mirrors, scripts};
use super::route::Route;
use crate::connection::{Atomicity, Connection, Target, TargetSpec};
use crate::database::lock;
use crate::schema::quoted;
use crate::write_mode::{OldRows, WriteMode};

/// MariaDB turns a list of a thousand values into a subquery, which a `DELETE` answers by a scan.
const LISTED_KEYS: usize = 999;
/// A key of several columns is a condition of its own, which takes far longer to plan.
const COMPOUND_KEYS: usize = 100;

impl SqlWriter {
    /// In a job with `changes`, the table's phase decides what becomes of its rows.
    pub(super) fn adopt_capture(&mut self, job: &JobContext) -> Result<()> {
        let Some(captured) = job.captured() else { return Ok(()) };
        if !self.product.tracks_runs() {
            return Err(Error::new(format!("{} cannot follow changes", self.product.title))
                .help("write to PostgreSQL, MySQL, SQLite, Iceberg or a folder of files"));
        }
        let unfit = [
            ("preSql", self.has_pre_sql()),
            ("postSql", self.has_post_sql()),
            ("schemaOnly", self.params.schema_only),
            ("connection", self.tables.len() > 1),
        ];
        if let Some((key, _)) = unfit.into_iter().find(|(_, is_set)| *is_set) {
            return Err(Error::new(
                "a mirror of `changes` is one table that only the source's rows change",
            )
            .key(key)
            .help("name one table, and run your own statements in another job"));
        }
        self.mode = WriteMode::Insert;
        self.old_rows = match captured.phase {
            Phase::Load if self.old_rows != OldRows::Replaced => OldRows::Refused,
            Phase::Load | Phase::Reload => OldRows::Replaced,
            Phase::Follow | Phase::Cutover => OldRows::Stay,
        };
        self.captured = Some(captured.clone());
        Ok(())
    }

    /// Checks that the table can be a mirror, and makes it known to the others.
    pub(super) fn join_mirror(&self, offered: &Schema, job: &JobContext) -> Result<()> {
        let Some(captured) = &self.captured else { return Ok(()) };
        let (sink, dialect) = (&self.tables[0], self.product.dialect);
        let picks = self.picks.clone().unwrap_or_else(|| (0..offered.fields().len()).collect());
        captured.check_logged(offered, |at| picks.contains(&at))?;
        if captured.key.iter().any(|at| !picks.contains(at))
            || self.atomicity != Atomicity::Savepoints
        {
            return Err(Error::new(format!("{} cannot be a mirror", sink.name))
                .help("it needs transactions, and plain columns for the source's key"));
        }
        if matches!(self.route, Route::Create(_)) {
            return Ok(());
        }
        let name = self.own_name()?;
        let names = self.with_connection(sink, job, |connection| {
            if captured.phase == Phase::Load {
                Guard::new(
                    std::slice::from_ref(&name),
                    self.params.fire_triggers,
                    dialect,
                    connection,
                )?;
            }
            if let Some(names) = self.spec(&sink.name).columns {
                return Ok(names.to_vec());
            }
            let target = connection.target(&self.spec(&sink.name))?;
            Ok(target.columns().iter().map(|column| quoted(&column.name, dialect.quote)).collect())
        })?;
        let mut columns = vec![None; offered.fields().len()];
        picks.into_iter().zip(names).for_each(|(at, name)| columns[at] = Some(name));
        let key = captured.key.iter().filter_map(|at| columns[*at].clone()).collect();
        let table = MirroredTable { name, rows: sink.rows.clone(), columns, key };
        lock(&self.session.mirrors).tables.insert(captured.number, table);
        Ok(())
    }

    /// Where the key of a mirror is among the source's columns at `picks`, or else among all.
    pub(super) fn key_among(&self, picks: Option<&[usize]>) -> Vec<usize> {
        let key = self.captured.iter().flat_map(|captured| captured.key.iter().copied());
        match picks {
            Some(picks) => key.filter_map(|at| picks.iter().position(|pick| *pick == at)).collect(),
            None => key.collect(),
        }
    }

    fn number(&self) -> usize {
        self.captured.as_ref().map_or(0, |captured| captured.number)
    }

    fn guarded<'a>(
        &self,
        mirrors: &'a mut Mirrors,
        job: &JobContext,
    ) -> Result<&'a mut dyn Connection> {
        let server = (&self.session.databases[0], self.product.dialect);
        mirrors.begin_guarded(server, self.params.fire_triggers, job)
    }

    /// For each column of the key, its values in `rows` as SQL. A key that the table cannot hold is left out.
    fn key_literals(
        &self,
        rows: &RecordBatch,
        target: &mut dyn Target,
        job: &JobContext,
    ) -> Result<Vec<StringArray>> {
        let (picks, key) = (self.picks.as_deref(), self.key_among(self.picks.as_deref()));
        let adapter = self.adapter(
            rows.schema_ref(),
            self.picks.clone(),
            target.columns(),
            target.screen(),
            job,
        )?;
        let written = picks.map_or_else(|| Ok(rows.clone()), |picks| rows.project(picks))?;
        let (records, mut rejections) = adapter.adapt(&written)?;
        rejections.retain(|rejection| rejection.column.is_some_and(|column| key.contains(&column)));
        let valid = Batch { records, origin: Origin::consecutive(&Source::rows(""), 1) }
            .without(&rejections)?;
        key.iter().map(|at| target.literals(*at, valid.records.column(*at))).collect()
    }

    /// Tells whether the table has the old row of every update.
    fn delete_and_move(
        &self,
        changes: &ChangeSet,
        table: &MirroredTable,
        target: &mut dyn Target,
        job: &JobContext,
    ) -> Result<bool> {
        let MirroredTable { rows, key, .. } = table;
        let mut statements =
            Vec::from_iter(changes.is_truncated.then(|| format!("DELETE FROM {rows}")));
        if changes.deleted.num_rows() > 0 {
            let found = conditions(key, &self.key_literals(&changes.deleted, target, job)?);
            statements.extend(
                found.iter().map(|condition| format!("DELETE FROM {rows} WHERE {condition}")),
            );
        }
        let (mut counts, mut wanted) = (Vec::new(), 0);
        for PartialRows { rows: new, old_keys, moved, .. } in &changes.updated {
            let moved = UInt32Array::from_iter_values(moved.iter().map(|row| *row as u32));
            let old = self.key_literals(&take_record_batch(old_keys, &moved)?, target, job)?;
            let to = self.key_literals(&take_record_batch(&new.records, &moved)?, target, job)?;
            if old[0].len() < moved.len() || to[0].len() < moved.len() {
                return Ok(false);
            }
            for row in 0..moved.len() {
                let (values, old_key) =
                    (pairs(key, &to, row, ", "), pairs(key, &old, row, " AND "));
                statements.push(format!("UPDATE {rows} SET {values} WHERE {old_key}"));
            }
            let present = conditions(key, &self.key_literals(&new.records, target, job)?);
            counts.extend(
                present
                    .iter()
                    .map(|condition| format!("SELECT count(*) FROM {rows} WHERE {condition}")),
            );
            wanted += new.num_rows();
        }
        scripts(statements).iter().try_for_each(|script| target.defer(script))?;
        let mut found = 0;
        for some in counts.chunks(20) {
            for count in target.query(&some.join(" UNION ALL "))?.into_iter().flatten().flatten() {
                found += count.parse::<usize>().map_err(Error::new)?;
            }
        }
        Ok(found == wanted)
    }

    /// Upserts the columns that the log has, which leaves the others as they are.
    fn update(
        &self,
        update: &PartialRows,
        table: &MirroredTable,
        connection: &mut dyn Connection,
        input: &mut Input<'_>,
    ) -> Result<()> {
        let written =
            table.columns.iter().enumerate().filter(|(at, _)| !update.unchanged.contains(at));
        let (picks, columns): (Vec<usize>, Vec<String>) =
            written.filter_map(|(at, name)| Some((at, name.clone()?))).unzip();
        let mode = &WriteMode::Update { keys: table.key.clone() };
        let spec = TargetSpec { columns: Some(&columns), mode, ..self.spec(&self.tables[0].name) };
        self.send(Some(update.rows.clone()), Some(picks), connection.target(&spec)?.as_mut(), input)
    }

    /// Loads the `given` rows, or else those of `input`.
    fn send(
        &self,
        given: Option<Batch>,
        picks: Option<Vec<usize>>,
        target: &mut dyn Target,
        input: &mut Input<'_>,
    ) -> Result<()> {
        let job = input.job();
        let adapter =
            self.adapter(input.schema(), picks, target.columns(), target.screen(), job)?;
        let mut load = Load {
            markers: None,
            position: None,
            lasting_columns: target.columns().len(),
            target,
            unit_bytes: self.unit_bytes(job),
            is_idempotent: false,
        };
        load.add(given, input, &adapter)
    }

    fn apply_changes(&self, changes: &ChangeSet, input: &mut Input<'_>) -> Result<Applied> {
        let (job, mut mirrors) = (input.job(), lock(&self.session.mirrors));
        let table = mirrors
            .tables
            .get(&self.number())
            .cloned()
            .ok_or_else(|| Error::transient("it is gone"))?;
        let (connection, spec) =
            (self.guarded(&mut mirrors, job)?, self.spec(&self.tables[0].name));
        let mut target = connection.target(&spec)?;
        if !self.delete_and_move(changes, &table, target.as_mut(), job)? {
            return Ok(Applied::Impossible);
        }
        if !changes.updated.is_empty() {
            drop(target);
            for update in &changes.updated {
                self.update(update, &table, connection, input)?;
            }
            target = connection.target(&spec)?;
        }
        self.send(None, self.picks.clone(), target.as_mut(), input).map(|()| Applied::Whole)
    }
}

impl ChangeTarget for SqlWriter {
    fn mirror(&self) -> Option<&dyn Mirror> {
        Some(self)
    }
}

impl Mirror for SqlWriter {
    fn is_transactional(&self) -> bool {
        true
    }

    fn apply(&self, changes: &ChangeSet, input: &mut Input<'_>) -> Result<Applied> {
        self.apply_changes(changes, input).map_err(|error| error.at(&self.tables[0].name))
    }

    fn cascade(
        &self,
        keys: &RecordBatch,
        cascades: &[Cascade],
        job: &JobContext,
    ) -> Result<Applied> {
        let mut mirrors = lock(&self.session.mirrors);
        let tables = &mirrors.tables.clone();
        let connection = self.guarded(&mut mirrors, job)?;
        let literals = self.key_literals(
            keys,
            connection.target(&self.spec(&self.tables[0].name))?.as_mut(),
            job,
        )?;
        let family = self.product.dialect.schemes[0];
        let keeps_collations =
            self.session.migration().is_some_and(|it| it.source.family == family);
        let mut follower = Follower { connection, tables, cascades, keeps_collations };
        follower.follow_all(self.number(), |columns| conditions(columns, &literals))
    }

    fn seal(&self, job: &JobContext) -> Result<()> {
        let mut mirrors = lock(&self.session.mirrors);
        let connection = mirrors.begin(&self.session.databases[0], self.product.dialect, job)?;
        let position = self.position_commit(connection, job)?;
        mirrors.sealed.extend(position);
        Ok(())
    }

    fn commit(&self, _: &JobContext) -> Result<Published> {
        lock(&self.session.mirrors).commit().map(|()| Published::default())
    }

    fn roll_back(&self, _: &JobContext) {
        lock(&self.session.mirrors).roll_back();
    }

    fn complete_schema(&self, job: &JobContext) -> Result<()> {
        if let Some(migration) = self.session.migration() {
            self.with_connection(&self.tables[0], job, |it| migration.write_leftovers(it, job))?;
        }
        self.session.cut_over(job)
    }

    fn forget(&self, key: &PositionKey, job: &JobContext) -> Result<()> {
        self.with_connection(&self.tables[0], job, |connection| {
            self.forget_position(key, connection)
        })
    }
}

/// Such as `a = 1 AND b = 'x'`.
fn pairs(names: &[String], literals: &[StringArray], row: usize, separator: &str) -> String {
    let mut sql = String::new();
    push_pairs(&mut sql, names, literals, row, separator);
    sql
}

fn push_pairs(
    sql: &mut String,
    names: &[String],
    literals: &[StringArray],
    row: usize,
    separator: &str,
) {
    for (at, (name, values)) in names.iter().zip(literals).enumerate() {
        sql.extend([if at == 0 { "" } else { separator }, name, " = ", values.value(row)]);
    }
}

/// Conditions that together choose the rows whose columns with these `names` have one of the `literals`.
fn conditions(names: &[String], literals: &[StringArray]) -> Vec<String> {
    let (rows, is_list) = (literals[0].len(), names.len() == 1);
    let step = if is_list { LISTED_KEYS } else { COMPOUND_KEYS };
    let condition = |start: usize| {
        let mut sql = if is_list { format!("{} IN (", names[0]) } else { "(".to_owned() };
        for row in start..rows.min(start + step) {
            if row > start {
                sql.push_str(if is_list { "," } else { " OR " });
            }
            if is_list {
                sql.push_str(literals[0].value(row));
            } else {
                push_pairs(&mut sql, names, literals, row, " AND ");
            }
        }
        sql + ")"
    };
    (0..rows).step_by(step).map(condition).collect()
}
