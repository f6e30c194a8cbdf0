//! The staged commits, as the pipeline keeps them under its lock.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;

use crossbeam_channel::{Receiver, Sender};

use super::confirmation::{Confirmation, Signal};
use super::line::Line;
use crate::store::table::Reuse;
use crate::store::txn::Tables;
use crate::store::{ChangeSet, Draft, Position, Published};

/// The most empty drafts that are kept, to reuse their allocations.
const SPARES: usize = 256;

pub(super) type Drain = Arc<dyn Fn() + Send + Sync>;

/// Writers wait once this much is staged. One commit is let in whatever its size.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OutboxLimits {
    pub(crate) commits: usize,
    pub(crate) bytes: usize,
}

impl Default for OutboxLimits {
    fn default() -> Self {
        Self {
            commits: 4096,
            bytes: 32 << 20,
        }
    }
}

/// The figures of [`Stats`](crate::Stats) that are about the outbox.
#[derive(Clone, Copy, Default)]
pub(crate) struct OutboxFigures {
    pub(crate) staged_commits: usize,
    pub(crate) staged_bytes: usize,
    pub(crate) batches: u64,
    pub(crate) batched_commits: u64,
    pub(crate) largest_batch: usize,
}

pub(super) struct Staged {
    /// The staging number. Unlike a revision, it is not reused after a discard.
    pub(super) number: u64,
    pub(super) position: Position,
    pub(super) checksum: u32,
    bytes: usize,
    pub(super) draft: Box<Draft>,
    pub(super) signal: Signal,
    pub(super) is_confirmed: bool,
}

#[derive(Default)]
pub(super) struct StagedQueue {
    limits: OutboxLimits,
    pub(super) staged: VecDeque<Staged>,
    /// The change sets of the newest staged commits, which have not been handed out in a batch yet.
    pub(super) unsent: Vec<ChangeSet>,
    numbers: u64,
    /// The published tables with the staged commits applied. A commit is applied to the tip only
    /// when a transaction needs to read it, so a lone writer copies no tree nodes.
    pub(super) tip: Option<Arc<Tables>>,
    #[expect(clippy::vec_box, reason = "transactions take their drafts boxed")]
    pub(super) spares: Vec<Box<Draft>>,
    pub(super) line: Line,
    /// The size of the largest commit since the line was last empty.
    largest: usize,
    pub(super) reader: Option<Waker>,
    pub(super) channel: Option<(Sender<()>, Receiver<()>)>,
    /// The function that a lone writer calls instead of waking the reader.
    pub(super) drain: Option<Drain>,
    /// How many commits the last batch had.
    last_batch: usize,
    /// Whether the state was dropped.
    pub(super) is_closed: bool,
    figures: OutboxFigures,
}

impl StagedQueue {
    pub(super) fn new(limits: OutboxLimits) -> Self {
        Self {
            limits,
            ..Self::default()
        }
    }

    /// Estimates how many more commits fit. The result is 0 only if the outbox is full.
    pub(super) fn free(&self) -> usize {
        let bytes = (self.limits.bytes.max(1)).saturating_sub(self.figures.staged_bytes);
        let commits = self.limits.commits.max(1).saturating_sub(self.staged.len());
        commits.min(bytes.div_ceil(self.largest.max(1)))
    }

    pub(super) fn figures(&self) -> OutboxFigures {
        OutboxFigures {
            staged_commits: self.staged.len(),
            ..self.figures
        }
    }

    /// Whether writers are waiting although nothing is staged. No confirmation will then come to
    /// wake them.
    pub(super) fn is_stalled(&self) -> bool {
        self.staged.is_empty() && self.line.waits_for_invited()
    }

    /// The tip, and the confirmation of its last commit.
    pub(super) fn tip(&mut self, published: &Published) -> (Arc<Tables>, Confirmation) {
        // Take the tip out first, so that a panic cannot leave a half-applied tip behind.
        let mut tip = self.tip.take().unwrap_or_else(|| published.tables());
        let has = |staged: &Staged| staged.position.revision <= tip.position.revision;
        let applied = self.staged.partition_point(has);
        for staged in self.staged.range_mut(applied..) {
            let tables = Arc::make_mut(&mut tip);
            staged.draft.apply(tables, Reuse::Yes);
            tables.position = staged.position;
        }
        self.tip = (!self.staged.is_empty()).then(|| Arc::clone(&tip));
        let basis = self.staged.back().map(|last| last.signal.clone());
        (tip, basis.map(Confirmation::of).unwrap_or_default())
    }

    pub(super) fn push(&mut self, draft: Box<Draft>, changes: ChangeSet) -> Signal {
        let (signal, bytes) = (Signal::default(), changes.as_bytes().len());
        self.staged.push_back(Staged {
            number: self.numbers,
            position: changes.position(),
            checksum: changes.checksum(),
            bytes,
            draft,
            signal: signal.clone(),
            is_confirmed: false,
        });
        self.numbers += 1;
        self.largest = bytes.max(if self.line.is_empty() {
            0
        } else {
            self.largest
        });
        self.figures.staged_bytes += bytes;
        self.unsent.push(changes);
        signal
    }

    /// Returns the host's drain function if the commit just staged seems to come from a lone
    /// writer. After a batch of several commits, the other writers are about to return, and one
    /// shared batch serves them better.
    pub(super) fn drain_if_lone(&self) -> Option<Drain> {
        let is_lone = self.staged.len() == 1 && self.last_batch <= 1;
        self.drain.as_ref().filter(|_| is_lone).cloned()
    }

    /// The next batch, with the numbers of its commits.
    pub(super) fn take_unsent(&mut self) -> Option<(Vec<ChangeSet>, Range<u64>)> {
        let count = Some(self.unsent.len()).filter(|count| *count > 0)?;
        self.last_batch = count;
        self.figures.batches += 1;
        self.figures.batched_commits += count as u64;
        self.figures.largest_batch = self.figures.largest_batch.max(count);
        let numbers = self.numbers - count as u64..self.numbers;
        Some((std::mem::take(&mut self.unsent), numbers))
    }

    /// Returns the index range in `staged` of the commits with these numbers that are still staged.
    pub(super) fn find(&self, numbers: &Range<u64>) -> Range<usize> {
        let place = |number| self.staged.partition_point(|staged| staged.number < number);
        place(numbers.start)..place(numbers.end)
    }

    /// Removes the oldest commit for publishing, if `is_due` accepts it.
    pub(super) fn pop_if(&mut self, is_due: impl FnOnce(&Staged) -> bool) -> Option<Staged> {
        let oldest = self.staged.pop_front_if(|oldest| is_due(oldest))?;
        self.figures.staged_bytes -= oldest.bytes;
        Some(oldest)
    }

    /// Removes the commit at `at` and all later commits. That commit must be the oldest, or must
    /// have been handed out.
    pub(super) fn split_off(&mut self, at: usize) -> VecDeque<Staged> {
        let discarded = self.staged.split_off(at);
        self.figures.staged_bytes -= discarded.iter().map(|staged| staged.bytes).sum::<usize>();
        self.unsent.clear();
        discarded
    }

    pub(super) fn keep_spare(&mut self, draft: Box<Draft>) {
        if self.spares.len() < SPARES {
            self.spares.push(draft);
        }
    }
}
