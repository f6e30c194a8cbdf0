//! Writing an image atomically, without using disk space that a commit needs.

use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use orchstate::Snapshot;
use parking_lot::{RwLock, RwLockReadGuard};

use crate::Error;
use crate::files::{self, Writer};
use crate::layout::{IMAGE, NEW_IMAGE};

/// An image is synced each time it has grown by this many bytes. On some file systems the journal's
/// sync waits for other files' data, so one large sync at the end would pause the writers.
const SYNC_BYTES: u64 = 4 << 20;

/// Shares the disk's free space between images and the journal. The journal has priority.
#[derive(Default)]
pub(crate) struct FreeSpace {
    borrowers: RwLock<()>,
    is_recalled: AtomicBool,
}

impl FreeSpace {
    /// Lends the free space to the writer of an image. That writer must not wait for the journal
    /// while it holds the loan.
    pub(crate) fn lend(&self) -> Loan<'_> {
        Loan {
            is_recalled: &self.is_recalled,
            _borrowing: self.borrowers.read(),
        }
    }

    /// Fails the images that are being written, and runs `append` once their files are gone.
    pub(crate) fn recall<T>(&self, append: impl FnOnce() -> T) -> T {
        self.is_recalled.store(true, Ordering::Relaxed);
        let _alone = self.borrowers.write();
        self.is_recalled.store(false, Ordering::Relaxed);
        append()
    }
}

/// Permission to write an image. The write fails if the journal recalls the space.
pub(crate) struct Loan<'a> {
    is_recalled: &'a AtomicBool,
    _borrowing: RwLockReadGuard<'a, ()>,
}

impl Loan<'_> {
    /// Replaces the directory's own image, and returns the new image's length.
    pub(crate) fn replace_image(&self, dir: &Path, snapshot: &Snapshot) -> Result<u64, Error> {
        self.write_image(snapshot, &dir.join(NEW_IMAGE), &dir.join(IMAGE))
    }

    /// Writes an image to `draft`, and durably renames the draft to `path`. On failure, the draft
    /// is removed.
    pub(crate) fn write_image(
        &self,
        snapshot: &Snapshot,
        draft: &Path,
        path: &Path,
    ) -> Result<u64, Error> {
        let written = self.write_draft(snapshot, draft);
        let renamed = written.and_then(|length| files::rename(draft, path).map(|()| length));
        // If the removal fails too, the first error is the one to report.
        renamed.inspect_err(|_| _ = files::remove(draft))
    }

    fn write_draft(&self, snapshot: &Snapshot, path: &Path) -> Result<u64, Error> {
        let mut draft = Draft {
            file: Writer::create(path.into())?,
            is_recalled: self.is_recalled,
            length: 0,
            synced: 0,
            failure: None,
        };
        let written = panic::catch_unwind(AssertUnwindSafe(|| snapshot.write_image(&mut draft)));
        let panicked =
            |_| Error::io("write", path)(io::Error::other("a row's `Serialize` panicked"));
        draft.failure.map_or(Ok(()), Err)?;
        (written.map_err(panicked)?).map_err(Error::state("write", path))?;
        draft.file.sync().map(|()| draft.length)
    }
}

struct Draft<'a> {
    file: Writer,
    is_recalled: &'a AtomicBool,
    length: u64,
    synced: u64,
    failure: Option<Error>,
}

impl Draft<'_> {
    fn append(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.file.write_at(self.length, bytes)?;
        self.length += bytes.len() as u64;
        if self.length - self.synced >= SYNC_BYTES {
            self.file.sync()?;
            self.synced = self.length;
        }
        Ok(())
    }
}

impl Write for Draft<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.is_recalled.load(Ordering::Relaxed) {
            let message = "the disk is full, and the journal needs the room";
            return Err(io::Error::new(io::ErrorKind::StorageFull, message));
        }
        self.failure = self.append(bytes).err();
        match self.failure {
            Some(_) => Err(io::ErrorKind::Other.into()),
            None => Ok(bytes.len()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
