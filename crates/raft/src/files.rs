//! Writing files atomically, so that only their owner can read them.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;

pub(crate) use orchstate_disk::internal::parent;
use tempfile::{NamedTempFile, TempPath};

const DRAFT_PREFIX: &str = ".draft-";
const OWNER_ONLY: u32 = 0o700;
const LARGEST_RESERVE: u64 = 256 << 20;

/// Creates a directory if it is missing, and restricts access to its owner.
pub(crate) fn private_directory(path: &Path) -> io::Result<()> {
    let missing = path.ancestors().take_while(|above| !above.exists());
    let missing: Vec<_> = missing.collect();
    (DirBuilder::new().recursive(true).mode(OWNER_ONLY)).create(path)?;
    fs::set_permissions(path, Permissions::from_mode(OWNER_ONLY))?;
    missing.into_iter().try_for_each(sync_parent)
}

/// Restricts each file in a directory to its owner. A file that is removed meanwhile is skipped.
pub(crate) fn make_all_private(directory: &Path) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        match fs::set_permissions(entry?.path(), Permissions::from_mode(0o600)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            changed => changed?,
        }
    }
    Ok(())
}

/// A private temporary file, which is removed unless it is published.
///
/// A node stops if its log meets a full disk, so a draft leaves a reserve of free space. The
/// reserve is half of the space that was free when the draft was created, up to
/// [`LARGEST_RESERVE`]. A small image, which lets the log shrink, therefore still fits on a disk
/// that is nearly full.
pub(crate) struct Draft {
    pub(crate) file: NamedTempFile,
    reserve: u64,
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let reserve = self.reserve;
        let is_short = |free: u64| free.saturating_sub(bytes.len() as u64) < reserve;
        if free_bytes(self.file.as_file()).is_some_and(is_short) {
            let reason = format!("the disk's last {reserve} free bytes are kept for the log");
            return Err(io::Error::new(io::ErrorKind::StorageFull, reason));
        }
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Creates a draft in the same directory as `path`.
pub(crate) fn create_draft(path: &Path) -> io::Result<Draft> {
    let file = (tempfile::Builder::new().prefix(DRAFT_PREFIX)).tempfile_in(parent(path))?;
    let reserve = free_bytes(file.as_file()).map_or(0, |free| LARGEST_RESERVE.min(free / 2));
    Ok(Draft { file, reserve })
}

pub(crate) fn is_draft(name: &str) -> bool {
    name.starts_with(DRAFT_PREFIX)
}

/// Durably renames a draft to `path`. The draft must be synced already.
pub(crate) fn publish(draft: TempPath, path: &Path) -> io::Result<()> {
    draft.persist(path)?;
    sync_parent(path)
}

/// Atomically replaces `path` with the bytes that `write` writes. The draft leaves a reserve only
/// if `log` is given and is on the same file system.
pub(crate) fn replace(
    path: &Path,
    log: Option<&Path>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut draft = create_draft(path)?;
    let device = draft.file.as_file().metadata()?.dev();
    if !log.is_some_and(|log| {
        log.metadata()
            .is_ok_and(|metadata| metadata.dev() == device)
    }) {
        draft.reserve = 0;
    }
    write(&mut draft)?;
    draft.file.as_file().sync_all()?;
    publish(draft.file.into_temp_path(), path)
}

/// Removes the drafts that a crash has left in a directory.
pub(crate) fn remove_drafts(directory: &Path) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if is_draft(&entry.file_name().to_string_lossy()) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

pub(crate) fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(parent(path))?.sync_all()
}

/// Returns the free space on the file system of `file`, if the file system reports it.
fn free_bytes(file: &File) -> Option<u64> {
    let figures = rustix::fs::fstatvfs(file).ok()?;
    Some(figures.f_bavail.saturating_mul(figures.f_frsize))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A test cannot fill the disk that it shares, so it raises the reserve.
    #[test]
    fn a_draft_does_not_grow_into_the_room_that_is_kept_for_the_log() {
        let root = tempfile::tempdir().unwrap();
        let mut draft = create_draft(&root.path().join("image")).unwrap();
        assert!(draft.reserve > 0);
        draft.write_all(b"fits").unwrap();
        draft.reserve = u64::MAX;
        let refused = draft.write_all(b"does not fit").unwrap_err();
        assert_eq!(refused.kind(), io::ErrorKind::StorageFull);
        assert_eq!(fs::read(draft.file.path()).unwrap(), b"fits");
    }
}
