//! The names of a directory's files, and a listing of the files that exist.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Error;

pub(crate) const IMAGE: &str = "image";
pub(crate) const NEW_IMAGE: &str = "image.new";
pub(crate) const NOTE: &str = "acknowledged";
pub(crate) const NEW_NOTE: &str = "acknowledged.new";
/// The first segment has this name until all the other files exist. The name distinguishes an
/// unfinished initialization from a directory that has lost files.
pub(crate) const NEW_SEGMENT: &str = "journal.new";

/// The temporary files that a crash can leave behind. The `durable` example of 0.2.0 wrote
/// `journal.copy`.
pub(crate) const LEFTOVERS: [&str; 4] = [NEW_IMAGE, NEW_NOTE, NEW_SEGMENT, "journal.copy"];

/// The number of a segment, which is one file of the journal. Segments are numbered in the order in
/// which they were written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SegmentId(pub(crate) u64);

impl SegmentId {
    /// The single journal file that the `durable` example of 0.1.0 or 0.2.0 wrote.
    pub(crate) const UNDIVIDED: Self = Self(0);
    pub(crate) const FIRST: Self = Self(1);

    pub(crate) fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    pub(crate) fn path(self, dir: &Path) -> PathBuf {
        dir.join(self.name())
    }

    fn name(self) -> String {
        match self {
            Self::UNDIVIDED => "journal".into(),
            Self(number) => format!("journal.{number}"),
        }
    }

    fn parse(name: &str) -> Option<Self> {
        let number = name.strip_prefix("journal.").unwrap_or("0").parse().ok()?;
        Some(Self(number)).filter(|id| id.name() == name && number < u64::MAX / 2)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Segment {
    pub(crate) id: SegmentId,
    pub(crate) length: u64,
}

/// Whether a directory may use this name for one of its own files.
pub(crate) fn is_reserved(name: &str) -> bool {
    [IMAGE, NOTE].contains(&name) || LEFTOVERS.contains(&name) || SegmentId::parse(name).is_some()
}

/// A listing of the directory's files that have reserved names.
#[derive(Default)]
pub(crate) struct Contents {
    /// The segments, oldest first.
    pub(crate) segments: Vec<Segment>,
    names: Vec<String>,
}

impl Contents {
    pub(crate) fn list(dir: &Path) -> Result<Self, Error> {
        let (mut contents, failed) = (Self::default(), Error::io("list", dir));
        for entry in fs::read_dir(dir).map_err(&failed)? {
            let name = entry.map_err(&failed)?.file_name();
            let Some(name) = name.to_str().filter(|name| is_reserved(name)) else {
                continue;
            };
            if let Some(id) = SegmentId::parse(name) {
                let length = length_of(&id.path(dir))?;
                contents.segments.push(Segment { id, length });
            }
            contents.names.push(name.into());
        }
        contents.segments.sort_by_key(|segment| segment.id);
        Ok(contents)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.names.iter().any(|known| known == name)
    }

    /// Whether the directory has an image, a note or a segment.
    pub(crate) fn has_state(&self) -> bool {
        self.has(IMAGE) || self.has(NOTE) || !self.segments.is_empty()
    }

    /// Whether no state was ever opened in the directory. It then has no reserved files, or only
    /// the files of an unfinished initialization.
    pub(crate) fn is_uninitialized(&self) -> bool {
        self.names.is_empty() || (self.has(NEW_SEGMENT) && self.segments.is_empty())
    }

    /// Whether the `durable` example of 0.1.0 or 0.2.0 was the last program to open the directory.
    pub(crate) fn is_undivided(&self) -> bool {
        matches!(self.segments[..], [only] if only.id == SegmentId::UNDIVIDED)
    }
}

pub(crate) fn length_of(path: &Path) -> Result<u64, Error> {
    Ok(fs::metadata(path)
        .map_err(Error::io("measure", path))?
        .len())
}
