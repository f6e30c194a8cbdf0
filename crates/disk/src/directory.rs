//! The handle to an open directory, and the two threads that serve it.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::{fmt, mem};

use orchstate::crossbeam_channel::{Receiver, Sender, bounded, select_biased};
use orchstate::{Revision, State, StateBuilder};

use crate::files::{self, Lock};
use crate::keeper::Keeper;
use crate::layout::{self, IMAGE};
use crate::{Error, Loss, Status, going_back, opening};

/// A [`State`] that is kept in a directory. Each of its commits is on disk when it returns.
///
/// Keep this for as long as the state is in use. Dropping it does what [`close`](Self::close) does, but cannot
/// report an error.
#[must_use = "dropping a directory closes it, and halts its state"]
pub struct Directory {
    keeper: Arc<Keeper>,
    /// Dropping it tells the threads to end.
    running: Option<Sender<()>>,
    threads: Vec<JoinHandle<()>>,
    /// It is taken out when the directory is closed.
    lock: Option<Lock>,
}

/// The choices for [`Directory::open_with`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    journal_bytes: u64,
}

impl Options {
    /// The choices that [`Directory::open`] makes.
    pub fn new() -> Self {
        Self {
            journal_bytes: 4 << 20,
        }
    }

    /// Has an image taken once the journal is longer than this and longer than the last image; 4 MiB by default.
    /// A lower number saves room and time on opening, and costs more writing.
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
    /// [migrations](orchstate::migration). Where there is no state yet, it makes the directory and starts one.
    ///
    /// # Errors
    ///
    /// [`Locked`](Error::Locked) if it is open already. [`Missing`](Error::Missing), [`Damaged`](Error::Damaged) or
    /// [`LostCommits`](Error::LostCommits) if an acknowledged commit may be gone. [`State`](Error::State) if the
    /// builder is invalid or does not fit the data, and [`Replica`](Error::Replica). None of those changes a file.
    /// [`State`](Error::State) also if a migration fails, and [`Io`](Error::Io).
    pub fn open(path: impl AsRef<Path>, builder: StateBuilder) -> Result<Self, Error> {
        Self::open_with(path, builder, Options::new())
    }

    /// [`open`](Self::open) with other options.
    ///
    /// # Errors
    ///
    /// As for `open`.
    pub fn open_with(
        path: impl AsRef<Path>,
        builder: StateBuilder,
        options: Options,
    ) -> Result<Self, Error> {
        let directory = Self::start(path.as_ref(), builder, &options)?;
        let Keeper { state, dir, .. } = &*directory.keeper;
        if state.snapshot().needs_migration() {
            (state.transact(|tx| tx.migrate())).map_err(Error::state("migrate", dir))?;
            // This takes the old rows off the disk, so that a later program need not read them.
            let _shows_in_the_status = directory.checkpoint();
        }
        Ok(directory)
    }

    /// Makes a new directory from a [backup](Self::backup), to be [opened](Self::open) afterwards. It starts a new
    /// history, as [`State::restore_backup`] does, and returns the revision at which that begins.
    ///
    /// # Errors
    ///
    /// [`State`](Error::State) if the backup is damaged or does not fit the builder,
    /// [`Occupied`](Error::Occupied) or [`Locked`](Error::Locked) if `path` has a state already, and
    /// [`Io`](Error::Io).
    pub fn restore(
        backup: impl AsRef<Path>,
        path: impl AsRef<Path>,
        builder: StateBuilder,
    ) -> Result<Revision, Error> {
        going_back::restore(backup.as_ref(), path.as_ref(), builder)
    }

    /// Gives up the commits that a damaged directory has lost, so that it opens again. It keeps every commit up
    /// to the first that is missing or damaged, and starts a new history from there, as
    /// [`State::restore_backup`] does. The old journal's files are kept, with `.lost` added to their names.
    ///
    /// On a directory that is sound it changes nothing, and gives `None`.
    ///
    /// # Errors
    ///
    /// Those of [`open`](Self::open) that are not about damage, so a program that does not fit the data discards
    /// nothing. [`Missing`](Error::Missing) or [`Damaged`](Error::Damaged) if the image is lost, and only a backup
    /// can help. [`ClockBehind`](Error::ClockBehind).
    pub fn accept_loss(
        path: impl AsRef<Path>,
        builder: StateBuilder,
    ) -> Result<Option<Loss>, Error> {
        going_back::accept_loss(path.as_ref(), builder)
    }

    /// The state. Clone it to hand it to other threads.
    #[must_use]
    pub fn state(&self) -> &State {
        &self.keeper.state
    }

    /// Current figures, and any failure. It never waits for the disk.
    #[must_use]
    pub fn status(&self) -> Status {
        self.keeper.status()
    }

    /// Takes an image now and drops the journal that it covers, while commits go on. It returns the image's
    /// revision. The directory also does this by itself.
    ///
    /// # Errors
    ///
    /// [`Io`](Error::Io), which halts nothing and loses nothing, and the error that has halted the journal.
    pub fn checkpoint(&self) -> Result<Revision, Error> {
        self.keeper.checkpoint()
    }

    /// Writes the state to one file, while commits go on, and returns the revision that the file has. Any earlier
    /// file at `path` is replaced only once the new one is whole and on disk. **The file holds secrets**, and only
    /// its owner can read it.
    ///
    /// # Errors
    ///
    /// [`Occupied`](Error::Occupied) if `path` is one of the directory's own files, and [`Io`](Error::Io).
    pub fn backup(&self, path: impl AsRef<Path>) -> Result<Revision, Error> {
        self.keeper.backup(path.as_ref())
    }

    /// Stores what is staged, finishes any image that is due, and releases the lock. Clones of the state can still
    /// be read, and refuse every write.
    ///
    /// # Errors
    ///
    /// Why a commit could not be stored, why the last revision could not be noted, or why the last image failed.
    /// Every acknowledged commit is on disk even so.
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
        let lock = Lock::take(&dir)?;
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

    /// Starts a thread that calls `serve` on each of `calls`, until the directory is closed.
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
        let run = move || while is_called() && serve(&keeper).is_continue() {};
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
        // A host's waker that owns the directory may drop it on one of these very threads.
        let threads = mem::take(&mut self.threads).into_iter();
        for other in threads.filter(|other| other.thread().id() != thread::current().id()) {
            let _a_panic_has_halted_the_state = other.join();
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
