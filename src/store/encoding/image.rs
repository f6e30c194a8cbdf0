//! A whole snapshot as bytes.

use std::fmt;
use std::io::{Read, Write};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::frame::{Frame, FrameKind};
use super::rows::Purpose;
use super::section::Section;
use super::{EncodingError, RowReader, RowWriter};
use crate::store::table::Reuse;
use crate::store::txn::{Stamp, Tables};
use crate::store::{Position, Refusal, Revision, Schema, Snapshot, View};

const KIND: FrameKind = FrameKind::Image;
/// The highest revision that an image may have. It leaves a restored state more revisions than it
/// can ever use.
const MAX_REVISION: Revision = Revision::new(u64::MAX / 2);

/// An image is a sequence of parts, numbered from 0. A part without a section marks the end.
#[derive(Serialize, Deserialize)]
struct ImagePart<'a> {
    revision: Revision,
    stamp: Stamp,
    number: u64,
    #[serde(borrow)]
    section: Option<Section<'a>>,
}

impl Snapshot {
    /// Writes everything in the snapshot, for [`State::restore`](crate::State::restore).
    ///
    /// The image is streamed in parts of about 256 KB. No lock is taken, so commits continue
    /// meanwhile. **The bytes hold secrets.**
    ///
    /// # Errors
    ///
    /// [`EncodingError::Io`] if the writer fails, and [`EncodingError::UnencodableRow`].
    pub fn write_image(&self, mut writer: impl Write) -> Result<(), EncodingError> {
        let Position {
            revision, stamp, ..
        } = self.position();
        let mut number = 0;
        let mut write_part = |section: Option<Section<'_>>| {
            let size = 64 + section.as_ref().map_or(0, Section::size);
            let part = ImagePart {
                revision,
                stamp,
                number,
                section,
            };
            number += 1;
            let frame = Frame::new(KIND, &part, size)?;
            writer.write_all(frame.bytes()).map_err(EncodingError::io)
        };
        self.encode_rows(Purpose::Storage, |section| write_part(Some(section)))?;
        write_part(None)?;
        writer.flush().map_err(EncodingError::io)
    }

    /// A hash of the revision and every row, to check that two states of one release agree. It
    /// reads every row. The order of the entries of a map or a `HashSet` makes no difference.
    ///
    /// # Errors
    ///
    /// [`EncodingError::UnencodableRow`].
    pub fn digest(&self) -> Result<Digest, EncodingError> {
        let mut hash = Sha256::new_with_prefix(self.revision().get().to_le_bytes());
        self.encode_rows(Purpose::Digest, |section| {
            for field in [section.table.as_bytes(), &section.bytes] {
                hash.update((field.len() as u64).to_le_bytes());
                hash.update(field);
            }
            Ok(())
        })?;
        Ok(Digest(hash.finalize().into()))
    }

    fn encode_rows(
        &self,
        purpose: Purpose,
        mut sink: impl FnMut(Section<'static>) -> Result<(), EncodingError>,
    ) -> Result<(), EncodingError> {
        let mut writer = RowWriter {
            sink: &mut sink,
            purpose,
        };
        (self.base.schema.codecs(self.base.schema.ids()))
            .try_for_each(|(_, codec)| codec.encode_rows(&self.base, &mut writer))
    }
}

/// Builds new tables from an image, reading no byte past its end.
pub(in crate::store) fn read_image(
    reader: &mut dyn Read,
    schema: Arc<Schema>,
) -> Result<Tables, Refusal> {
    let (mut tables, mut parts) = (Arc::new(Tables::empty(schema)), ImageReader::default());
    loop {
        let (base, draft) = (Arc::clone(&tables), None);
        let mut view = View::new(base, draft);
        let has_more = parts.next(reader, |rows| view.decode(rows))?;
        let mut draft = view.into_checked_draft()?;
        let unshared = Arc::make_mut(&mut tables);
        draft.apply(unshared, Reuse::No);
        unshared.position = parts.position;
        if !has_more {
            return Ok(Arc::unwrap_or_clone(tables));
        }
    }
}

/// Checks that the parts of an image belong together.
#[derive(Default)]
pub(super) struct ImageReader {
    position: Position,
    count: u64,
}

impl ImageReader {
    /// Reads one part, and returns whether another follows.
    pub(super) fn next(
        &mut self,
        reader: &mut dyn Read,
        visit: impl FnOnce(RowReader<'_>) -> Result<(), EncodingError>,
    ) -> Result<bool, EncodingError> {
        let frame = Frame::read(KIND, reader)?.ok_or_else(|| KIND.truncated())?;
        let part: ImagePart<'_> = frame.payload(KIND)?;
        let (revision, stamp) = (part.revision, part.stamp);
        let position = Position::new(revision, stamp);
        if revision > MAX_REVISION {
            return Err(KIND.corrupt("no history is that long"));
        }
        if self.count > 0 && position != self.position {
            return Err(KIND.corrupt("it mixes parts of different images"));
        }
        if part.number != self.count {
            return Err(KIND.corrupt("its parts are missing, repeated or out of order"));
        }
        (self.position, self.count) = (position, self.count + 1);
        let rows = (part.section.as_ref()).map(|section| RowReader {
            section,
            kind: KIND,
            revision,
        });
        rows.map(visit).transpose().map(|visited| visited.is_some())
    }
}

/// The SHA-256 hash that [`Snapshot::digest`] gives. It prints as hex.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest([u8; 32]);

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Digest({self})")
    }
}
