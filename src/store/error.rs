//! The errors of tables, transactions, commits and recovery.

use super::{EncodingError, Revision, SchemaVersion};

/// Why an operation on a table or an index, or a commit, was refused. Keys are given as their
/// `Debug` text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// Two record types give the same table name.
    #[error("cannot build the state: two record types name the table {table:?}")]
    DuplicateTable {
        /// The name.
        table: &'static str,
    },
    /// A record type declares two indexes of the same name.
    #[error("cannot build the state: table {table:?} declares the index {index:?} twice")]
    DuplicateIndex {
        /// The table.
        table: &'static str,
        /// The name.
        index: &'static str,
    },
    /// A [migration](crate::migration) does not fit the others, or the program's tables.
    #[error("cannot build the state with migration {version}: {reason}")]
    InvalidMigration {
        /// The migration's number.
        version: SchemaVersion,
        /// What is wrong with it.
        reason: String,
    },
    /// The data is older than the program, and the transaction did not begin with
    /// [`migrate`](crate::Transaction::migrate).
    #[error(
        "cannot run a transaction on data of schema version {data}: call `migrate` to bring it to version {program}"
    )]
    NeedsMigration {
        /// The data's version.
        data: SchemaVersion,
        /// The program's version.
        program: SchemaVersion,
    },
    /// A transaction wrote a retired record type, or a migration read or wrote a type that belongs
    /// to neither its old nor its new version.
    #[error("cannot use {record} for table {table:?}: schema version {version} has no such type")]
    OtherVersion {
        /// The table.
        table: &'static str,
        /// The name of the record type.
        record: &'static str,
        /// The version that the transaction was writing.
        version: SchemaVersion,
    },
    /// The record type was not registered on the builder.
    #[error("cannot use table {table:?}: it was not registered with `StateBuilder::table`")]
    UnknownTable {
        /// The table.
        table: &'static str,
    },
    /// No table has the name, or the table is [private](crate::Record::PRIVATE). A long name is
    /// truncated.
    #[error("cannot watch table {name:?} by name: there is none, or it is private")]
    NoPublicTable {
        /// The name.
        name: String,
    },
    /// [`typed`](crate::Watcher::typed) was called on a watcher that follows another table, or
    /// several tables.
    #[error("cannot read a watcher as one of table {table:?} alone: it follows {watched:?}")]
    WrongWatcherType {
        /// The table of the requested type.
        table: &'static str,
        /// The watcher's tables.
        watched: Vec<&'static str>,
    },
    /// [`watch_together`](crate::State::watch_together) was given watchers that cannot be combined.
    #[error("cannot follow these watchers together: {reason}")]
    CannotWatchTogether {
        /// Why not.
        reason: String,
    },
    /// The record type does not declare the index.
    #[error("cannot use index {index:?} of table {table:?}: `Record::indexes` does not declare it")]
    UnknownIndex {
        /// The table.
        table: &'static str,
        /// The index.
        index: &'static str,
    },
    /// An insert found its key taken.
    #[error("cannot insert row {key} into table {table:?}: it already exists")]
    RowExists {
        /// The table.
        table: &'static str,
        /// The row's key.
        key: String,
    },
    /// The row to be changed does not exist.
    #[error("cannot change row {key} of table {table:?}: it does not exist")]
    RowNotFound {
        /// The table.
        table: &'static str,
        /// The row's key.
        key: String,
    },
    /// A compare-and-swap failed, because the row has changed.
    #[error(
        "cannot replace row {key} of table {table:?} as of revision {seen}: it was last changed at revision {modified}"
    )]
    RowChanged {
        /// The table.
        table: &'static str,
        /// The row's key.
        key: String,
        /// The revision that the caller expected.
        seen: Revision,
        /// The revision that last changed the row.
        modified: Revision,
    },
    /// An update altered the row's key.
    #[error("cannot update row {key} of table {table:?}: the update changes its key")]
    KeyChanged {
        /// The table.
        table: &'static str,
        /// The row's key before the update.
        key: String,
    },
    /// A write would give two rows the same value in a unique index.
    #[error(
        "cannot write row {key} of table {table:?}: row {holder} has the same value in the unique index {index:?}"
    )]
    NotUnique {
        /// The table.
        table: &'static str,
        /// The index.
        index: &'static str,
        /// The key of the row being written.
        key: String,
        /// The key of the row that has the value.
        holder: String,
    },
    /// A counter has given out every 64-bit number.
    #[error("cannot issue an id: the counter {counter:?} has run out")]
    CounterExhausted {
        /// The counter.
        counter: String,
    },
    /// Text is not a [`Position`](crate::Position).
    #[error("cannot read {text:?} as a position: expected a revision, a dash and 32 hex digits")]
    InvalidPosition {
        /// The first 128 characters of the text.
        text: String,
    },
    /// Text is not a [`Timestamp`](crate::Timestamp). Long text is truncated.
    #[error(
        "cannot read {text:?} as a time: expected one such as 2030-01-31T12:00:00Z, from 1970 to 2554"
    )]
    InvalidTimestamp {
        /// The text.
        text: String,
    },
    /// This thread already has a transaction open on the state.
    #[error("cannot write: this thread already has a transaction open on the same state")]
    Nested,
    /// This thread would block on a [`Ticket`](crate::Ticket) or an
    /// [`Outbox`](crate::store::Outbox) while it has a transaction open on the same state, which
    /// keeps other commits from being staged or applied.
    #[error("cannot wait: this thread has a transaction open on the same state")]
    InTransaction,
    /// This thread holds an unconfirmed [`Batch`](crate::store::Batch), so it would wait for
    /// itself. A batch is held by the thread that last received or read it. Confirm the batch
    /// first, or use [`stage`](crate::State::stage). A waker also gets this error if it blocks on a
    /// thread that is confirming or failing a batch.
    #[error("cannot wait for a commit: this thread holds an unconfirmed batch of the same state")]
    HoldsBatch,
    /// The state is a replica.
    #[error(
        "cannot commit: a replica takes only change sets, made with `prepare` or an outbox, through `apply`"
    )]
    Replica,
    /// The journal failed or panicked, so the commit may or may not be stored.
    #[error("cannot commit revision {revision}: the journal failed: {reason}")]
    Journal {
        /// The revision that the commit would have made.
        revision: Revision,
        /// The journal's error message.
        reason: String,
    },
    /// The outcome of an earlier commit is unknown. Recover a new state from what was stored.
    #[error("cannot write: the state has halted: {cause}")]
    Halted {
        /// What went wrong first.
        cause: String,
    },
    /// The outcome of a staged commit is unknown. It is the caller's own commit, or one that the
    /// caller read.
    #[error("cannot tell whether revision {revision} is committed: {reason}")]
    Unconfirmed {
        /// The revision of that commit.
        revision: Revision,
        /// Why the commit was abandoned.
        reason: String,
    },
    /// Another change set was applied in place of the caller's staged commit, or of a staged commit
    /// that the caller read. The transaction had no effect, and can be run again.
    #[error("cannot commit revision {revision}: another change set was applied first")]
    Lost {
        /// The revision of that commit.
        revision: Revision,
    },
    /// The outbox is at its limit. The transaction was not run.
    #[error("cannot stage a transaction: the outbox is full")]
    OutboxFull,
    /// A ticket was polled or waited for after it had returned its result.
    #[error("cannot wait for the ticket: it has given its result already")]
    TicketUsed,
    /// The outbox's state was dropped.
    #[error("cannot read the outbox: its state was dropped")]
    Closed,
    /// A builder with a journal was asked for an outbox too.
    #[error("cannot build the state: it can have a journal or an outbox, but not both")]
    JournalAndOutbox,
    /// The change would bypass a journal or an outbox that is in use, because it has received a
    /// commit or was recovered from. A recovery would then lose every later commit. The manual has
    /// the steps for [going back to a backup](crate::manual::backups#restoring-into-your-own-storage).
    #[error("cannot {request}: the state's journal is in use, and would not know of this")]
    SkipsJournal {
        /// What was tried.
        request: &'static str,
    },
    /// The change set is the one that was applied last.
    #[error("cannot apply the change set for revision {revision}: it is already applied")]
    AlreadyApplied {
        /// The change set's revision.
        revision: Revision,
    },
    /// The state has already reached the change set's revision, through this change set or another.
    #[error(
        "cannot apply the change set for revision {revision}: it is stale, as the state is at revision {current}"
    )]
    Stale {
        /// The change set's revision.
        revision: Revision,
        /// The state's revision.
        current: Revision,
    },
    /// Change sets before this one are missing.
    #[error(
        "cannot apply the change set for revision {revision}: there is a gap after revision {current}"
    )]
    Gap {
        /// The change set's revision.
        revision: Revision,
        /// The state's revision.
        current: Revision,
    },
    /// The change set has the next revision, but in another history.
    #[error("cannot apply the change set for revision {revision}: it is from another history")]
    Diverged {
        /// The change set's revision.
        revision: Revision,
    },
}

impl StoreError {
    pub(crate) fn no_public_table(name: &str) -> Self {
        let name = name.chars().take(64).collect();
        Self::NoPublicTable { name }
    }
}

/// Why [recovery](crate::State::recover) from an image and a journal failed. Each `offset` is the
/// byte offset of a record in the journal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum RecoveryError {
    /// The image is damaged, or does not fit this state's tables.
    #[error("cannot recover from the image: {cause}")]
    Image { cause: EncodingError },
    /// The image's rows break a unique index.
    #[error("cannot recover from the image: {cause}")]
    ImageRefused { cause: StoreError },
    /// A record's rows do not fit this state's tables, or the record is damaged in a way that an
    /// interrupted write cannot explain. That record or a later one may have been acknowledged.
    #[error("cannot recover from the journal at byte {offset}: {cause}")]
    Journal { offset: u64, cause: EncodingError },
    /// A record is out of order or of another history, or breaks a unique index.
    #[error("cannot recover from the journal at byte {offset}: {cause}")]
    JournalRefused { offset: u64, cause: StoreError },
    /// The journal starts before the image, but never reaches the image's commit.
    #[error(
        "cannot recover: the journal does not lead to the image at revision {image}, so it is of another state or has lost its end"
    )]
    Unrelated { image: Revision },
    /// The end of the journal is missing, or has been overwritten with zeros.
    #[error(
        "cannot recover: the journal ends at revision {reached}, but revision {acknowledged} was acknowledged"
    )]
    EndsEarly {
        reached: Revision,
        acknowledged: Revision,
    },
}

/// Why a commit, a change set or an image was refused.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Encoding(#[from] EncodingError),
}
