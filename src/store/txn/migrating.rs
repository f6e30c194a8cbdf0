//! Restricts reads and writes to the record types of the data's schema version.

use std::any::type_name;
use std::sync::OnceLock;

use super::phase::MigrationPhase;
use super::{Transaction, View};
use crate::store::{Record, SchemaVersion, StoreError, VersionRecord};

pub(super) struct RunningMigration {
    /// The version that the migration leads to.
    version: SchemaVersion,
    /// The first read of a record type that neither the old nor the new version has. Such a table
    /// reads as empty, so the migration would skip or drop the real rows.
    wrong_read: OnceLock<StoreError>,
}

/// # Migrations
impl View {
    /// The number of the last [migration](crate::migration) that the state was built with.
    #[must_use]
    #[inline]
    pub fn program_version(&self) -> SchemaVersion {
        self.base.schema.program_version
    }

    /// The number of the last [migration](crate::migration) that the rows have been through. A
    /// state with no commit yet has the program's version, and its first commit records that.
    #[must_use]
    pub fn data_version(&self) -> SchemaVersion {
        match self.revision().get() {
            0 => self.program_version(),
            _ => self.stored_version(),
        }
    }

    /// Whether the rows are older than the program. Until [`migrate`](Transaction::migrate) has
    /// run, every other transaction is refused, and the tables that the migrations fill read as
    /// empty.
    #[must_use]
    pub fn needs_migration(&self) -> bool {
        self.data_version() < self.program_version()
    }

    pub(in crate::store) fn stored_version(&self) -> SchemaVersion {
        (self.peek::<VersionRecord>(&())).map_or_else(SchemaVersion::default, |record| record.0)
    }

    /// Empties the tables that are retired at the stored version. A change set does not list these
    /// removals, so both a migration and the decoding of its commit call this.
    pub(in crate::store) fn empty_retired_tables(&mut self) {
        let (schema, version) = (self.base.schema.clone(), self.stored_version());
        (schema.retired_at(version)).for_each(|codec| codec.remove_all(self));
    }

    #[inline]
    pub(super) fn note_read<R: Record>(&self) {
        if let Some(migration) = &self.migration {
            self.note_migration_read::<R>(migration);
        }
    }

    #[cold]
    #[inline(never)]
    fn note_migration_read<R: Record>(&self, migration: &RunningMigration) {
        if let Err(error) = self.check_in_migration::<R>(migration.version) {
            migration.wrong_read.get_or_init(|| error);
        }
    }

    fn check_in_migration<R: Record>(&self, version: SchemaVersion) -> Result<(), StoreError> {
        let schema = &self.base.schema;
        match schema.has_at::<R>(version.previous()) || schema.has_at::<R>(version) {
            true => Ok(()),
            false => Err(other_version::<R>(version)),
        }
    }

    fn check_migrated(&self) -> Result<(), StoreError> {
        let (data, program) = (self.data_version(), self.program_version());
        match data < program {
            true => Err(StoreError::NeedsMigration { data, program }),
            false => Ok(()),
        }
    }
}

impl Transaction<'_> {
    /// Runs `work` as the migration to `version`, and then empties the tables that it retires.
    /// Emptying is not logged for undo, so the caller must begin an atomic operation before the
    /// transaction's first write.
    pub(crate) fn migrate_to<E: From<StoreError>>(
        &mut self,
        version: SchemaVersion,
        work: impl FnOnce(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        self.phase = MigrationPhase::Attempted;
        self.view.migration = Some(Box::new(RunningMigration {
            version,
            wrong_read: OnceLock::new(),
        }));
        let result = work(self).and_then(|()| Ok(self.write_row(VersionRecord(version))?));
        let migration = self.view.migration.take();
        let wrong = migration.and_then(|migration| migration.wrong_read.into_inner());
        let result = wrong.map_or(result, |error| Err(error.into()));
        result.map(|()| self.view.empty_retired_tables())
    }

    /// Returns the error that should replace the error of a failed transaction, if its data needs a
    /// migration and it did not try to migrate. Such a transaction saw empty tables, so its own
    /// error would mislead.
    pub(crate) fn missing_migration(&self) -> Option<StoreError> {
        (self.phase == MigrationPhase::Behind).then(|| self.check_migrated().err())?
    }

    pub(crate) fn is_migrating(&self) -> bool {
        self.view.migration.is_some()
    }

    /// Refuses a write with a record type that the data's version does not have.
    #[inline(never)]
    pub(super) fn check_version_of<R: Record>(&self) -> Result<(), StoreError> {
        let (schema, id) = (&self.base.schema, self.table_id::<R>()?);
        if let Some(migration) = &self.view.migration {
            return self.check_in_migration::<R>(migration.version);
        }
        if self.phase != MigrationPhase::Current {
            self.check_migrated()?;
        }
        match schema.is_retired(id) {
            true => Err(other_version::<R>(schema.program_version)),
            false => Ok(()),
        }
    }

    /// Refuses to commit on data that needs a migration. On a state's first commit, it stores the
    /// program's version.
    #[inline]
    pub(super) fn record_version(&mut self) -> Result<(), StoreError> {
        if self.phase == MigrationPhase::Current {
            return Ok(());
        }
        self.check_migrated()?;
        match self
            .view
            .draft
            .as_mut()
            .is_some_and(|draft| draft.compact())
        {
            true => self.write_row(VersionRecord(self.program_version())),
            false => Ok(()),
        }
    }
}

fn other_version<R: Record>(version: SchemaVersion) -> StoreError {
    let (table, record) = (R::TABLE, type_name::<R>());
    StoreError::OtherVersion {
        table,
        record,
        version,
    }
}
