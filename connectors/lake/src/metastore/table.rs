//! Tables, partitions, and the descriptors that say where their files are and what is in them.

use super::tree::{Record, Tree};

/// Hive answers `count(*)` from these while they are there.
const STATISTICS: [&str; 5] =
    ["COLUMN_STATS_ACCURATE", "numRows", "rawDataSize", "numFiles", "totalSize"];

/// A name and its type, as Hive spells it.
pub(crate) type HiveColumn = (String, String);

fn columns_of(list: &Tree) -> Vec<HiveColumn> {
    list.items()
        .iter()
        .map(|column| (column.field(1).text().to_owned(), column.field(2).text().to_owned()))
        .collect()
}

fn list_of(columns: &[HiveColumn]) -> Tree {
    Tree::of_records(
        columns
            .iter()
            .map(|(name, kind)| Record::from([name.as_str().into(), kind.as_str().into()]).into()),
    )
}

fn lookup<'a>(map: &'a Tree, key: &str) -> Option<&'a str> {
    map.pairs().find(|(known, _)| *known == key).map(|(_, value)| value)
}

/// Takes the statistics out of the parameters that are the field `id`, and tells whether there were any.
fn forget_statistics(owner: &mut Tree, id: i16) -> bool {
    let is_statistic =
        |key: &str| STATISTICS.contains(&key) || key.starts_with("spark.sql.statistics.");
    let counts_rows = |(key, _): (&str, _)| is_statistic(key) && !STATISTICS[3..].contains(&key);
    let had_any = owner.field(id).pairs().any(counts_rows);
    let kept = Tree::texts_by_name(owner.field(id).pairs().filter(|(key, _)| !is_statistic(key)));
    owner.set_field(id, kept);
    had_any
}

#[derive(Clone)]
pub(crate) struct Descriptor(Tree);

impl Descriptor {
    /// The classes are those of the input format, the output format and the SerDe.
    pub fn new(
        columns: Vec<HiveColumn>,
        location: &str,
        [input, output, serde]: [&str; 3],
    ) -> Self {
        let serde = Record::of([
            (2, serde.into()),
            (3, Tree::texts_by_name([("serialization.format", "1")])),
        ]);
        let fields = [
            list_of(&columns),
            location.into(),
            input.into(),
            output.into(),
            Tree::Bool(false),
            Tree::Int(-1),
            serde.into(),
        ];
        let mut record = Record::from(fields);
        record.0.extend([
            (8, Tree::of_texts(&[])),
            (9, Tree::of_records([])),
            (10, Tree::texts_by_name([])),
        ]);
        Self(record.into())
    }

    pub fn columns(&self) -> Vec<HiveColumn> {
        columns_of(self.0.field(1))
    }

    pub fn location(&self) -> &str {
        self.0.field(2).text().trim_end_matches('/')
    }

    pub fn input_format(&self) -> &str {
        self.0.field(3).text()
    }

    pub fn is_bucketed(&self) -> bool {
        !self.0.field(8).items().is_empty()
    }

    /// Whether some values of a column have folders of their own.
    pub fn is_skewed(&self) -> bool {
        *self.0.field(12) == Tree::Bool(true)
    }

    pub fn serde(&self) -> &str {
        self.0.field(7).field(2).text()
    }

    pub fn serde_parameter(&self, key: &str) -> Option<&str> {
        lookup(self.0.field(7).field(3), key)
    }

    pub fn set_serde_parameters(&mut self, pairs: &[(&str, &str)]) {
        let mut serde = self.0.field(7).clone();
        serde.set_field(3, Tree::texts_by_name(pairs.iter().copied()));
        self.0.set_field(7, serde);
    }
}

#[derive(Clone)]
pub(crate) struct HiveTable(Tree);

impl From<Tree> for HiveTable {
    fn from(tree: Tree) -> Self {
        Self(tree)
    }
}

impl HiveTable {
    /// Dropping such a table leaves its files.
    pub fn external(
        database: &str,
        name: &str,
        descriptor: Descriptor,
        partition_keys: &[HiveColumn],
    ) -> Self {
        let fields = [
            (1, name.into()),
            (2, database.into()),
            (7, descriptor.0),
            (8, list_of(partition_keys)),
            // Without it, the server would make the table a managed one.
            (9, Tree::texts_by_name([("EXTERNAL", "TRUE")])),
            (12, "EXTERNAL_TABLE".into()),
        ];
        Self(Record::of(fields).into())
    }

    pub(super) fn tree(&self) -> Tree {
        self.0.clone()
    }

    pub(super) fn owned_by(&self, user: &str) -> Tree {
        let mut tree = self.tree();
        tree.set_field(3, user.into());
        tree
    }

    pub fn name(&self) -> &str {
        self.0.field(1).text()
    }

    pub fn database(&self) -> &str {
        self.0.field(2).text()
    }

    pub fn descriptor(&self) -> Descriptor {
        Descriptor(self.0.field(7).clone())
    }

    pub fn set_columns(&mut self, columns: &[HiveColumn]) {
        let mut descriptor = self.descriptor().0;
        descriptor.set_field(1, list_of(columns));
        self.0.set_field(7, descriptor);
    }

    pub fn partition_keys(&self) -> Vec<HiveColumn> {
        columns_of(self.0.field(8))
    }

    pub fn parameter(&self, key: &str) -> Option<&str> {
        lookup(self.0.field(9), key)
    }

    pub fn set_parameter(&mut self, key: &str, value: &str) {
        let others = self.0.field(9).pairs().filter(|(known, _)| *known != key);
        let parameters = Tree::texts_by_name(others.chain([(key, value)]));
        self.0.set_field(9, parameters);
    }

    pub fn is_view(&self) -> bool {
        self.0.field(12).text() == "VIRTUAL_VIEW"
    }

    pub fn is_iceberg(&self) -> bool {
        self.parameter("table_type").is_some_and(|kind| kind.eq_ignore_ascii_case("iceberg"))
    }

    /// Tells whether it had counted its rows.
    pub fn forget_statistics(&mut self) -> bool {
        forget_statistics(&mut self.0, 9)
    }
}

#[derive(Clone)]
pub(crate) struct HivePartition(Tree);

impl From<Tree> for HivePartition {
    fn from(tree: Tree) -> Self {
        Self(tree)
    }
}

impl HivePartition {
    /// One that has the columns and the format of its table.
    pub fn new(table: &HiveTable, values: &[String], location: &str) -> Self {
        let mut descriptor = table.descriptor().0;
        descriptor.set_field(2, location.into());
        let names =
            [(1, Tree::of_texts(values)), (2, table.database().into()), (3, table.name().into())];
        Self(
            Record::of(names.into_iter().chain([(6, descriptor), (7, Tree::texts_by_name([]))]))
                .into(),
        )
    }

    pub(super) fn tree(&self) -> Tree {
        self.0.clone()
    }

    pub fn values(&self) -> Vec<String> {
        self.0.field(1).texts()
    }

    pub fn descriptor(&self) -> Descriptor {
        Descriptor(self.0.field(6).clone())
    }

    /// Gives it the columns of `table`, and no statistics. Tells whether that changes anything.
    pub fn refresh(&mut self, table: &HiveTable) -> bool {
        let (mut descriptor, columns) = (self.descriptor(), table.descriptor().0.field(1).clone());
        let has_other_columns = descriptor.columns() != columns_of(&columns);
        descriptor.0.set_field(1, columns);
        self.0.set_field(6, descriptor.0);
        forget_statistics(&mut self.0, 7) || has_other_columns
    }
}
