//! Starting a new history in a directory, either from a backup or from the commits that survive
//! damage.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use orchstate::store::RecoveryError;
use orchstate::{Revision, Snapshot, State, StateBuilder};

use crate::files::{self, Lock};
use crate::image::FreeSpace;
use crate::journal::{self, Reader};
use crate::layout::{Contents, IMAGE, NEW_NOTE, NEW_SEGMENT, NOTE, Segment, SegmentId};
use crate::note::{self, Mark};
use crate::{Error, opening};

/// Describes the commits that [`Directory::accept_loss`](crate::Directory::accept_loss) gave up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loss {
    /// The last revision that could be recovered. Every later revision is lost.
    pub kept: Revision,
    /// The last revision that is known to have been acknowledged, or `None` if the file that
    /// records it is lost too.
    pub acknowledged: Option<Revision>,
    /// The revision at which the new history begins.
    pub revision: Revision,
}

pub(crate) fn restore(backup: &Path, dir: &Path, builder: StateBuilder) -> Result<Revision, Error> {
    let state = builder.build().map_err(Error::state("restore to", dir))?;
    let image = File::open(backup).map_err(Error::io("open", backup))?;
    let revision = state.restore_backup(BufReader::new(image));
    let revision = revision.map_err(Error::state("restore", backup))?;

    let dir = &files::create_dir(dir)?;
    let _lock = Lock::acquire(dir)?;
    if Contents::list(dir)?.has_state() {
        let (action, path) = ("restore to", dir.into());
        return Err(Error::Occupied { action, path });
    }
    // The image is written first, so that a crash cannot leave files that would open as an empty
    // state.
    let started = files::remove(&dir.join(NEW_SEGMENT))
        .and_then(|()| {
            FreeSpace::default()
                .lend()
                .replace_image(dir, &state.snapshot())
        })
        .and_then(|_| opening::initialize(dir));
    if started.is_err() {
        let others = [NEW_SEGMENT, NEW_NOTE, NOTE, IMAGE].map(|name| dir.join(name));
        let mut written = [SegmentId::FIRST.path(dir)].into_iter().chain(others);
        // If the clean-up fails too, the first error is the one to report.
        _ = written.try_for_each(|path| files::remove(&path));
    }
    started.map(|()| revision)
}

pub(crate) fn accept_loss(dir: &Path, builder: StateBuilder) -> Result<Option<Loss>, Error> {
    const ACTION: &str = "start a new history in";
    let state = builder.build().map_err(Error::state(ACTION, dir))?;
    let _lock = Lock::acquire(dir)?;
    let contents = Contents::list(dir)?;
    let damage = match opening::load(dir, &contents, &state) {
        Err(error) if error.is_damage() => error,
        sound => return sound.map(|_| None),
    };
    let kept = salvage(dir, &contents.segments, &state)?.ok_or(damage)?;
    let noted = unless_damaged(note::read(dir))?;

    let mut image = Vec::new();
    (kept.write_image(&mut image)).map_err(Error::state(ACTION, dir))?;
    let revision = (state.restore_backup(image.as_slice())).map_err(Error::state(ACTION, dir))?;
    let acknowledged = noted.map(|mark| mark.revision);
    if let Some(acknowledged) = acknowledged.filter(|noted| *noted >= revision) {
        let path = dir.into();
        return Err(Error::ClockBehind { path, acknowledged });
    }

    // No old record leads to the new image's revision. So if the process crashes after this write,
    // opening is still refused.
    (FreeSpace::default().lend()).replace_image(dir, &state.snapshot())?;
    let old = contents.segments.iter().map(|segment| segment.id);
    let last = old.clone().chain(noted.map(|mark| mark.segment)).max();
    let segment = last.map_or(SegmentId::FIRST, SegmentId::next);
    journal::create_segment(dir, segment)?;
    for path in old.map(|id| id.path(dir)) {
        files::rename(&path, &path.with_added_extension("lost"))?;
    }
    let start = Mark::start_of(segment);
    note::create(dir, Mark { revision, ..start })?;
    Ok(Some(Loss {
        kept: kept.revision(),
        acknowledged,
        revision,
    }))
}

/// Recovers the latest commit that the files reach without a gap, if there is such a commit.
fn salvage(dir: &Path, segments: &[Segment], state: &State) -> Result<Option<Snapshot>, Error> {
    let image = unless_damaged(recover_prefix(dir, true, &[], state))?;
    // If the damage is in a segment that the image covers, the later segments can still be
    // recovered.
    for first in 0..segments.len() {
        let later = segments.get(first..).unwrap_or_default();
        let reached = unless_damaged(recover_prefix(dir, image.is_some(), later, state))?;
        let revision = |snapshot: &Snapshot| snapshot.revision();
        if reached.as_ref().map(revision) > image.as_ref().map(revision) {
            return Ok(reached);
        }
    }
    Ok(image)
}

/// Recovers the records of `segments` up to the first damaged record. Without the image, the
/// records must begin at the state's first commit.
fn recover_prefix(
    dir: &Path,
    has_image: bool,
    segments: &[Segment],
    state: &State,
) -> Result<Snapshot, Error> {
    let mut limit = u64::MAX;
    loop {
        let image: Box<dyn Read> = match has_image {
            true => Box::new(opening::open_image(dir)?),
            false => Box::new(io::empty()),
        };
        let Err(error) = state.recover(image, Reader::new(dir, segments).take(limit)) else {
            return Ok(state.snapshot());
        };
        let refused_at = match &error {
            orchstate::Error::Recovery(
                RecoveryError::Journal { offset, .. }
                | RecoveryError::JournalRefused { offset, .. },
            ) => Some(*offset),
            _ => None,
        };
        let error = opening::locate_error(error, dir, segments);
        limit = (refused_at.filter(|offset| *offset < limit && error.is_damage())).ok_or(error)?;
    }
}

fn unless_damaged<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.is_damage() => Ok(None),
        other => other.map(Some),
    }
}
