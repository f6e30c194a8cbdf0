//! A state kept in a directory: an image, and a journal of the commits since.

use std::error::Error;
use std::fmt::Display;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use orchstate::{ChangeSet, EncodingError, Snapshot, State, StateBuilder, Transaction};

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

const IMAGE: &str = "image";
const JOURNAL: &str = "journal";
const NEW_IMAGE: &str = "image.new";
/// The journal's name until the first image exists.
const NEW_JOURNAL: &str = "journal.new";

/// A journal this long, and longer than the image, is replaced by a new image.
const JOURNAL_BYTES: u64 = 64 * 1024;

pub struct Disk {
    state: State,
    dir: PathBuf,
    journal: Arc<File>,
    _lock: File,
}

impl Disk {
    /// Recovers the state in `dir`, or starts one. If it finds damage, it changes no file.
    pub fn open(dir: &Path, builder: StateBuilder) -> Result<Self> {
        create_dir(dir).map_err(failed("create", dir))?;
        let lock = lock(dir).map_err(failed("lock", dir))?;
        start_files(dir).map_err(failed("start a state in", dir))?;

        let (image_path, journal_path) = (dir.join(IMAGE), dir.join(JOURNAL));
        let journal = OpenOptions::new()
            .read(true)
            .append(true)
            .open(&journal_path);
        let journal = Arc::new(journal.map_err(failed("open", &journal_path))?);
        let mut file = Arc::clone(&journal);
        let state = builder
            .journal(move |changes| {
                file.write_all(changes.as_bytes())?;
                file.sync_data()
            })
            .build()?;
        restore(&state, &image_path).map_err(failed("recover from", &image_path))?;
        let sound = replay(&state, &journal).map_err(failed("recover from", &journal_path))?;

        // Drop a torn record. Then sync, since the last run may have died before it could.
        (journal.set_len(sound).and_then(|()| journal.sync_all()))
            .and_then(|()| sync_dir(dir))
            .map_err(failed("write", &journal_path))?;
        Ok(Self {
            state,
            dir: dir.into(),
            journal,
            _lock: lock,
        })
    }

    pub fn snapshot(&self) -> Snapshot {
        self.state.snapshot()
    }

    /// Runs a transaction, which is on disk when this returns.
    pub fn transact<T>(
        &mut self,
        work: impl FnOnce(&mut Transaction<'_>) -> std::result::Result<T, orchstate::Error>,
    ) -> Result<T> {
        self.trim().map_err(failed("take an image in", &self.dir))?;
        Ok(self.state.transact(work)?)
    }

    /// Takes `&mut self` because a commit between the image and the trim would be lost.
    fn trim(&mut self) -> Result<()> {
        let length = self.journal.metadata()?.len();
        if length > JOURNAL_BYTES && length > fs::metadata(self.dir.join(IMAGE))?.len() {
            replace_image(&self.dir, &self.snapshot())?;
            self.journal.set_len(0)?;
            self.journal.sync_all()?;
        }
        Ok(())
    }
}

fn restore(state: &State, path: &Path) -> Result<()> {
    let mut reader = BufReader::new(File::open(path)?);
    state.restore(&mut reader)?;
    if !reader.fill_buf()?.is_empty() {
        return Err("other bytes follow the image".into());
    }
    Ok(())
}

/// Applies the records that follow the image, and returns the length of all that are whole.
fn replay(state: &State, journal: &File) -> Result<u64> {
    let image = state.snapshot().position();
    let mut reader = BufReader::new(journal);
    let (mut length, mut previous) = (0, None);
    let mut past_image = true;
    loop {
        let changes = match ChangeSet::read_from(&mut reader) {
            Ok(Some(changes)) => changes,
            Ok(None) | Err(EncodingError::Truncated { .. }) => break,
            Err(error) => return Err(format!("at byte {length}: {error}").into()),
        };
        // After a crash between an image and its trim, the journal starts before the image.
        if length == 0 && changes.revision() <= image.revision() {
            past_image = false;
        }
        if past_image {
            (state.apply(&changes)).map_err(|error| format!("at byte {length}: {error}"))?;
        } else if previous.is_some_and(|previous| previous != changes.parent()) {
            return Err(format!("at byte {length}: {changes} is out of order").into());
        }
        past_image |= changes.position() == image;
        previous = Some(changes.position());
        length += changes.as_bytes().len() as u64;
    }
    if !past_image {
        return Err("it does not lead to the image".into());
    }
    Ok(length)
}

/// Makes the first image and journal, in an order that tells a crash from a lost file.
fn start_files(dir: &Path) -> Result<()> {
    let exists = |name| dir.join(name).try_exists();
    let has_image = exists(IMAGE)? || exists(NEW_IMAGE)?;
    if !exists(JOURNAL)? && (exists(NEW_JOURNAL)? || !has_image) {
        create_private(&dir.join(NEW_JOURNAL))?.sync_all()?;
        sync_dir(dir)?;
        if !exists(IMAGE)? {
            replace_image(dir, &State::new().snapshot())?;
        }
        fs::rename(dir.join(NEW_JOURNAL), dir.join(JOURNAL))?;
    }
    Ok(())
}

fn replace_image(dir: &Path, snapshot: &Snapshot) -> Result<()> {
    let file = create_private(&dir.join(NEW_IMAGE))?;
    snapshot.write_image(&file)?;
    file.sync_all()?;
    fs::rename(dir.join(NEW_IMAGE), dir.join(IMAGE))?;
    Ok(sync_dir(dir)?)
}

/// The system releases the lock when the process ends, however it ends.
fn lock(dir: &Path) -> Result<File> {
    let handle = File::open(dir)?;
    match handle.try_lock() {
        Ok(()) => Ok(handle),
        Err(TryLockError::WouldBlock) => Err("another host is running on it".into()),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

/// The files hold secrets, so only their owner may read them.
fn create_private(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(true).open(path)
}

fn create_dir(dir: &Path) -> io::Result<()> {
    let dir = path::absolute(dir)?;
    let missing = dir.ancestors().take_while(|dir| !dir.exists()).count();
    fs::create_dir_all(&dir)?;
    dir.ancestors().skip(1).take(missing).try_for_each(sync_dir)
}

/// A new name is durable only once its directory is synced.
fn sync_dir(dir: &Path) -> io::Result<()> {
    File::open(dir)?.sync_all()
}

fn failed<E: Display>(verb: &str, path: &Path) -> impl FnOnce(E) -> String + use<E> {
    let attempt = format!("cannot {verb} {}", path.display());
    move |error| format!("{attempt}: {error}")
}
