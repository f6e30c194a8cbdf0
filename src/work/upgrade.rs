//! Upgrades queue entries from formats 1 and 2, and finds the time that such data had reached.

use super::Due;
use super::queue::{Entry, QueueKind, Stage, Tally};
use crate::store::{Scale, Timestamp, View};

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
