//! The result of routing a commit.

use smallvec::SmallVec;

use super::topic::Topic;
use crate::watch::log::Sides;

/// The topics that a commit's edits to one table touch.
pub(crate) struct Hits<'a> {
    /// The topics that select every edit.
    pub(crate) whole: SmallVec<[&'a Topic; 4]>,
    /// The other topics, each with the number of an edit that it selects, sorted by that number.
    pub(crate) filtered: SmallVec<[(usize, &'a Topic, Sides); 4]>,
}
