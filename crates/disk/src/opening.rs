//! Initializing a directory, and recovering its state. Opening changes no file until every file has
//! passed its checks.

use std::fs::File;
use std::io;
use std::path::Path;

use orchstate::store::{Recovery, RecoveryError};
use orchstate::{EncodingError, State, StoreError};

use crate::Error;
use crate::files::{self, Writer};
use crate::image::FreeSpace;
use crate::journal::{self, Journal, Reader};
use crate::layout::{Contents, IMAGE, LEFTOVERS, NEW_SEGMENT, NOTE, Segment, SegmentId};
use crate::note::{self, Mark};

/// Loads a directory into an empty state. Returns the journal to append to, and the journal's
/// length.
pub(crate) fn open(dir: &Path, state: &State) -> Result<(Journal, u64), Error> {
    if Contents::list(dir)?.is_uninitialized() {
        initialize(dir)?;
    }
    let mut contents = Contents::list(dir)?;
    let (recovery, noted) = load(dir, &contents, state)?;

    // An unfinished image may have filled the disk, so the leftovers are removed before any write.
    (LEFTOVERS.iter()).try_for_each(|name| files::remove(&dir.join(name)))?;
    // The last process may have died after it created or renamed a file, and before it synced the
    // directory.
    files::sync_dir(dir)?;
    journal::repair(dir, &mut contents.segments, recovery.journal_length, noted)?;
    if contents.is_undivided() {
        adopt(dir, &mut contents.segments)?;
    }
    let paths = contents.segments.iter().map(|segment| segment.id.path(dir));
    let mut paths = paths.chain([IMAGE, NOTE].map(|name| dir.join(name)));
    paths.try_for_each(|path| files::make_private(&path))?;

    let mut end = Mark {
        revision: recovery.revision,
        ..noted
    };
    if let Some(last) = contents.segments.last() {
        (end.segment, end.length) = (last.id, last.length);
    }
    Ok((Journal::resume(dir, end)?, recovery.journal_length))
}

/// Creates the files that a new directory still lacks. An existing image is kept.
pub(crate) fn initialize(dir: &Path) -> Result<(), Error> {
    let has_image = Contents::list(dir)?.has(IMAGE);
    let first = dir.join(NEW_SEGMENT);
    if !first.exists() {
        Writer::create(first.clone())?.sync()?;
    }
    files::sync_dir(dir)?;
    if !has_image {
        (FreeSpace::default().lend()).replace_image(dir, &State::new().snapshot())?;
    }
    note::create(dir, Mark::start_of(SegmentId::FIRST))?;
    files::rename(&first, &SegmentId::FIRST.path(dir))
}

/// Recovers a state without changing any file. Also returns the note's mark, which the recovery had
/// to reach.
pub(crate) fn load(
    dir: &Path,
    contents: &Contents,
    state: &State,
) -> Result<(Recovery, Mark), Error> {
    let image = open_image(dir)?;
    let segments = &contents.segments;
    let is_divided = (segments.iter()).any(|segment| segment.id != SegmentId::UNDIVIDED);
    // The `durable` example of 0.1.0 and 0.2.0 kept no note.
    let noted = match is_divided || contents.has(NOTE) {
        true => note::read(dir)?,
        false => Mark::start_of(SegmentId::UNDIVIDED),
    };
    if segments.last().is_none_or(|last| last.id < noted.segment) {
        let path = noted.segment.path(dir);
        return Err(Error::Missing { path });
    }
    let recovery = state.recover_through(image, Reader::new(dir, segments), noted.revision);
    Ok((
        recovery.map_err(|error| locate_error(error, dir, segments))?,
        noted,
    ))
}

pub(crate) fn open_image(dir: &Path) -> Result<File, Error> {
    let path = dir.join(IMAGE);
    match File::open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Error::Missing { path }),
        opened => opened.map_err(Error::io("open", &path)),
    }
}

/// Converts a recovery's error into an error that names the file. Damage is reported separately
/// from a program that does not fit its data.
pub(crate) fn locate_error(error: orchstate::Error, dir: &Path, segments: &[Segment]) -> Error {
    let orchstate::Error::Recovery(error) = error else {
        return Error::state("load", dir)(error);
    };
    let in_journal = |offset| match journal::locate(segments, offset) {
        Some((id, offset)) => (id.path(dir), format!("at byte {offset}: ")),
        None => (dir.into(), String::new()),
    };
    let in_image = (dir.join(IMAGE), String::new());
    let ((path, place), cause): (_, orchstate::Error) = match error {
        RecoveryError::Image { cause } => (in_image, cause.into()),
        RecoveryError::ImageRefused { cause } => (in_image, cause.into()),
        RecoveryError::Journal { offset, cause } => (in_journal(offset), cause.into()),
        RecoveryError::JournalRefused { offset, cause } => (in_journal(offset), cause.into()),
        RecoveryError::Unrelated { .. } => {
            let (path, reason) = (in_journal(0).0, error.to_string());
            return Error::Damaged { path, reason };
        }
        RecoveryError::EndsEarly {
            reached,
            acknowledged,
        } => {
            return Error::LostCommits {
                path: dir.into(),
                reached,
                acknowledged,
            };
        }
        other => return Error::state("load", dir)(other),
    };
    if !is_damage(&cause) {
        return Error::state("load", &path)(cause);
    }
    let reason = format!("{place}{cause}");
    Error::Damaged { path, reason }
}

fn is_damage(cause: &orchstate::Error) -> bool {
    use EncodingError::{Corrupt, Foreign, Truncated};
    use StoreError::{AlreadyApplied, Diverged, Gap, Stale};
    use orchstate::Error::{Encoding, Store};
    matches!(
        cause,
        Encoding(Corrupt { .. } | Foreign { .. } | Truncated { .. })
            | Store(AlreadyApplied { .. } | Diverged { .. } | Gap { .. } | Stale { .. })
    )
}

/// Converts a directory that the `durable` example of 0.1.0 or 0.2.0 wrote. That example refuses to
/// open the directory afterwards.
fn adopt(dir: &Path, segments: &mut [Segment]) -> Result<(), Error> {
    note::create(dir, Mark::start_of(SegmentId::UNDIVIDED))?;
    files::rename(&SegmentId::UNDIVIDED.path(dir), &SegmentId::FIRST.path(dir))?;
    segments
        .iter_mut()
        .for_each(|only| only.id = SegmentId::FIRST);
    Ok(())
}
