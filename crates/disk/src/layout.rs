//! The names of a directory's files, and which of them it has.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Error;

pub(crate) const IMAGE: &str = "image";
pub(crate) const NEW_IMAGE: &str = "image.new";
pub(crate) const NOTE: &str = "acknowledged";
pub(crate) const NEW_NOTE: &str = "acknowledged.new";
/// The first segment's name until all the other files exist. It tells an unfinished start from lost files.
pub(crate) const FIRST_SEGMENT: &str = "journal.new";

/// What a crash can leave of an unfinished write. The `durable` example of 0.2.0 wrote the last.
pub(crate) const LEFTOVERS: [&str; 4] = [NEW_IMAGE, NEW_NOTE, FIRST_SEGMENT, "journal.copy"];

/// Numbers the files that the journal is divided into, in the order in which they were written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SegmentId(pub(crate) u64);

impl SegmentId {
    /// The one journal of a directory that the `durable` example of 0.1.0 or 0.2.0 wrote.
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

/// Whether a directory may give this name to a file of its own.
pub(crate) fn is_reserved(name: &str) -> bool {
    [IMAGE, NOTE].contains(&name) || LEFTOVERS.contains(&name) || SegmentId::parse(name).is_some()
}

/// The files of a state that a directory has.
#[derive(Default)]
pub(crate) struct Contents {
    /// In order.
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

    /// Whether it has any file that a state was ever opened from.
    pub(crate) fn has_state(&self) -> bool {
        self.has(IMAGE) || self.has(NOTE) || !self.segments.is_empty()
    }

    /// Whether no state was ever opened in it: it has no file of one, or only those of an unfinished start.
    pub(crate) fn is_unstarted(&self) -> bool {
        self.names.is_empty() || (self.has(FIRST_SEGMENT) && self.segments.is_empty())
    }

    /// Whether the `durable` example of 0.1.0 or 0.2.0 was the last to open it.
    pub(crate) fn is_undivided(&self) -> bool {
        matches!(self.segments[..], [only] if only.id == SegmentId::UNDIVIDED)
    }
}

pub(crate) fn length_of(path: &Path) -> Result<u64, Error> {
    Ok(fs::metadata(path)
        .map_err(Error::io("measure", path))?
        .len())
}
