//! The handle to an open directory, and the two threads that serve it.

use std::ops::ControlFlow;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::{fmt, mem};

use orchstate::crossbeam_channel::{Receiver, Sender, bounded, select_biased};
use orchstate::{Revision, State, StateBuilder};

use crate::files::{self, Lock};
use crate::keeper::Keeper;
use crate::layout::{self, IMAGE};
use crate::{Error, Loss, Status, new_history, opening};

/// A [`State`] that is kept in a directory. Each commit is on disk by the time its transaction
/// returns.
///
/// Keep this handle for as long as the state is in use. Dropping the handle does the same as
/// [`close`](Self::close), but cannot report an error.
#[must_use = "dropping a directory closes it, and halts its state"]
pub struct Directory {
    keeper: Arc<Keeper>,
    /// Dropping this sender tells the threads to end.
    running: Option<Sender<()>>,
    threads: Vec<JoinHandle<()>>,
    /// The lock is taken out when the directory is closed.
    lock: Option<Lock>,
}

/// The options for [`Directory::open_with`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    journal_bytes: u64,
}

impl Options {
    /// Returns the options that [`Directory::open`] uses.
    pub fn new() -> Self {
        Self {
            journal_bytes: 4 << 20,
        }
    }

    /// Sets the journal length that triggers an image. The directory takes an image once the
    /// journal is longer than both `bytes` and the last image. The default is 4 MiB. A lower number
    /// saves disk space and shortens opening, but causes more writing.
    pub fn journal_bytes(mut self, bytes: u64) -> Self {
        self.journal_bytes = bytes;
        self
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}

impl Directory {
    /// Locks a directory, recovers its state, and runs the builder's pending
    /// [migrations](orchstate::migration). If `path` holds no state yet, this creates the directory
    /// and an empty state.
    ///
    /// # Errors
    ///
    /// Returns [`Locked`](Error::Locked) if the directory is open already. Returns
    /// [`Missing`](Error::Missing), [`Damaged`](Error::Damaged) or
    /// [`LostCommits`](Error::LostCommits) if an acknowledged commit may be gone. Returns
    /// [`State`](Error::State) if the builder is invalid or does not fit the data, and
    /// [`Replica`](Error::Replica) if it builds a replica. None of these refusals changes a file.
    ///
    /// Also returns [`State`](Error::State) if a migration fails, and [`Io`](Error::Io) if a system
    /// call fails.
    pub fn open(path: impl AsRef<Path>, builder: StateBuilder) -> Result<Self, Error> {
        Self::open_with(path, builder, Options::new())
    }

    /// Does the same as [`open`](Self::open), with the given options.
    ///
    /// # Errors
    ///
    /// Returns the same errors as `open`.
    pub fn open_with(
        path: impl AsRef<Path>,
        builder: StateBuilder,
        options: Options,
    ) -> Result<Self, Error> {
        let directory = Self::start(path.as_ref(), builder, &options)?;
        let Keeper { state, dir, .. } = &*directory.keeper;
        if state.snapshot().needs_migration() {
            (state.transact(|tx| tx.migrate())).map_err(Error::state("migrate", dir))?;
            // A checkpoint removes the old rows from the disk, so that a later program need not be
            // able to read them.
            let _shows_in_the_status = directory.checkpoint();
        }
        Ok(directory)
    }

    /// Creates a directory from a [backup](Self::backup). [Open](Self::open) the directory
    /// afterwards. The restore starts a new history, as [`State::restore_backup`] does, and returns
    /// the first revision of that history.
    ///
    /// # Errors
    ///
    /// Returns [`State`](Error::State) if the backup is damaged or does not fit the builder,
    /// [`Occupied`](Error::Occupied) or [`Locked`](Error::Locked) if `path` holds a state already,
    /// and [`Io`](Error::Io) if a system call fails.
    pub fn restore(
        backup: impl AsRef<Path>,
        path: impl AsRef<Path>,
        builder: StateBuilder,
    ) -> Result<Revision, Error> {
        new_history::restore(backup.as_ref(), path.as_ref(), builder)
    }

    /// Gives up the commits that a damaged directory has lost, so that the directory opens again.
    /// This keeps every commit before the first missing or damaged commit, and starts a new history
    /// from there, as [`State::restore_backup`] does. The old journal's files are kept, with
    /// `.lost` added to their names.
    ///
    /// If the directory is not damaged, this changes nothing and returns `None`.
    ///
    /// # Errors
    ///
    /// Returns the errors of [`open`](Self::open) that are not about damage, so a program that does
    /// not fit the data discards nothing. Returns [`Missing`](Error::Missing) or
    /// [`Damaged`](Error::Damaged) if the image is lost, in which case only a backup can help.
    /// Returns [`ClockBehind`](Error::ClockBehind) if the new history would reuse a revision.
    pub fn accept_loss(
        path: impl AsRef<Path>,
        builder: StateBuilder,
    ) -> Result<Option<Loss>, Error> {
        new_history::accept_loss(path.as_ref(), builder)
    }

    /// Returns the state. Clone the state to pass it to other threads.
    #[must_use]
    pub fn state(&self) -> &State {
        &self.keeper.state
    }

    /// Returns the directory's current sizes and any failure. This never waits for the disk.
    #[must_use]
    pub fn status(&self) -> Status {
        self.keeper.status()
    }

    /// Takes an image now, removes the part of the journal that the image covers, and returns the
    /// image's revision. Commits continue meanwhile. The directory also takes images by itself as
    /// the journal grows.
    ///
    /// # Errors
    ///
    /// Returns [`Io`](Error::Io) if the image cannot be written, which halts nothing and loses
    /// nothing. If the journal has failed earlier, returns the journal's error.
    pub fn checkpoint(&self) -> Result<Revision, Error> {
        self.keeper.checkpoint()
    }

    /// Writes the state to one file, and returns the file's revision. Commits continue meanwhile.
    /// An existing file at `path` is replaced only once the new file is complete and on disk. **The
    /// file holds secrets**, and only its owner can read it.
    ///
    /// # Errors
    ///
    /// Returns [`Occupied`](Error::Occupied) if `path` is one of the directory's own files, and
    /// [`Io`](Error::Io) if a system call fails.
    pub fn backup(&self, path: impl AsRef<Path>) -> Result<Revision, Error> {
        self.keeper.backup(path.as_ref())
    }

    /// Stores the staged commits, finishes any image that is due, and releases the lock. Clones of
    /// the state can still be read, but refuse every write.
    ///
    /// # Errors
    ///
    /// Fails if a commit could not be stored, if the last revision could not be recorded, or if the
    /// last image failed. Every acknowledged commit is on disk even so.
    pub fn close(mut self) -> Result<(), Error> {
        self.shut_down()
    }

    fn start(path: &Path, builder: StateBuilder, options: &Options) -> Result<Self, Error> {
        let (state, mut outbox) =
            (builder.build_with_outbox()).map_err(Error::state("open", path))?;
        if state.is_replica() {
            return Err(Error::Replica { path: path.into() });
        }
        let dir = files::create_dir(path)?;
        let lock = Lock::acquire(&dir)?;
        let (journal, journal_bytes) = opening::open(&dir, &state)?;
        let status = Status {
            revision: journal.end().revision,
            journal_bytes,
            image_bytes: layout::length_of(&dir.join(IMAGE))?,
            ..Status::default()
        };

        let (staged, (image_is_due, due), (running, closed)) =
            (outbox.channel(), bounded(1), bounded(0));
        let keeper = Arc::new_cyclic(|keeper: &Weak<Keeper>| {
            let keeper = keeper.clone();
            outbox.on_lone_commit(move || {
                keeper
                    .upgrade()
                    .map_or((), |keeper| keeper.store_unless_busy())
            });
            Keeper::new(
                dir,
                (state, outbox),
                (journal, status),
                options.journal_bytes,
                image_is_due,
            )
        });
        let mut directory = Self {
            keeper,
            running: Some(running),
            threads: Vec::new(),
            lock: Some(lock),
        };
        directory.spawn("orchstate-journal", staged, closed.clone(), Keeper::store)?;
        directory.spawn("orchstate-image", due, closed, |keeper| {
            keeper.checkpoint_if_due();
            ControlFlow::Continue(())
        })?;
        Ok(directory)
    }

    /// Starts a thread that calls `serve` for each message on `calls`, until the directory is
    /// closed.
    fn spawn(
        &mut self,
        name: &str,
        calls: Receiver<()>,
        closed: Receiver<()>,
        serve: fn(&Keeper) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        let keeper = Arc::clone(&self.keeper);
        let is_called = move || {
            select_biased! {
                recv(closed) -> _ => false,
                recv(calls) -> call => call.is_ok(),
            }
        };
        // Confirming a batch runs the host's code. A panic in that code must not leave later
        // commits waiting.
        let serve_once = move || {
            let served = panic::catch_unwind(AssertUnwindSafe(|| serve(&keeper)));
            !matches!(served, Ok(ControlFlow::Break(())))
        };
        let run = move || while is_called() && serve_once() {};
        let thread = thread::Builder::new().name(name.into()).spawn(run);
        let failed = Error::io("start a thread for", &self.keeper.dir);
        self.threads.push(thread.map_err(failed)?);
        Ok(())
    }

    fn shut_down(&mut self) -> Result<(), Error> {
        let Some(_lock) = self.lock.take() else {
            return Ok(());
        };
        self.running = None;
        self.keeper.stop();
        // A host's waker may own the directory and drop it on one of these threads, and a thread
        // cannot join itself.
        let threads = mem::take(&mut self.threads).into_iter();
        for other in threads.filter(|other| other.thread().id() != thread::current().id()) {
            let _it_catches_its_panics = other.join();
        }
        self.keeper.checkpoint_if_due();
        self.keeper.finish()
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        let _only_close_reports_it = self.shut_down();
    }
}

impl fmt::Debug for Directory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Directory")
            .field("path", &self.keeper.dir)
            .field("status", &self.status())
            .finish_non_exhaustive()
    }
}
