//! The positions that a state has passed through, whichever tables its commits changed.

use std::collections::VecDeque;

use crate::store::{Position, Revision};

/// How many runs are kept. The log's capacity is used instead if it is larger.
const RUNS: usize = 1 << 16;

/// One writer's consecutive commits have consecutive stamps, so each such run needs only its first
/// position. A run ends when a replica gets another leader, or a prepared change set is dropped.
pub(crate) struct History {
    runs: VecDeque<Position>,
    capacity: usize,
    newest: Position,
}

impl History {
    pub(crate) fn new(log_capacity: usize) -> Self {
        Self {
            runs: [Position::default()].into(),
            capacity: log_capacity.max(RUNS),
            newest: Position::default(),
        }
    }

    pub(crate) fn push(&mut self, position: Position) {
        if self.newest.advanced_to(position.revision()) != position {
            if self.runs.len() > self.capacity {
                self.runs.pop_front();
            }
            self.runs.push_back(position);
        }
        self.newest = position;
    }

    pub(crate) fn restart_at(&mut self, position: Position) {
        (self.runs, self.newest) = ([position].into(), position);
    }

    pub(crate) fn newest(&self) -> Position {
        self.newest
    }

    pub(crate) fn at(&self, revision: Revision) -> Option<Position> {
        let later = self.runs.partition_point(|run| run.revision() <= revision);
        let run = self.runs.get(later.checked_sub(1)?)?;
        (revision <= self.newest.revision()).then(|| run.advanced_to(revision))
    }
}
