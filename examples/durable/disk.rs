//! A state kept in a directory: an image, and a journal of the commits since.

use std::fmt::Display;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::panic;
use std::path::{self, Path, PathBuf};
use std::thread::{self, JoinHandle};

use orchstate::store::RecoveryError;
use orchstate::{Batch, Error, Outbox, Snapshot, State, StateBuilder};

use super::files::{Writer, rename, sync_dir};

const IMAGE: &str = "image";
const JOURNAL: &str = "journal";
const NEW_IMAGE: &str = "image.new";
const COPIED_JOURNAL: &str = "journal.copy";
/// The journal's name until the first image exists.
const FIRST_JOURNAL: &str = "journal.new";

/// A journal this long, and longer than the image, is replaced by a new image.
const JOURNAL_BYTES: u64 = 64 * 1024;

/// Recovers the state in `dir`, or starts one. If it finds damage, it changes no file.
///
/// Each transaction on that state is on disk when it returns. The thread that sees to that ends
/// when the state is dropped, or halts the state if the disk fails. It holds the directory's lock.
///
/// To start from a backup, copy that image to `image` in a new directory, beside an empty `journal`.
pub fn open(dir: &Path, builder: StateBuilder) -> io::Result<(State, JoinHandle<io::Result<()>>)> {
    create_dir(dir).map_err(failed("create", dir))?;
    let lock = lock(dir).map_err(failed("lock", dir))?;
    start_files(dir).map_err(failed("start a state in", dir))?;

    let (state, outbox) = builder.build_with_outbox().map_err(io::Error::other)?;
    let [image, journal] = [IMAGE, JOURNAL].map(|name| dir.join(name));
    let open = |path: &Path| File::open(path).map_err(failed("open", path));
    let recovery =
        (state.recover(open(&image)?, open(&journal)?)).map_err(|error| match error {
            Error::Recovery(RecoveryError::Image { .. } | RecoveryError::ImageRefused { .. }) => {
                failed("load", &image)(error)
            }
            _ => failed("load", &journal)(error),
        })?;

    if recovery.torn_bytes > 0 {
        let (bytes, path) = (recovery.torn_bytes, journal.display());
        eprintln!("note: cutting {bytes} bytes of an unfinished write from {path}");
    }
    // The copy leaves out a torn tail. It also writes every record afresh: after a failed sync,
    // Linux may show data that is not on the disk, and never try to write it again.
    let length = recovery.journal_length;
    let copy = sync_dir(dir).and_then(|()| keep_of_journal(dir, 0..length));
    let disk = Disk {
        journal: copy.map_err(failed("write", &journal))?,
        length,
        image_length: fs::metadata(&image)?.len(),
        imaging: None,
        dir: dir.into(),
        _lock: lock,
    };
    Ok((state, thread::spawn(move || disk.run(outbox))))
}

struct Disk {
    journal: Writer,
    length: u64,
    image_length: u64,
    /// The thread that is writing an image, and how much of the journal that covers.
    imaging: Option<(JoinHandle<io::Result<u64>>, u64)>,
    dir: PathBuf,
    _lock: Lock,
}

impl Disk {
    fn run(mut self, mut outbox: Outbox) -> io::Result<()> {
        let drained = self
            .drain(&mut outbox)
            .map_err(failed("write in", &self.dir));
        if let Err(error) = &drained {
            outbox.halt(error);
        }
        drained.and(self.finish_image())
    }

    fn drain(&mut self, outbox: &mut Outbox) -> io::Result<()> {
        while let Ok(batch) = outbox.recv() {
            if let Err(error) = self.append(&batch) {
                batch.fail(&error);
                return Err(error);
            }
            batch.confirm();
            match &self.imaging {
                Some((thread, _)) if thread.is_finished() => self.finish_image()?,
                // Between two batches, the state is exactly what the journal holds.
                None if self.length > JOURNAL_BYTES.max(self.image_length) => {
                    let (dir, snapshot) = (self.dir.clone(), outbox.snapshot());
                    let thread = thread::spawn(move || replace_image(&dir, &snapshot));
                    self.imaging = Some((thread, self.length));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn append(&mut self, batch: &Batch) -> io::Result<()> {
        let records = Vec::from_iter(batch.iter().map(|changes| changes.as_bytes())).concat();
        self.journal.write_all(&records)?;
        self.length += records.len() as u64;
        self.journal.sync()
    }

    /// Waits until the new image is durable, and only then drops the records that it covers.
    fn finish_image(&mut self) -> io::Result<()> {
        if let Some((thread, covered)) = self.imaging.take() {
            self.image_length = thread
                .join()
                .unwrap_or_else(|it| panic::resume_unwind(it))?;
            self.journal = keep_of_journal(&self.dir, covered..self.length)?;
            self.length -= covered;
        }
        Ok(())
    }
}

/// Replaces the journal with a part of itself, and gives that to append to.
fn keep_of_journal(dir: &Path, part: Range<u64>) -> io::Result<Writer> {
    let mut old = File::open(dir.join(JOURNAL))?;
    old.seek(SeekFrom::Start(part.start))?;
    let mut copy = Writer::create(&dir.join(COPIED_JOURNAL))?;
    io::copy(&mut old.take(part.end - part.start), &mut copy)?;
    copy.sync()?;
    rename(&dir.join(COPIED_JOURNAL), &dir.join(JOURNAL))?;
    sync_dir(dir).map(|()| copy)
}

/// It gives the new image's length.
fn replace_image(dir: &Path, snapshot: &Snapshot) -> io::Result<u64> {
    let mut file = Writer::create(&dir.join(NEW_IMAGE))?;
    snapshot.write_image(&mut file).map_err(io::Error::other)?;
    file.sync()?;
    rename(&dir.join(NEW_IMAGE), &dir.join(IMAGE))?;
    sync_dir(dir)?;
    Ok(fs::metadata(dir.join(IMAGE))?.len())
}

/// Makes the first image and journal, in an order that tells a crash from a lost file.
fn start_files(dir: &Path) -> io::Result<()> {
    let exists = |name| dir.join(name).try_exists();
    let has_image = exists(IMAGE)? || exists(NEW_IMAGE)?;
    if !exists(JOURNAL)? && (exists(FIRST_JOURNAL)? || !has_image) {
        Writer::create(&dir.join(FIRST_JOURNAL))?.sync()?;
        sync_dir(dir)?;
        if !exists(IMAGE)? {
            replace_image(dir, &State::new().snapshot())?;
        }
        rename(&dir.join(FIRST_JOURNAL), &dir.join(JOURNAL))?;
    }
    Ok(())
}

/// The system releases the lock when the process ends, however it ends.
struct Lock(File);

impl Drop for Lock {
    /// To close the file is not enough, since a child process that is just starting has a copy of it.
    fn drop(&mut self) {
        let _is_released_on_closing = self.0.unlock();
    }
}

fn lock(dir: &Path) -> io::Result<Lock> {
    let handle = File::open(dir)?;
    match handle.try_lock() {
        Ok(()) => Ok(Lock(handle)),
        Err(TryLockError::WouldBlock) => Err(io::Error::other("another host is running on it")),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn create_dir(dir: &Path) -> io::Result<()> {
    let dir = path::absolute(dir)?;
    let missing = dir.ancestors().take_while(|dir| !dir.exists()).count();
    fs::create_dir_all(&dir)?;
    dir.ancestors().skip(1).take(missing).try_for_each(sync_dir)
}

fn failed<E: Display>(verb: &str, path: &Path) -> impl FnOnce(E) -> io::Error + use<E> {
    let attempt = format!("cannot {verb} {}", path.display());
    move |error| io::Error::other(format!("{attempt}: {error}"))
}
