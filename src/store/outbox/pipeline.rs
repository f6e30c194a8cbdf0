//! The pipeline that a state shares with its outbox. It stages commits, and later publishes or
//! discards them.

use std::collections::VecDeque;
use std::ops::Range;
use std::panic;
use std::sync::Arc;
use std::task::Waker;

use smallvec::SmallVec;

use super::confirmation::{Confirmation, Signal};
use super::queue::{OutboxFigures, OutboxLimits, Staged, StagedQueue};
use crate::store::commit::Publisher;
use crate::store::txn::Tables;
use crate::store::{ChangeSet, Draft, Revision, StoreError};
use crate::sync::{Mutex, contain_panic, wake_all};

/// A state that is not a replica publishes under the queue's lock, so a confirmation never waits
/// for a transaction. A replica publishes only in `apply`, under the writer's lock.
pub(in crate::store) struct Pipeline {
    pub(super) publisher: Arc<Publisher>,
    pub(super) is_replica: bool,
    pub(super) queue: Mutex<StagedQueue>,
}

/// Work that runs host code, such as waking wakers and dropping rows. The work is done when this
/// value is dropped, which must be after every lock is released.
pub(in crate::store) struct Deferred<'a> {
    publisher: &'a Publisher,
    pub(super) wakers: SmallVec<[Waker; 4]>,
    discarded: VecDeque<Staged>,
    tip: Option<Arc<Tables>>,
    ends_watchers: bool,
}

impl Drop for Deferred<'_> {
    fn drop(&mut self) {
        if self.ends_watchers {
            self.publisher.end();
        }
        wake_all(self.wakers.drain(..));
    }
}

/// A replica's own commit that is being applied. Its waiters are notified once it is published.
pub(in crate::store) struct Applied<'a> {
    signal: Signal,
    deferred: Deferred<'a>,
}

impl Applied<'_> {
    pub(in crate::store) fn finish(mut self, is_published: bool) {
        let running = self.deferred.publisher.check_running();
        let outcome = if is_published { Ok(()) } else { running };
        self.deferred.wakers.extend(self.signal.resolve(outcome));
    }
}

impl Pipeline {
    pub(in crate::store) fn new(
        publisher: Arc<Publisher>,
        is_replica: bool,
        limits: OutboxLimits,
    ) -> Self {
        Self {
            publisher,
            is_replica,
            queue: Mutex::new(StagedQueue::new(limits)),
        }
    }

    pub(in crate::store) fn figures(&self) -> OutboxFigures {
        self.queue.lock().figures()
    }

    /// The tip and the confirmation of its last commit, for a writer that cannot wait for room.
    pub(in crate::store) fn tip(&self) -> (Arc<Tables>, Confirmation) {
        self.queue.lock().tip(&self.publisher.published)
    }

    /// Stages a commit. `basis` confirms the last staged commit that the transaction could read.
    /// `unlock` is called before any host code runs.
    pub(in crate::store) fn stage(
        &self,
        draft: Box<Draft>,
        changes: ChangeSet,
        basis: Confirmation,
        caller_blocks: bool,
        unlock: impl FnOnce(),
    ) -> Confirmation {
        let mut deferred = self.deferred();
        let mut queue = self.queue.lock();
        // The commits that the transaction read may have been discarded meanwhile.
        let is_sound = basis.outcome().unwrap_or(Ok(()));
        let staged = (is_sound.and_then(|()| self.publisher.check_running()))
            .map(|()| queue.push(draft, changes));
        let drain = caller_blocks.then(|| queue.drain_if_lone()).flatten();
        if drain.is_none() {
            Self::wake_reader(&mut queue, &mut deferred);
        }
        drop(queue);
        unlock();
        if let Some(drain) = drain {
            contain_panic(|| drain());
            let mut queue = self.queue.lock();
            if !queue.unsent.is_empty() {
                Self::wake_reader(&mut queue, &mut deferred);
            }
        }
        Confirmation::of(staged.unwrap_or_else(Signal::failed))
    }

    /// Marks a batch's commits as confirmed, and publishes them. If an earlier batch is
    /// unconfirmed, its confirmation publishes these commits too.
    pub(super) fn confirm(&self, numbers: &Range<u64>) {
        if self.is_replica {
            return;
        }
        let mut queue = self.queue.lock();
        let found = queue.find(numbers);
        (queue.staged.range_mut(found)).for_each(|staged| staged.is_confirmed = true);
        drop(queue);
        // Callers are woken together, so that their next commits share a batch.
        let (mut deferred, mut first_panic) = (self.deferred(), Ok(()));
        loop {
            let mut queue = self.queue.lock();
            let Some(oldest) = queue.pop_if(|oldest| oldest.is_confirmed) else {
                break;
            };
            // Drop the tip when nothing is staged, so that the published tables can be changed in
            // place.
            drop(queue.staged.is_empty().then(|| queue.tip.take()));
            let published = (self.publisher).publish(oldest.draft, oldest.position, |draft| {
                let outcome = match draft {
                    Some(draft) => {
                        queue.keep_spare(draft);
                        Ok(())
                    }
                    None => self.publisher.check_running(),
                };
                if let Err(halted) = &outcome {
                    self.discard(&mut queue, 0, |_| halted.clone(), &mut deferred);
                }
                deferred.wakers.extend(oldest.signal.resolve(outcome));
                self.after_removal(&mut queue, &mut deferred);
                drop(queue);
            });
            first_panic = first_panic.and(published);
        }
        drop(deferred);
        first_panic.unwrap_or_else(|panic| panic::resume_unwind(panic));
    }

    /// Fails a batch's commits, and all later commits.
    pub(super) fn abandon(&self, numbers: &Range<u64>, reason: &str) {
        let mut deferred = self.deferred();
        let mut queue = self.queue.lock();
        let found = queue.find(numbers);
        if let Some(first) = queue.staged.range(found.clone()).next() {
            if !self.is_replica {
                let revision = first.position.revision;
                (self.publisher).halt(format!("revision {revision} was not confirmed: {reason}"));
            }
            self.discard(&mut queue, found.start, unconfirmed(reason), &mut deferred);
        }
    }

    /// Fails every staged commit. If nothing is staged, the state does not halt.
    pub(super) fn abandon_all(&self, reason: &str) {
        self.abandon(&(0..u64::MAX), reason);
    }

    /// Halts the state and fails every staged commit, because the outbox is gone.
    pub(super) fn disconnect(&self, reason: &str) {
        let mut deferred = self.deferred();
        let mut queue = self.queue.lock();
        // If the state was dropped and nothing is staged, this is a normal shutdown.
        if !(queue.is_closed && queue.staged.is_empty()) {
            self.publisher.halt(reason.into());
        }
        self.discard(&mut queue, 0, unconfirmed(reason), &mut deferred);
    }

    /// Notes that the state was dropped. Staged commits can still be confirmed, except on a
    /// replica, where nothing could apply them.
    pub(in crate::store) fn close(&self) {
        let mut deferred = self.deferred();
        let mut queue = self.queue.lock();
        queue.is_closed = true;
        if self.is_replica {
            self.discard(
                &mut queue,
                0,
                unconfirmed("the state was dropped"),
                &mut deferred,
            );
        }
        self.after_removal(&mut queue, &mut deferred);
    }

    /// Removes a replica's oldest staged commit if `changes` is its change set, and returns its
    /// draft. The caller holds the writer's lock, and must publish the draft.
    pub(in crate::store) fn take_oldest(
        &self,
        changes: &ChangeSet,
    ) -> Option<(Box<Draft>, Applied<'_>)> {
        let mut deferred = self.deferred();
        let mut queue = self.queue.lock();
        let was_sent = self.is_replica && queue.staged.len() > queue.unsent.len();
        let Staged { draft, signal, .. } = queue.pop_if(|oldest| {
            was_sent
                && (oldest.position, oldest.checksum) == (changes.position(), changes.checksum())
        })?;
        drop(queue.staged.is_empty().then(|| queue.tip.take()));
        self.after_removal(&mut queue, &mut deferred);
        Some((draft, Applied { signal, deferred }))
    }

    /// Discards every staged commit, before a foreign change set or an image is loaded. The caller
    /// holds the writer's lock.
    pub(in crate::store) fn discard_for_load(
        &self,
        request: &'static str,
        error: impl Fn(Revision) -> StoreError,
    ) -> Result<Deferred<'_>, StoreError> {
        let mut deferred = self.deferred();
        let mut queue = self.queue.lock();
        // Check again under the lock: since the caller checked, the first batch may have been
        // handed out or the outbox dropped.
        self.publisher.check_unrecorded(request)?;
        self.publisher.check_running()?;
        self.discard(&mut queue, 0, error, &mut deferred);
        Ok(deferred)
    }

    pub(in crate::store) fn discard_if_halted(&self) {
        if let Err(halted) = self.publisher.check_running() {
            let mut deferred = self.deferred();
            self.discard(&mut self.queue.lock(), 0, |_| halted.clone(), &mut deferred);
        }
    }

    /// Call this before locking the queue, so that the result is dropped after the lock is
    /// released.
    pub(super) fn deferred(&self) -> Deferred<'_> {
        Deferred {
            publisher: &self.publisher,
            wakers: SmallVec::new(),
            discarded: VecDeque::new(),
            tip: None,
            ends_watchers: false,
        }
    }

    /// Wakes as many waiting writers as there is room for. On a halted state it wakes all of them,
    /// so that they see the error.
    pub(super) fn invite(&self, queue: &mut StagedQueue, deferred: &mut Deferred<'_>) {
        let free = self.publisher.halted().map_or(queue.free(), |_| usize::MAX);
        deferred.wakers.extend(queue.line.invite(free));
        // An invited writer may never be polled again. The outbox's reader always is, so wake it to
        // time the invitation out.
        if queue.is_stalled() {
            Self::wake_reader(queue, deferred);
        }
    }

    /// Withdraws invitations that writers have not taken up in time, so that the other writers can
    /// proceed.
    pub(super) fn expire_invitations(&self, queue: &mut StagedQueue, deferred: &mut Deferred<'_>) {
        if queue.staged.is_empty() {
            deferred.wakers.extend(queue.line.expire_invitations());
        }
    }

    fn discard(
        &self,
        queue: &mut StagedQueue,
        from: usize,
        error: impl Fn(Revision) -> StoreError,
        deferred: &mut Deferred<'_>,
    ) {
        (deferred.discarded, deferred.tip) = (queue.split_off(from), queue.tip.take());
        for staged in &deferred.discarded {
            let outcome = Err(error(staged.position.revision));
            deferred.wakers.extend(staged.signal.resolve(outcome));
        }
        self.after_removal(queue, deferred);
    }

    fn after_removal(&self, queue: &mut StagedQueue, deferred: &mut Deferred<'_>) {
        self.invite(queue, deferred);
        if queue.is_closed || self.publisher.halted().is_some() {
            // Watchers end only when nothing is staged, because earlier batches may still be
            // confirmed.
            deferred.ends_watchers = queue.staged.is_empty();
            Self::wake_reader(queue, deferred);
        }
    }

    fn wake_reader(queue: &mut StagedQueue, deferred: &mut Deferred<'_>) {
        deferred.wakers.extend(queue.reader.take());
        if let Some((sender, _)) = &queue.channel {
            let _is_ready_already = sender.try_send(());
        }
    }
}

fn unconfirmed(reason: &str) -> impl Fn(Revision) -> StoreError {
    move |revision| {
        let reason = reason.into();
        StoreError::Unconfirmed { revision, reason }
    }
}
