//! The work of an open directory: storing batches and taking images. The work runs on the calling
//! thread.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process;
use std::sync::atomic::{AtomicU64, Ordering};

use orchstate::crossbeam_channel::Sender;
use orchstate::{Batch, Outbox, Revision, Snapshot, State};
use parking_lot::{Mutex, MutexGuard};

use crate::image::FreeSpace;
use crate::journal::{self, Journal};
use crate::layout::{self, SegmentId};
use crate::{Error, Status, files, note};

/// The data that an open directory shares with its threads and its writers. The locks are taken in
/// the order of the fields.
pub(crate) struct Keeper {
    pub(crate) dir: PathBuf,
    pub(crate) state: State,
    /// This lock is held for the whole of a checkpoint.
    imaging: Mutex<()>,
    appender: Mutex<Appender>,
    free_space: FreeSpace,
    progress: Mutex<Progress>,
    /// The journal grows by at least this many bytes between two images.
    journal_bytes: u64,
    image_is_due: Sender<()>,
}

struct Appender {
    /// The outbox is taken out when the directory is closed.
    outbox: Option<Outbox>,
    journal: Journal,
}

struct Progress {
    status: Status,
    /// The length of the journal at which the next image is due.
    next_image: u64,
}

impl Keeper {
    pub(crate) fn new(
        dir: PathBuf,
        (state, outbox): (State, Outbox),
        (journal, status): (Journal, Status),
        journal_bytes: u64,
        image_is_due: Sender<()>,
    ) -> Self {
        let (outbox, next_image) = (Some(outbox), journal_bytes.max(status.image_bytes));
        Self {
            dir,
            state,
            imaging: Mutex::default(),
            appender: Mutex::new(Appender { outbox, journal }),
            free_space: FreeSpace::default(),
            progress: Mutex::new(Progress { status, next_image }),
            journal_bytes,
            image_is_due,
        }
    }

    pub(crate) fn status(&self) -> Status {
        self.progress.lock().status.clone()
    }

    /// Stores and confirms the staged commits. Returns `Break` once the outbox is closed or the
    /// journal has failed.
    pub(crate) fn store(&self) -> ControlFlow<()> {
        self.store_from(self.appender.lock())
    }

    /// Runs [`store`](Self::store) on a writer's thread. If another thread holds the journal, this
    /// does nothing, and the outbox wakes the journal's thread instead.
    pub(crate) fn store_unless_busy(&self) {
        _ = self
            .appender
            .try_lock()
            .map(|appender| self.store_from(appender));
    }

    pub(crate) fn checkpoint(&self) -> Result<Revision, Error> {
        let _alone = self.imaging.lock();
        let taken = self.take_image();
        let Progress { status, next_image } = &mut *self.progress.lock();
        let interval = self.journal_bytes.max(status.image_bytes);
        *next_image = match taken {
            Ok(_) => interval,
            Err(_) => status.journal_bytes.saturating_add(interval),
        };
        status.image_failure = taken.clone().err();
        taken
    }

    pub(crate) fn checkpoint_if_due(&self) {
        if self.progress.lock().is_image_due() {
            let _shows_in_the_status = self.checkpoint();
        }
    }

    pub(crate) fn backup(&self, path: &Path) -> Result<Revision, Error> {
        static DRAFTS: AtomicU64 = AtomicU64::new(0);
        if self.is_own_file(path) {
            let (action, path) = ("back up to", path.into());
            return Err(Error::Occupied { action, path });
        }
        let number = DRAFTS.fetch_add(1, Ordering::Relaxed);
        let draft = path.with_added_extension(format!("{}-{number}.new", process::id()));
        let snapshot = self.state.snapshot();
        self.free_space
            .lend()
            .write_image(&snapshot, &draft, path)?;
        Ok(snapshot.revision())
    }

    /// Stores the staged commits, and then halts the state.
    pub(crate) fn stop(&self) {
        _ = self.store();
        let mut appender = self.appender.lock();
        let (outbox, stored) = (appender.outbox.take(), appender.journal.end().revision);
        drop(appender);
        // A writer that has stored its own batch may be just about to confirm it.
        _ = self.state.wait_for(stored);
        if let Some(outbox) = outbox {
            outbox.halt(format!("the directory {} was closed", self.dir.display()));
        }
    }

    /// Records the journal's end in the note durably. Returns the journal's failure, the note's or
    /// the last image's, in that order of preference.
    pub(crate) fn finish(&self) -> Result<(), Error> {
        let noted = note::write_durably(&self.dir, self.appender.lock().journal.end());
        let status = self.status();
        (status
            .journal_failure
            .or(noted.err())
            .or(status.image_failure))
        .map_or(Ok(()), Err)
    }

    fn store_from(&self, mut appender: MutexGuard<'_, Appender>) -> ControlFlow<()> {
        let is_sound = self.check_journal().is_ok();
        let batch = match appender
            .outbox
            .as_mut()
            .filter(|_| is_sound)
            .map(Outbox::try_recv)
        {
            Some(Ok(Some(batch))) => batch,
            Some(Ok(None)) => return ControlFlow::Continue(()),
            Some(Err(_)) | None => return ControlFlow::Break(()),
        };
        let stored = self.append(&mut appender.journal, &batch);
        // Confirming or failing a batch runs the host's wakers, which may stage commits or close
        // the directory.
        drop(appender);
        match stored {
            Ok(()) => batch.confirm(),
            Err(error) => batch.fail(error),
        }
        ControlFlow::Continue(())
    }

    fn append(&self, journal: &mut Journal, batch: &Batch) -> Result<(), Error> {
        let appended = journal.append(batch, &self.free_space);
        let mut progress = self.progress.lock();
        progress.status.journal_failure = appended.as_ref().err().cloned();
        progress.status.journal_bytes += appended?;
        progress.status.revision = journal.end().revision;
        if progress.is_image_due() {
            let _was_asked_already = self.image_is_due.try_send(());
        }
        Ok(())
    }

    fn take_image(&self) -> Result<Revision, Error> {
        let (kept, snapshot) = self.start_segment()?;
        // The loan lasts until the old segments are removed, since a commit may be waiting for the
        // space that they use.
        let loan = self.free_space.lend();
        let length = loan.replace_image(&self.dir, &snapshot)?;
        self.progress.lock().count_image(length);
        journal::remove_before(&self.dir, kept, |length| {
            let status = &mut self.progress.lock().status;
            status.journal_bytes = status.journal_bytes.saturating_sub(length);
        })?;
        Ok(snapshot.revision())
    }

    /// Switches the journal to a new segment, unless the current segment is empty. Returns the
    /// segment in use, and a snapshot that covers all earlier segments. The system calls are made
    /// outside the journal's lock, so writers do not wait for them.
    fn start_segment(&self) -> Result<(SegmentId, Snapshot), Error> {
        self.check_journal()?;
        let mut end = self.appender.lock().journal.end();
        if end.length > 0 {
            let next = end.segment.next();
            let file = journal::create_segment(&self.dir, next)?;
            let journal = &mut self.appender.lock().journal;
            journal.switch_to(next, file);
            end = journal.end();
        }
        note::write_durably(&self.dir, end)?;
        let snapshot = self.state.wait_for(end.revision);
        let failed = Error::state("take an image in", &self.dir);
        Ok((end.segment, snapshot.map_err(failed)?))
    }

    fn check_journal(&self) -> Result<(), Error> {
        (self.progress.lock().status.journal_failure.clone()).map_or(Ok(()), Err)
    }

    fn is_own_file(&self, path: &Path) -> bool {
        let name = path.file_name().and_then(|name| name.to_str());
        let [own, other] = [&self.dir, files::parent(path)].map(|dir| dir.canonicalize().ok());
        name.is_some_and(layout::is_reserved) && own == other
    }
}

impl Progress {
    fn is_image_due(&self) -> bool {
        self.status.journal_bytes > self.next_image && self.status.journal_failure.is_none()
    }

    fn count_image(&mut self, length: u64) {
        self.status.image_bytes = length;
        self.status.images += 1;
    }
}
