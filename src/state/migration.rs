#![doc = page!("migrations")]

use std::fmt;
use std::sync::Arc;

use crate::Error;
pub use crate::store::SchemaVersion;
use crate::store::{Record, Row, Schema, StoreError, Transaction, Writable};
use crate::watch::Catalog;

/// One numbered change to a host's tables, for
/// [`StateBuilder::migration`](crate::StateBuilder::migration).
///
/// Steps run in the order in which they were added. A migration can *retire* a record type, which
/// then stays in the program only to read old data. Do not register a retired type with `table`. It
/// may share its [name](Record::TABLE) with the type that replaces it.
#[must_use = "a migration does nothing until it is given to a builder"]
pub struct Migration {
    version: SchemaVersion,
    steps: Vec<MigrationStep>,
    retirements: Vec<Retirement>,
    targets: Vec<Introduction>,
}

type MigrationStep = Box<dyn Fn(&mut Transaction<'_>) -> Result<(), Error> + Send + Sync>;
type Retirement = fn(&mut Schema, &mut Catalog, SchemaVersion) -> Result<(), StoreError>;
type Introduction = fn(&mut Schema, SchemaVersion) -> Result<(), StoreError>;

impl Migration {
    /// Creates a migration with no steps. Number a program's migrations consecutively, from 1.
    pub fn new(number: u32) -> Self {
        Self {
            version: SchemaVersion::new(number),
            steps: Vec::new(),
            retirements: Vec::new(),
            targets: Vec::new(),
        }
    }

    /// Inserts a `New` row for each `Old` one, and retires `Old`. The new rows may have other
    /// fields, another key and another table name. If two of them have the same key, the migration
    /// fails.
    ///
    /// The first migration that converts to `New` introduces that type, and no earlier migration
    /// can use it. To move rows into a table that an earlier migration uses, call
    /// [`run`](Self::run) and [`drop_table`](Self::drop_table).
    pub fn convert<Old: Record, New: Writable>(
        mut self,
        convert: impl Fn(&Old) -> New + Send + Sync + 'static,
    ) -> Self {
        self.targets.push(introduce::<New>);
        self.drop_table::<Old>().run(move |tx| {
            let rows: Vec<Row<Old>> = tx.rows().cloned().collect();
            rows.iter().try_for_each(|row| tx.insert(convert(row)))
        })
    }

    /// Adds a step that runs `work`. The step can read and write the tables of both the old and the
    /// new version, and must do no I/O.
    pub fn run(
        mut self,
        work: impl Fn(&mut Transaction<'_>) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        self.steps.push(Box::new(work));
        self
    }

    /// Retires `Old`. Every step of this migration can still read its rows, which are then
    /// discarded.
    pub fn drop_table<Old: Record>(mut self) -> Self {
        self.retirements.push(retire::<Old>);
        self
    }
}

impl fmt::Debug for Migration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Migration")
            .field("version", &self.version.get())
            .finish_non_exhaustive()
    }
}

/// # Migrations
impl Transaction<'_> {
    /// Runs, in order, each [migration](crate::migration) that the data has not been through. If
    /// one fails, all are rolled back. If none is pending, nothing is written. Call this first
    /// after loading stored data.
    ///
    /// The writes trigger no [`on_change`](crate::StateBuilder::on_change) function, and the commit
    /// sends every watcher a snapshot.
    ///
    /// # Errors
    ///
    /// [`Error::Migration`], with the error of the step that failed.
    pub fn migrate(&mut self) -> Result<(), Error> {
        let migrations = self.setting::<Arc<Migrations>>();
        let (data, is_nested) = (self.data_version(), self.is_migrating());
        let mut pending =
            (migrations.0.iter()).filter(|migration| migration.version > data && !is_nested);
        self.atomically(|tx| {
            pending.try_for_each(|Migration { version, steps, .. }| {
                let run = |tx: &mut Self| steps.iter().try_for_each(|step| step(tx));
                tx.migrate_to(*version, run).map_err(|cause| {
                    let (version, cause) = (*version, Box::new(cause));
                    Error::Migration { version, cause }
                })
            })
        })
    }
}

/// A program's migrations.
#[derive(Default)]
pub(super) struct Migrations(Vec<Migration>);

impl Migrations {
    pub(super) fn add(&mut self, migration: Migration) {
        self.0.push(migration);
        self.0.sort_by_key(|migration| migration.version);
    }

    /// Checks the migrations' numbers, and adds their retired tables. `schema` must already have
    /// all the other tables.
    pub(super) fn register(
        &self,
        schema: &mut Schema,
        catalog: &mut Catalog,
    ) -> Result<(), StoreError> {
        if let Some(first) = self.0.first() {
            schema.oldest_version = first.version.previous();
            schema.program_version = schema.oldest_version;
        }
        for migration in &self.0 {
            let (version, last) = (migration.version, schema.program_version);
            if last.get().checked_add(1) != Some(version.get()) {
                let reason = format!("its number must be one more than {last}");
                return Err(StoreError::InvalidMigration { version, reason });
            }
            schema.program_version = version;
            (migration.retirements.iter())
                .try_for_each(|retire| retire(schema, catalog, version))?;
        }
        self.0.iter().try_for_each(|migration| {
            (migration.targets.iter())
                .try_for_each(|introduce| introduce(schema, migration.version))
        })
    }
}

fn retire<Old: Record>(
    schema: &mut Schema,
    catalog: &mut Catalog,
    version: SchemaVersion,
) -> Result<(), StoreError> {
    if schema.has::<Old>() {
        let record = std::any::type_name::<Old>();
        let reason = format!("it retires {record}, which is registered or retired already");
        return Err(StoreError::InvalidMigration { version, reason });
    }
    schema.add_retired::<Old>(version);
    catalog.add_retired::<Old>();
    Ok(())
}

fn introduce<New: Record>(schema: &mut Schema, version: SchemaVersion) -> Result<(), StoreError> {
    schema.introduce::<New>(version);
    schema.has_at::<New>(version).then_some(()).ok_or_else(|| {
        let (record, table) = (std::any::type_name::<New>(), New::TABLE);
        let reason = format!(
            "it converts to {record}, which is not the type of table {table:?} at that version"
        );
        StoreError::InvalidMigration { version, reason }
    })
}
