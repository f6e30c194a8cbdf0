//! The system calls that change the disk.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Seek, SeekFrom, Write};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{self, Path, PathBuf};

use crate::Error;

/// A kind of system call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Call {
    Create,
    Write { offset: u64, length: usize },
    Cut,
    Sync,
    Rename,
    Remove,
}

impl Call {
    /// Makes the call. The crate's own tests intercept it here, to fail it or to simulate a power
    /// cut.
    fn make<T>(self, path: &Path, call: impl FnOnce() -> io::Result<T>) -> Result<T, Error> {
        #[cfg(all(test, unix))]
        let call = || crate::faults::intercept(self, path, call);
        let action = match self {
            Self::Create => "create",
            Self::Write { .. } => "write",
            Self::Cut => "cut",
            Self::Sync => "sync",
            Self::Rename => "put in place",
            Self::Remove => "remove",
        };
        call().map_err(Error::io(action, path))
    }
}

/// A file that is open for writing.
pub(crate) struct Writer {
    file: File,
    path: PathBuf,
}

impl Writer {
    /// Creates an empty file, replacing any file of that name. The file will hold secrets, so only
    /// its owner may read it.
    pub(crate) fn create(path: PathBuf) -> Result<Self, Error> {
        remove(&path)?;
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        options.mode(0o600);
        let file = Call::Create.make(&path, || options.write(true).create_new(true).open(&path))?;
        Ok(Self { file, path })
    }

    pub(crate) fn open(path: PathBuf) -> Result<Self, Error> {
        let file = OpenOptions::new().write(true).open(&path);
        let file = file.map_err(Error::io("open", &path))?;
        Ok(Self { file, path })
    }

    pub(crate) fn write_at(&mut self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        let length = bytes.len();
        Call::Write { offset, length }.make(&self.path, || {
            self.file.seek(SeekFrom::Start(offset))?;
            self.file.write_all(bytes)
        })
    }

    pub(crate) fn cut(&mut self, length: u64) -> Result<(), Error> {
        Call::Cut.make(&self.path, || self.file.set_len(length))
    }

    pub(crate) fn sync(&mut self) -> Result<(), Error> {
        Call::Sync.make(&self.path, || self.file.sync_data())
    }
}

/// Renames a file and syncs its directory. The file's contents must be synced already.
pub(crate) fn rename(from: &Path, to: &Path) -> Result<(), Error> {
    Call::Rename.make(to, || fs::rename(from, to))?;
    sync_dir(parent(to))
}

/// Removes a file if it exists.
pub(crate) fn remove(path: &Path) -> Result<(), Error> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        _ => Call::Remove.make(path, || fs::remove_file(path)),
    }
}

/// Syncs a directory, which makes the creation, renaming and removal of its files durable.
pub(crate) fn sync_dir(dir: &Path) -> Result<(), Error> {
    Call::Sync.make(dir, || File::open(dir)?.sync_all())
}

/// Creates a directory and its missing parents, and returns the directory's absolute path.
pub(crate) fn create_dir(dir: &Path) -> Result<PathBuf, Error> {
    let dir = path::absolute(dir).map_err(Error::io("create", dir))?;
    let missing = dir.ancestors().take_while(|dir| !dir.exists()).count();
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(0o700);
    (builder.recursive(true).create(&dir)).map_err(Error::io("create", &dir))?;
    (dir.ancestors().skip(1).take(missing)).try_for_each(sync_dir)?;
    Ok(dir)
}

/// Removes a file's permissions for group and others. A file that was copied by hand may have such
/// permissions.
pub(crate) fn make_private(path: &Path) -> Result<(), Error> {
    let failed = Error::io("restrict access to", path);
    #[cfg(unix)]
    match fs::metadata(path).map_err(&failed)?.permissions().mode() {
        mode if mode & 0o077 == 0 => {}
        mode => {
            fs::set_permissions(path, PermissionsExt::from_mode(mode & 0o700)).map_err(failed)?
        }
    }
    Ok(())
}

/// Returns the directory that contains `path`, which is `.` for a bare file name.
#[must_use]
pub fn parent(path: &Path) -> &Path {
    let parent = path.parent().filter(|dir| !dir.as_os_str().is_empty());
    parent.unwrap_or(Path::new("."))
}

/// An exclusive lock on a directory. The system releases the lock when the process ends, even after
/// a crash.
pub(crate) struct Lock(File);

impl Lock {
    pub(crate) fn acquire(dir: &Path) -> Result<Self, Error> {
        let handle = File::open(dir).map_err(Error::io("lock", dir))?;
        match handle.try_lock() {
            Ok(()) => Ok(Self(handle)),
            Err(TryLockError::WouldBlock) => Err(Error::Locked { path: dir.into() }),
            Err(TryLockError::Error(error)) => Err(Error::io("lock", dir)(error)),
        }
    }
}

impl Drop for Lock {
    /// Unlocks explicitly. Closing the file is not enough, since a child process that is just
    /// starting has a copy of the descriptor.
    fn drop(&mut self) {
        let _is_released_on_closing = self.0.unlock();
    }
}
