//! Rebuilding a state from an image and a journal.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use super::frame::{Frame, FrameKind};
use super::{ChangeSet, EncodingError, read_image};
use crate::store::table::Reuse;
use crate::store::txn::Tables;
use crate::store::{Draft, Position, RecoveryError, Refusal, Revision, Schema, View};

/// What [`State::recover`](crate::State::recover) found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "a torn tail must be cut off before the journal is written to"]
pub struct Recovery {
    /// The revision that the state is now at.
    pub revision: Revision,
    /// The length of the journal's complete records. Truncate the journal to this length before
    /// appending to it.
    pub journal_length: u64,
    /// How many bytes follow the last complete record. They are the remains of a write that was
    /// never acknowledged.
    pub torn_bytes: u64,
}

pub(in crate::store) fn recover(
    image: &mut dyn Read,
    journal: &mut dyn Read,
    schema: &Arc<Schema>,
    acknowledged: Revision,
) -> Result<(Tables, Recovery), RecoveryError> {
    let image = whole_image(image, schema).map_err(|refusal| match refusal {
        Refusal::Store(cause) => RecoveryError::ImageRefused { cause },
        Refusal::Encoding(cause) => RecoveryError::Image { cause },
    })?;
    let has_image = image.is_some();
    let tables = image.unwrap_or_else(|| Tables::empty(Arc::clone(schema)));
    let mut replay = Replay {
        tables: Arc::new(tables),
        covered: None,
        spare: None,
    };
    let (mut journal, mut offset) = (BufReader::new(journal), 0);
    let torn_bytes = loop {
        let record = next_record(&mut journal);
        let changes = match record.map_err(|cause| RecoveryError::Journal { offset, cause })? {
            JournalItem::Record(changes) => changes,
            JournalItem::End { torn_bytes } => break torn_bytes,
        };
        if !has_image && offset == 0 && changes.parent() != Position::default() {
            break 0;
        }
        replay.apply_record(&changes, offset)?;
        offset += changes.as_bytes().len() as u64;
    };
    // An empty image is valid only if the journal starts at the first commit. Otherwise the image
    // was lost.
    if !has_image && offset == 0 {
        let cause = FrameKind::Image.truncated();
        return Err(RecoveryError::Image { cause });
    }
    let revision = replay.tables.position.revision;
    if replay.covered.is_some() {
        return Err(RecoveryError::Unrelated { image: revision });
    }
    if revision < acknowledged {
        return Err(RecoveryError::EndsEarly {
            reached: revision,
            acknowledged,
        });
    }
    let recovery = Recovery {
        revision,
        journal_length: offset,
        torn_bytes,
    };
    Ok((Arc::unwrap_or_clone(replay.tables), recovery))
}

fn whole_image(image: &mut dyn Read, schema: &Arc<Schema>) -> Result<Option<Tables>, Refusal> {
    let mut image = BufReader::new(image);
    if is_at_end(&mut image)? {
        return Ok(None);
    }
    let tables = read_image(&mut image, Arc::clone(schema))?;
    match is_at_end(&mut image)? {
        true => Ok(Some(tables)),
        false => Err(FrameKind::Image.corrupt("other bytes follow it").into()),
    }
}

fn is_at_end(reader: &mut impl BufRead) -> Result<bool, EncodingError> {
    loop {
        match reader.fill_buf() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            filled => return filled.map(<[_]>::is_empty).map_err(EncodingError::io),
        }
    }
}

enum JournalItem {
    Record(ChangeSet),
    End { torn_bytes: u64 },
}

fn next_record(journal: &mut impl BufRead) -> Result<JournalItem, EncodingError> {
    let mut refused = Vec::new();
    let error = match Frame::read_into(FrameKind::ChangeSet, journal, &mut refused) {
        Ok(Some(frame)) => return ChangeSet::from_frame(frame).map(JournalItem::Record),
        Ok(None) => return Ok(JournalItem::End { torn_bytes: 0 }),
        Err(error) => error,
    };
    let mut torn_bytes = refused.len() as u64;
    match error {
        EncodingError::Truncated { .. } => {}
        EncodingError::Corrupt { .. } | EncodingError::Foreign { .. }
            if Frame::ends_in_zeros(&refused) =>
        {
            for byte in journal.bytes() {
                if byte.map_err(EncodingError::io)? != 0 {
                    return Err(error);
                }
                torn_bytes += 1;
            }
        }
        _ => return Err(error),
    }
    Ok(JournalItem::End { torn_bytes })
}

struct Replay {
    tables: Arc<Tables>,
    /// The position that the journal has reached, while its records are still covered by the image.
    covered: Option<Position>,
    spare: Option<Box<Draft>>,
}

impl Replay {
    fn apply_record(&mut self, changes: &ChangeSet, offset: u64) -> Result<(), RecoveryError> {
        let at = self.tables.position;
        if offset == 0 && changes.revision() <= at.revision {
            self.covered = Some(changes.parent());
        }
        let refused = |cause| RecoveryError::JournalRefused { offset, cause };
        changes
            .check_follows(self.covered.unwrap_or(at))
            .map_err(refused)?;
        if self.covered.is_some() {
            self.covered = Some(changes.position()).filter(|reached| *reached != at);
            return Ok(());
        }
        let (base, draft) = (Arc::clone(&self.tables), self.spare.take());
        let mut draft =
            (changes.decode(View::new(base, draft))).map_err(|refusal| match refusal {
                Refusal::Store(cause) => refused(cause),
                Refusal::Encoding(cause) => RecoveryError::Journal { offset, cause },
            })?;
        let tables = Arc::make_mut(&mut self.tables);
        draft.apply(tables, Reuse::No);
        draft.clear();
        (tables.position, self.spare) = (changes.position(), Some(draft));
        Ok(())
    }
}
