//! A Hive Metastore as a catalog: a parameter of each table names its metadata file.

use std::sync::Arc;

use datax_arrow_engine::{Error, JobContext, Result};
use datax_arrow_store::split_path;

use super::{Catalog, NewTable, Table, TableName};
use crate::iceberg::spec::{Change, Metadata, Type};
use crate::locations::Locations;
use crate::metastore::{Descriptor, HiveTable, Metastore};

const LOCATION: &str = "metadata_location";

pub(super) struct Hive {
    metastore: Metastore,
    /// Where a new database goes, if not where the metastore would put it.
    warehouse: Option<String>,
    locations: Arc<Locations>,
}

impl Hive {
    pub fn new(
        metastore: Metastore,
        warehouse: Option<String>,
        locations: &Arc<Locations>,
    ) -> Self {
        Self { metastore, warehouse, locations: locations.clone() }
    }

    /// Tells whether the table has been as `base` has it.
    fn swap(
        &self,
        name: &TableName,
        base: &Table,
        (file, next): (&str, &Metadata),
        job: &JobContext,
    ) -> Result<bool> {
        let columns = next.schema().fields.iter().map(|it| (it.name.clone(), hive_type(&it.kind)));
        let Some(old) = &base.file else {
            let classes = [
                "org.apache.hadoop.mapred.FileInputFormat",
                "org.apache.hadoop.mapred.FileOutputFormat",
                "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe",
            ];
            let descriptor = Descriptor::new(columns.collect(), &next.location, classes);
            let mut table = HiveTable::external(database(name)?, &name.name, descriptor, &[]);
            table.set_parameter("table_type", "ICEBERG");
            table.set_parameter(LOCATION, file);
            return self.metastore.create_table(&table, job);
        };
        // Some versions ignore the expected value, so only the lock makes this safe everywhere.
        let takes_lock = next.property("engine.hive.lock-enabled") != Some("false");
        let lock = takes_lock
            .then(|| self.metastore.lock(database(name)?, &name.name, job))
            .transpose()?;
        let table = self.metastore.table(database(name)?, &name.name, job)?;
        let Some(mut table) = table.filter(|table| table.parameter(LOCATION) == Some(old)) else {
            return Ok(false);
        };
        table.set_parameter(LOCATION, file);
        table.set_parameter("previous_metadata_location", old);
        if next.current_schema_id != base.metadata.current_schema_id {
            table.set_columns(&Vec::from_iter(columns));
        }
        datax_arrow_engine::fail_point("iceberg-locked");
        lock.iter().try_for_each(|lock| lock.check())?;
        self.metastore.alter_table(&table, Some((LOCATION, old)), job)
    }
}

fn database(name: &TableName) -> Result<&str> {
    match &name.namespace[..] {
        [database] => Ok(database),
        _ => Err(Error::new("a Hive Metastore has no namespace within another")
            .key("tableName")
            .help("write it as `database.table`")),
    }
}

impl Catalog for Hive {
    fn identity(&self, name: &TableName) -> String {
        format!("{}/{}", self.metastore.identity(), name.to_string().to_lowercase())
    }

    fn tables(&self, namespace: Option<&[String]>, job: &JobContext) -> Result<Vec<TableName>> {
        let databases = match namespace {
            Some(namespace) => vec![namespace.join(".")],
            None => self.metastore.databases(job)?,
        };
        let mut names = Vec::new();
        for database in databases {
            for table in self.metastore.tables(&database, job)?.iter().filter(|it| it.is_iceberg())
            {
                names.push(TableName {
                    namespace: vec![database.clone()],
                    name: table.name().to_owned(),
                });
            }
        }
        Ok(names)
    }

    fn load(&self, name: &TableName, job: &JobContext) -> Result<Option<Table>> {
        let Some(table) = self.metastore.table(database(name)?, &name.name, job)? else {
            return Ok(None);
        };
        let file = table.parameter(LOCATION).filter(|_| table.is_iceberg()).ok_or_else(|| {
            Error::new(format!("{name} is no Iceberg table"))
                .help("use a `hive://` URL, or `hivetablereader` and `hivetablewriter`")
        })?;
        Table::read(file, &self.locations, job).map(Some)
    }

    fn draft(&self, name: &TableName, new: &NewTable, job: &JobContext) -> Result<Metadata> {
        let (database, warehouse) = (database(name)?, self.warehouse.as_deref());
        let location = self.metastore.location_of_new(database, &name.name, warehouse, job)?;
        self.metastore.create_database(database, split_path(&location).0, job)?;
        new.at(&location)
    }

    fn commit(
        &self,
        name: &TableName,
        base: &Table,
        change: &Change,
        job: &JobContext,
    ) -> Result<bool> {
        let old = base.file.as_deref();
        let version =
            old.and_then(|file| split_path(file).1.split('-').next()?.parse::<u32>().ok());
        let (version, unique) =
            (version.map_or(0, |it| it.saturating_add(1)), uuid::Uuid::new_v4());
        let file = format!("{}/{version:05}-{unique}.metadata.json", base.folder("metadata"));
        let next = base.metadata.changed(change, old)?;
        self.locations.write(&file, next.json.to_string().as_bytes(), job)?;
        let has_swapped = self.swap(name, base, (&file, &next), job)?;
        if has_swapped {
            datax_arrow_engine::fail_point("iceberg-swapped");
            base.drop_old_versions(&next, job);
        }
        Ok(has_swapped)
    }
}

/// The metastore only shows these. Engines take the types from the metadata file.
fn hive_type(kind: &Type) -> String {
    match kind {
        Type::Long => "bigint".to_owned(),
        Type::Decimal(digits, scale) => format!("decimal({digits},{scale})"),
        Type::Timestamp { .. } => "timestamp".to_owned(),
        Type::Time | Type::Uuid | Type::Unknown | Type::Other(_) => "string".to_owned(),
        Type::Fixed(_) => "binary".to_owned(),
        Type::List(element) => format!("array<{}>", hive_type(&element.kind)),
        Type::Map(pair) => {
            format!("map<{},{}>", hive_type(&pair[0].kind), hive_type(&pair[1].kind))
        }
        Type::Struct(members) => {
            let members = members.iter().map(|it| format!("{}:{}", it.name, hive_type(&it.kind)));
            format!("struct<{}>", members.collect::<Vec<_>>().join(","))
        }
        same_name => same_name.to_string(),
    }
}
