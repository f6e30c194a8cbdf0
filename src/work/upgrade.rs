//! Upgrades the periods of formats 1 and 2 as their rows are loaded.
//!
//! Those formats have only the wall clock. They store a period as two times of day, and a fixed
//! time of day as a period that starts in 1970. The state's own time starts out equal to the wall
//! clock, so each end keeps its value and only gains a scale.

use std::time::Duration;

use serde::{Deserialize, Deserializer, de};
use smol_str::SmolStr;

use super::Due;
use super::queue::{Entry, QueueKind, Stage, Tally};
use crate::store::{End, Scale, Timestamp, View};

/// A [`Due`] of any format.
#[derive(Deserialize)]
pub(super) struct StoredDue {
    kind: SmolStr,
    subject: SmolStr,
    end: Option<End>,
    #[serde(default)]
    is_retry: bool,
    at: Option<Timestamp>,
    from: Option<Timestamp>,
}

impl TryFrom<StoredDue> for Due {
    type Error = &'static str;

    fn try_from(stored: StoredDue) -> Result<Self, Self::Error> {
        let old = stored.at.map(|at| old_end(stored.from, at));
        Ok(Self {
            kind: stored.kind,
            subject: stored.subject,
            end: stored.end.or(old).ok_or(NO_END)?,
            is_retry: stored.is_retry,
            from: stored.from,
        })
    }
}

const NO_END: &str = "a period has no end";

/// An [`End`], or an older period.
#[derive(Deserialize)]
struct StoredEnd {
    lived: Option<Duration>,
    passed: Option<Duration>,
    wall: Option<Duration>,
    from: Option<Timestamp>,
    until: Option<Timestamp>,
}

impl StoredEnd {
    fn end<E: de::Error>(self) -> Result<End, E> {
        let old = self.until.map(|until| old_end(self.from, until));
        let new = (self.lived.map(End::Lived))
            .or(self.passed.map(End::Passed))
            .or(self.wall.map(End::Wall));
        new.or(old).ok_or_else(|| E::custom(NO_END))
    }
}

fn old_end(from: Option<Timestamp>, until: Timestamp) -> End {
    match from.filter(|from| *from > Timestamp::UNIX_EPOCH) {
        Some(_) => End::Lived(until - Timestamp::UNIX_EPOCH),
        None => End::from(until),
    }
}

pub(super) fn end<'de, D: Deserializer<'de>>(deserializer: D) -> Result<End, D::Error> {
    StoredEnd::deserialize(deserializer)?.end()
}

pub(super) fn lease<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<End>, D::Error> {
    let stored = Option::<StoredEnd>::deserialize(deserializer)?;
    stored.map(StoredEnd::end).transpose()
}

/// Moves an entry's end to the scale that its stage uses in this kind of queue. Returns `None` if
/// no change is needed.
pub(super) fn rescaled(entry: &Entry, kind: QueueKind) -> Option<Entry> {
    let scale = match entry.stage {
        _ if kind == QueueKind::Deadlines => return None,
        Stage::Claimed { .. } => Scale::Lived,
        _ => Scale::Passed,
    };
    let end = entry.stage.end().filter(|end| end.scale() != scale)?;
    let mut entry = entry.clone();
    *entry.stage.end_mut()? = scale.at(end.time());
    Some(entry)
}

/// The past times that this layer's rows record.
pub(crate) fn past_times(view: &View) -> impl Iterator<Item = Timestamp> {
    (view.rows::<Due>().filter_map(|due| due.from))
        .chain(view.rows::<Tally>().filter_map(|tally| tally.latest))
        .chain(view.rows::<Entry>().map(|entry| entry.since))
}
