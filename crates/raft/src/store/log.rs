//! Raft's log and vote, stored with the crate `raft-log`.
//!
//! The vote, the entries and the commit index are all records of one log, in the order in which
//! they were written. The commit index is therefore never durable before its entries are.

use std::io::{self, Read, Write};
use std::ops::{Bound, RangeBounds};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};
use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};
use raft_log::api::raft_log_writer::RaftLogWriter;
use raft_log::codeq::{self, Span};
use raft_log::{RaftLog, Segment};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use super::note::Note;
use crate::consensus::{Entry, LogId, Payload, Types, Vote, size_bound};
use crate::encoding::{invalid, read_record, write_record};
use crate::error::Error;
use crate::files;
use crate::ids::Identity;

/// An append to a peer ends with the entry that takes it to this size.
const APPEND_BYTES: usize = 256 << 10;

/// The log begins a new file once the current file has reached this size.
const FILE_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub(crate) struct Log {
    files: Arc<RwLock<Files>>,
    outcomes: Arc<Outcomes>,
}

/// Records the outcomes of the log's writes: how far the log is synced, and the first failure. The
/// thread that writes the log shares this value.
struct Outcomes {
    directory: PathBuf,
    note: Note,
    first_failure: OnceLock<String>,
}

impl Outcomes {
    /// Records `cause` if it is the first failure, and returns the message of the first failure.
    fn describe(&self, cause: &io::Error) -> String {
        let copy = io::Error::new(cause.kind(), cause.to_string());
        let message = || Error::file("write the log in", &self.directory)(copy).to_string();
        self.first_failure.get_or_init(message).clone()
    }

    fn record_failure<T>(&self, written: io::Result<T>) -> io::Result<T> {
        written.inspect_err(|cause| drop(self.describe(cause)))
    }
}

struct Files {
    log: RaftLog<Schema>,
    /// The offset in the log at which the newest file is full.
    full_at: u64,
    /// The offset in the log at which its last record ends.
    end: u64,
}

impl Files {
    /// Restricts the log's files to their owner, since `raft-log` creates them with the process's
    /// default mode. The directory is private already, but the file's own mode also protects a copy
    /// of the file.
    fn make_private(&mut self) -> io::Result<()> {
        self.full_at = self.log.stat().open_chunk.global_start + FILE_BYTES;
        files::make_all_private(Path::new(&self.log.config().wal.dir))
    }
}

impl Log {
    pub(super) fn config(directory: &Path) -> io::Result<raft_log::Config> {
        let directory = directory
            .to_str()
            .ok_or_else(|| invalid("the path is not UTF-8"))?;
        let mut config = raft_log::Config::new(directory);
        // The log cannot read its newest file back, so the cache must hold all the entries of one
        // file.
        config.log_cache_capacity = Some(64 << 20);
        config.log_cache_max_items = Some(1 << 20);
        config.wal.chunk_max_size = Some(FILE_BYTES as usize);
        config.wal.read_buffer_size = Some(1 << 20);
        // This wait is long enough to gather the queued writes. With no wait, each write would get
        // its own sync.
        config.wal.flush_batch_wait = Some(Duration::from_micros(20));
        Ok(config)
    }

    pub(super) fn open(config: raft_log::Config, note: Note) -> io::Result<Self> {
        let outcomes = Arc::new(Outcomes {
            directory: PathBuf::from(&config.wal.dir),
            note,
            first_failure: OnceLock::new(),
        });
        let log = RaftLog::open(Arc::new(config))?;
        let end = log.stat().open_chunk.global_end;
        let mut files = Files {
            log,
            full_at: 0,
            end,
        };
        files.make_private()?;
        let files = Arc::new(RwLock::new(files));
        Ok(Self { files, outcomes })
    }

    /// Why the log cannot be written, if a write has failed.
    pub(crate) fn failure(&self) -> Option<String> {
        self.outcomes.first_failure.get().cloned()
    }

    pub(crate) fn identity(&self) -> Option<Identity> {
        self.view().log_state().user_data.map(|identity| identity.0)
    }

    pub(crate) async fn save_identity(&self, identity: Identity) -> io::Result<()> {
        self.write(|log| log.save_user_data(Some(Stored(identity))))?;
        self.sync().await
    }

    /// Waits until every record that has been written is durable, and the note durably says so.
    pub(crate) async fn sync(&self) -> io::Result<()> {
        let (waiter, synced) = oneshot::channel();
        self.flush(Flush::Sync(Listener::Waiter(waiter)))?;
        let gone = |_| self.view().wait_worker_idle().and(Err(writer_gone()));
        self.outcomes
            .record_failure(synced.await.unwrap_or_else(gone))
    }

    fn view(&self) -> MappedRwLockReadGuard<'_, RaftLog<Schema>> {
        RwLockReadGuard::map(self.files.read(), |files| &files.log)
    }

    /// Adds records to the log's buffer. They reach the disk with the next flush.
    fn write(
        &self,
        add: impl FnOnce(&mut RaftLog<Schema>) -> io::Result<Segment>,
    ) -> io::Result<()> {
        let mut files = self.files.write();
        files.end = self.outcomes.record_failure(add(&mut files.log))?.end().0;
        if files.end >= files.full_at {
            self.outcomes.record_failure(files.make_private())?;
        }
        Ok(())
    }

    fn flush(&self, flush: Flush) -> io::Result<()> {
        let Files { log, end, .. } = &mut *self.files.write();
        let queued = match flush {
            Flush::Write => log.flush(false, None),
            Flush::Sync(listener) => {
                let (end, outcomes) = (*end, Arc::clone(&self.outcomes));
                log.flush(
                    true,
                    Some(Synced {
                        end,
                        outcomes,
                        listener,
                    }),
                )
            }
        };
        // Queueing fails only when the log's thread has ended, so ask that thread for the real
        // cause.
        let queued = queued.or_else(|error| log.wait_worker_idle().and(Err(error)));
        self.outcomes.record_failure(queued)
    }

    fn read(&self, start: u64, end: u64, byte_limit: usize) -> io::Result<Vec<Entry>> {
        let (log, mut entries, mut bytes) = (self.view(), Vec::new(), 0);
        for stored in log.read(start, end.max(start)) {
            let (Stored(log_id), Stored(payload)) = stored?;
            bytes += size_bound(&payload);
            entries.push(Entry { log_id, payload });
            if bytes >= byte_limit {
                break;
            }
        }
        Ok(entries)
    }
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R: RangeBounds<u64>>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Entry>> {
        let start = match range.start_bound() {
            Bound::Included(first) => *first,
            Bound::Excluded(before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(last) => last.saturating_add(1),
            Bound::Excluded(end) => *end,
            Bound::Unbounded => u64::MAX,
        };
        self.read(start, end, usize::MAX)
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read(start, end, APPEND_BYTES)
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.view().log_state().vote().map(|vote| vote.0))
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let log = self.view();
        Ok(LogState {
            last_purged_log_id: log.log_state().purged().map(|purged| purged.0),
            last_log_id: log.log_state().last().map(|last| last.0),
        })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.write(|log| log.save_vote(Stored(*vote)))?;
        self.sync().await
    }

    /// The commit index lets a node that restarts without its peers show the state that it showed
    /// before. Raft is safe without the index, so this write is not synced.
    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        if let Some(committed) = committed {
            self.write(|log| log.commit(Stored(committed)))?;
        }
        self.flush(Flush::Write)
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.view().log_state().committed().map(|last| last.0))
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry>,
    {
        let records =
            (entries.into_iter()).map(|entry| (Stored(entry.log_id), Stored(entry.payload)));
        self.write(|log| log.append(records))?;
        self.flush(Flush::Sync(Listener::Raft(flushed)))
    }

    async fn truncate_after(&mut self, kept: Option<LogId>) -> io::Result<()> {
        if kept.next_index() < self.get_log_state().await?.last_log_id.next_index() {
            self.write(|log| log.truncate(kept.next_index()))?;
            // An image may be stored next, and Raft cannot start from an image if the log has
            // entries that contradict the image.
            self.sync().await?;
        }
        Ok(())
    }

    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        self.write(|log| log.purge(Stored(last)))?;
        self.flush(Flush::Sync(Listener::Nobody))
    }
}

fn writer_gone() -> io::Error {
    io::Error::other("the thread that writes the log has ended")
}

enum Flush {
    Write,
    Sync(Listener),
}

/// The party that is told when a sync finishes.
enum Listener {
    Raft(IOFlushed<Types>),
    Waiter(oneshot::Sender<io::Result<()>>),
    Nobody,
}

/// The callback for a finished sync. It writes the note, and then tells the listener.
pub(super) struct Synced {
    /// The offset in the log that the sync covers.
    end: u64,
    outcomes: Arc<Outcomes>,
    listener: Listener,
}

impl raft_log::Callback for Synced {
    fn send(self, result: io::Result<()>) {
        let Self {
            end,
            outcomes,
            listener,
        } = self;
        let result = outcomes.record_failure(result);
        if result.is_ok() {
            // The records are durable even if this write fails, and the earlier note is still true.
            drop(outcomes.note.advance(end));
        }
        match listener {
            Listener::Raft(flushed) => {
                let name_path = |cause| io::Error::other(outcomes.describe(&cause));
                flushed.io_completed(result.map_err(name_path));
            }
            Listener::Waiter(waiter) => {
                drop(waiter.send(result.and_then(|()| outcomes.note.write_durably(end))));
            }
            Listener::Nobody => {}
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Schema;

impl raft_log::Types for Schema {
    type LogId = Stored<LogId>;
    type LogPayload = Stored<Payload>;
    type Vote = Stored<Vote>;
    type Callback = Synced;
    type UserData = Stored<Identity>;

    fn log_index(log_id: &Stored<LogId>) -> u64 {
        log_id.0.index
    }

    fn payload_size(payload: &Stored<Payload>) -> u64 {
        size_bound(&payload.0) as u64
    }
}

/// A value in the log. The log adds a checksum to each of its records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Stored<T>(T);

impl<T: Serialize> codeq::Encode for Stored<T> {
    fn encode<W: Write>(&self, writer: W) -> io::Result<usize> {
        write_record(&self.0, writer)
    }
}

impl<T: DeserializeOwned> codeq::Decode for Stored<T> {
    fn decode<R: Read>(reader: R) -> io::Result<Self> {
        read_record(reader).map(Self)
    }
}
