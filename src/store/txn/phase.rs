//! Whether a transaction's data has been migrated.

use super::View;
use crate::store::SchemaVersion;

/// Where a transaction stands with respect to the program's migrations.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum MigrationPhase {
    /// The transaction began on data of the program's version.
    Current,
    /// The transaction began on older data, or on a state with no commit yet.
    Behind,
    /// A migration has begun in this transaction. It may be running, done or failed.
    Attempted,
}

impl MigrationPhase {
    #[inline]
    pub(super) fn of(view: &View) -> Self {
        let program = view.program_version();
        match program == SchemaVersion::default() || view.stored_version() == program {
            true => Self::Current,
            false => Self::Behind,
        }
    }
}
