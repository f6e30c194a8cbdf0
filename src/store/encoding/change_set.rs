//! One commit as bytes.

use std::cmp::Ordering;
use std::fmt;
use std::io::Read;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::frame::{Frame, FrameKind};
use super::rows::Purpose;
use super::section::Section;
use super::{EncodingError, RowReader, RowWriter};
use crate::store::txn::Stamp;
use crate::store::{Draft, Position, Refusal, Revision, Schema, StoreError, View};

const KIND: FrameKind = FrameKind::ChangeSet;

/// One commit, encoded: what a [`Batch`](crate::Batch) holds, what a
/// [journal](crate::StateBuilder::journal) stores, what
/// [`prepare`](crate::State::prepare) makes, and what [`apply`](crate::State::apply) takes.
///
/// Each change set encodes its own length, so a journal is simply their concatenation. A change set
/// serializes as its bytes, so it can serve directly as a Raft entry. **The bytes hold secrets**;
/// the `Debug` output does not.
///
/// ```
/// # #[cfg(feature = "fleet")] {
/// use orchstate::{ChangeSet, MachineSpec, State};
///
/// let leader = State::new();
/// let (id, changes) = leader.prepare(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))?;
/// let bytes = changes.expect("a machine was added").as_bytes().to_vec();
///
/// let follower = State::builder().replica().build()?;
/// follower.apply(&ChangeSet::from_bytes(&bytes)?)?;
/// assert!(follower.snapshot().machine(&id).is_ok());
/// # }
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct ChangeSet {
    parent: Position,
    position: Position,
    frame: Frame,
}

#[derive(Serialize, Deserialize)]
struct Payload<'a> {
    revision: Revision,
    stamp: Stamp,
    parent_stamp: Stamp,
    #[serde(borrow)]
    sections: Vec<Section<'a>>,
}

impl ChangeSet {
    /// Decodes the bytes of exactly one change set.
    ///
    /// # Errors
    ///
    /// The errors of [`read_from`](Self::read_from). Empty input counts as truncated, and trailing
    /// bytes count as corrupt.
    pub fn from_bytes(mut bytes: &[u8]) -> Result<Self, EncodingError> {
        let changes = Self::read_from(&mut bytes)?.ok_or_else(|| KIND.truncated())?;
        if !bytes.is_empty() {
            return Err(KIND.corrupt("other bytes follow it"));
        }
        Ok(changes)
    }

    /// Reads the next change set from a journal, without reading past its end. Returns `None` at a
    /// clean end of the journal. The rows are decoded only when the change set is applied.
    ///
    /// # Errors
    ///
    /// [`Truncated`](EncodingError::Truncated) if the data ends inside a change set,
    /// [`Corrupt`](EncodingError::Corrupt), [`Foreign`](EncodingError::Foreign) or
    /// [`NewerFormat`](EncodingError::NewerFormat) if the data is not a readable change set, and
    /// [`Io`](EncodingError::Io) if the reader fails.
    pub fn read_from(reader: &mut impl Read) -> Result<Option<Self>, EncodingError> {
        Frame::read(KIND, reader)?.map(Self::from_frame).transpose()
    }

    pub(super) fn from_frame(frame: Frame) -> Result<Self, EncodingError> {
        let payload: Payload<'_> = frame.payload(KIND)?;
        let Some(before) = payload.revision.get().checked_sub(1) else {
            return Err(KIND.corrupt("no commit has revision 0"));
        };
        Ok(Self {
            parent: Position::new(Revision::new(before), payload.parent_stamp),
            position: Position::new(payload.revision, payload.stamp),
            frame,
        })
    }

    pub(in crate::store) fn encode(
        schema: &Schema,
        draft: &Draft,
        parent: Position,
        position: Position,
    ) -> Result<Self, EncodingError> {
        let mut sections = Vec::new();
        let sink = &mut |section| {
            sections.push(section);
            Ok(())
        };
        let purpose = Purpose::Storage;
        let mut writer = RowWriter { sink, purpose };
        // Skip retired tables. Only a migration changes one, and the new version implies that it is
        // emptied.
        let changed = draft.changed().iter().copied();
        (schema.codecs(changed.filter(|id| !schema.is_retired(*id))))
            .try_for_each(|(id, codec)| codec.encode_edits(draft, id, &mut writer))?;
        let size = 64 + sections.iter().map(Section::size).sum::<usize>();
        let payload = Payload {
            revision: position.revision,
            stamp: position.stamp,
            parent_stamp: parent.stamp,
            sections,
        };
        Ok(Self {
            parent,
            position,
            frame: Frame::new(KIND, &payload, size)?,
        })
    }

    /// Checks that every changed row in the host's tables can be encoded.
    pub(in crate::store) fn check_host_rows(
        schema: &Schema,
        draft: &Draft,
    ) -> Result<(), EncodingError> {
        let (sink, purpose) = (&mut |_| Ok(()), Purpose::Storage);
        let mut writer = RowWriter { sink, purpose };
        let changed = draft.changed().iter().copied();
        (schema.codecs(changed.filter(|id| schema.is_host_table(*id))))
            .try_for_each(|(id, codec)| codec.encode_edits(draft, id, &mut writer))
    }

    /// The encoded form, with its format version and checksums.
    #[must_use]
    pub fn as_bytes(&self) -> &[u8] {
        self.frame.bytes()
    }

    /// The revision that the change set creates.
    #[must_use]
    pub fn revision(&self) -> Revision {
        self.position.revision
    }

    /// The state's position after the change set is applied.
    #[must_use]
    pub fn position(&self) -> Position {
        self.position
    }

    /// The only position at which the change set can be applied.
    #[must_use]
    pub fn parent(&self) -> Position {
        self.parent
    }

    pub(crate) fn check_follows(&self, at: Position) -> Result<(), StoreError> {
        let (revision, current) = (self.revision(), at.revision);
        Err(match self.parent.revision.cmp(&current) {
            _ if self.parent == at => return Ok(()),
            _ if self.position == at => StoreError::AlreadyApplied { revision },
            Ordering::Less => StoreError::Stale { revision, current },
            Ordering::Equal => StoreError::Diverged { revision },
            Ordering::Greater => StoreError::Gap { revision, current },
        })
    }

    pub(in crate::store) fn checksum(&self) -> u32 {
        self.frame.checksum()
    }

    pub(super) fn for_each_section(
        &self,
        mut visit: impl FnMut(RowReader<'_>) -> Result<(), EncodingError>,
    ) -> Result<(), EncodingError> {
        let (payload, revision): (Payload<'_>, _) = (self.frame.payload(KIND)?, self.revision());
        (payload.sections.iter()).try_for_each(|section| {
            visit(RowReader {
                section,
                kind: KIND,
                revision,
            })
        })
    }

    /// Decodes the rows into a draft that is ready to publish on top of `view`. The view must have
    /// no writes yet.
    pub(in crate::store) fn decode(&self, mut view: View) -> Result<Box<Draft>, Refusal> {
        self.for_each_section(|rows| view.decode(rows))?;
        Ok(view.into_checked_draft()?)
    }
}

impl fmt::Debug for ChangeSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChangeSet")
            .field("parent", &self.parent)
            .field("position", &self.position)
            .field("bytes", &self.as_bytes().len())
            .finish()
    }
}

impl fmt::Display for ChangeSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the change set for revision {}", self.revision())
    }
}

impl Serialize for ChangeSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.as_bytes())
    }
}

impl<'de> Deserialize<'de> for ChangeSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = serde_bytes::ByteBuf::deserialize(deserializer)?;
        Self::from_bytes(&bytes).map_err(serde::de::Error::custom)
    }
}
