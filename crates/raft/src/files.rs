//! Files that only their owner can read, and that appear whole or not at all.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use tempfile::{NamedTempFile, TempPath};

const DRAFT_PREFIX: &str = ".draft-";
const OWNER_ONLY: u32 = 0o700;

/// Makes a directory if it is missing, and closes it to all but its owner.
pub(crate) fn private_directory(path: &Path) -> io::Result<()> {
    let missing = path.ancestors().take_while(|above| !above.exists());
    let missing: Vec<_> = missing.collect();
    (DirBuilder::new().recursive(true).mode(OWNER_ONLY)).create(path)?;
    fs::set_permissions(path, Permissions::from_mode(OWNER_ONLY))?;
    missing.into_iter().try_for_each(sync_parent)
}

/// Closes each file in a directory to all but its owner. A file may be removed meanwhile.
pub(crate) fn make_all_private(directory: &Path) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        match fs::set_permissions(entry?.path(), Permissions::from_mode(0o600)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            changed => changed?,
        }
    }
    Ok(())
}

/// A private file beside `path`, which is removed unless it is published.
pub(crate) fn draft_of(path: &Path) -> io::Result<NamedTempFile> {
    (tempfile::Builder::new().prefix(DRAFT_PREFIX)).tempfile_in(parent(path))
}

/// Puts a draft that has been synced in the place of `path`.
pub(crate) fn publish(draft: TempPath, path: &Path) -> io::Result<()> {
    draft.persist(path)?;
    sync_parent(path)
}

/// Replaces `path` with what `write` writes.
pub(crate) fn replace(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut draft = draft_of(path)?;
    write(&mut draft)?;
    draft.as_file().sync_all()?;
    publish(draft.into_temp_path(), path)
}

/// Removes the drafts that a crash has left in a directory.
pub(crate) fn remove_drafts(directory: &Path) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if (entry.file_name().to_string_lossy()).starts_with(DRAFT_PREFIX) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

pub(crate) fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(parent(path))?.sync_all()
}

fn parent(path: &Path) -> &Path {
    let named = path.parent().filter(|parent| *parent != Path::new(""));
    named.unwrap_or(Path::new("."))
}
