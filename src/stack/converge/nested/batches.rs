//! Starts the members of a nested stack, either all at once or in a group's batches.

use smol_str::{SmolStr, ToSmolStr};

use crate::Error;
use crate::stack::converge::entry::operate;
use crate::stack::converge::traversal::{NodeStep, Traversal};
use crate::stack::model::{Batches, Member, NestedProgress, Object, PAUSE, Pause, Presence};
use crate::stack::template::{Kind, Pace, name_of, owners_of, path_in};
use crate::stack::{ActionId, Operation, Phase, Progress, Resource};
use crate::store::{Row, Scale, Timestamp, Transaction, View};

impl Traversal<'_, '_> {
    /// Makes an owner's due members pending, and starts those that have nothing to wait for.
    pub(super) fn start_inside(
        &mut self,
        owner: &Member,
        pace: Option<Pace>,
        is_new: bool,
        pause_owed: Option<Timestamp>,
    ) -> NestedProgress {
        let due = owner.inside(self.tx).filter(|member| self.is_due(member));
        self.make_pending(due.cloned().collect());
        let view = &**self.tx;
        // A rolling update holds back only the members that exist.
        let is_held_back = |member: &Member| {
            is_new
                || (member.record(view)).is_some_and(|record| record.state != Phase::INIT_COMPLETE)
        };
        let (mut running, mut last, mut ready) = (0, None, Vec::new());
        for member in owner.inside(view).filter(|member| self.is_pending(member)) {
            if pace.is_some() && is_held_back(member) {
                last = last.max(name_of(member.name()).parse::<u64>().ok());
                continue;
            }
            running += 1;
            ready.extend(self.is_ready(member).then(|| member.clone()));
        }
        self.ready.extend(ready);
        // Count an owed pause from the last write, because the batch may have finished after its
        // request ended.
        let owed = pause_owed.filter(|_| pace.is_some_and(|pace| !pace.pause.is_zero()));
        let beneath =
            Resource::under(view, owner.stack, owner.name()).take_while(|_| owed.is_some());
        let states = [Phase::CREATE_COMPLETE, Phase::UPDATE_COMPLETE];
        let written = beneath
            .filter(|record| record.notes.kind == Kind::Host && states.contains(&record.state));
        let batches = pace.zip(last).map(|(pace, last)| Batches {
            owed_since: written.map(|record| record.updated_at).max().max(owed),
            group: self.member(owner.name()).and_then(|owner| owner.serving),
            size: pace.size,
            last,
            is_mending: !is_new,
            pause_time: pace.pause,
            ..Batches::default()
        });
        self.request.run.has_pauses |= batches.is_some_and(|batches| !batches.pause_time.is_zero());
        NestedProgress { running, batches }
    }

    /// Starts the next batch when the running one is done. Closes the nested stack after the last
    /// batch.
    pub(crate) fn resume_nested(
        &mut self,
        owner: &Member,
        mut inside: NestedProgress,
    ) -> Result<NodeStep, Error> {
        if let Some(batches) = inside.batches.as_mut().filter(|_| inside.running == 0) {
            let (batch, after) = self.next_batch(owner, *batches);
            // Skip a pause owed by an earlier request if it would delay the repair of a member.
            let now = self.tx.now();
            let is_owed =
                |since: &Timestamp| !after.is_mending && *since + batches.pause_time > now;
            let since = (batches.has_acted.then_some(now)).or(batches.owed_since.filter(is_owed));
            if let Some(since) = since.filter(|_| !batch.is_empty() && self.preview.is_none()) {
                batches.pause = Some(self.start_pause(batches, since.min(now))?);
                (batches.has_acted, batches.owed_since) = (false, None);
                self.notes_mut(owner.name()).inside = Some(inside);
                return Ok(NodeStep::Waiting);
            }
            (inside.running, *batches) = (batch.len(), after);
            batches.has_acted = !after.pause_time.is_zero()
                && batch.iter().any(|member| is_changing(self.tx, member));
            self.ready.extend(batch);
        }
        self.notes_mut(owner.name()).inside = Some(inside).filter(|inside| inside.running > 0);
        match inside.running {
            0 => self.close_nested(owner),
            _ => Ok(NodeStep::Waiting),
        }
    }

    /// Picks the next batch. Members that are out of service come first, so that they are repaired
    /// before a working member is taken down.
    fn next_batch(&self, group: &Member, mut batches: Batches) -> (Vec<Row<Member>>, Batches) {
        let mut batch = Vec::new();
        while batch.len() < batches.size {
            if batches.next > batches.last {
                if !batches.is_mending || !batch.is_empty() {
                    break;
                }
                (batches.next, batches.is_mending) = (0, false);
            }
            let path = path_in(group.name(), &batches.next.to_smolstr());
            let due = Member::of(self.tx, group.stack, &path).filter(|member| {
                self.is_pending(member)
                    && (!batches.is_mending || is_out_of_service(self.tx, member))
            });
            batch.extend(due.cloned());
            batches.next += 1;
        }
        (batch, batches)
    }

    fn start_pause(&mut self, batches: &Batches, since: Timestamp) -> Result<Pause, Error> {
        let group = batches.group.ok_or_else(|| self.stack.refuse("update"))?;
        let now = self.tx.time();
        let end = now.after(
            Scale::Passed,
            batches.pause_time.saturating_sub(now.wall - since),
        );
        self.tx.set_due(PAUSE, &group.to_smolstr(), Some(end))?;
        ActionId::issue(self.tx).map(|id| Pause { id, group, since })
    }

    /// Notes that the running batch of each group above a resource has issued an action.
    pub(crate) fn note_batch_action(&mut self, path: &str) {
        if !self.request.run.has_pauses {
            return;
        }
        for owner in owners_of(path).map(SmolStr::from) {
            if let Some(batches) = self.notes_mut(&owner).batches_mut() {
                batches.has_acted = !batches.pause_time.is_zero();
            }
        }
    }
}

/// Whether an earlier request is still changing a member, or anything inside it.
fn is_changing(view: &View, member: &Member) -> bool {
    let mut records = Resource::named(view, member.stack, member.name()).chain(Resource::under(
        view,
        member.stack,
        member.name(),
    ));
    let writes = [Operation::Create, Operation::Update];
    records.any(|record| record.is_busy() && writes.contains(&record.state.operation))
}

/// Whether a member, or anything inside it, has no object that is known to work.
fn is_out_of_service(view: &View, member: &Row<Member>) -> bool {
    let mut members = member.under(view).chain([member]);
    is_changing(view, member)
        || members.any(|member| {
            let record = member.record(view);
            let object = record.and_then(|record| Object::get(view, record.object()));
            record.zip(object).is_none_or(|(record, object)| {
                let has_failed = record.state.progress == Progress::Failed
                    && record.state.operation != Operation::Check;
                // An owner fails whenever its request does, so only the host's objects count.
                record.marked_for_replacement
                    || (object.is_host_served()
                        && (has_failed
                            || !record.is_healthy()
                            || object.presence != Presence::Present))
            })
        })
}

/// Ends a group's pause and starts its next batch. `subject` is the id of the group's record.
pub(crate) fn end_pause(tx: &mut Transaction<'_>, subject: &str) -> Result<(), Error> {
    let Some(group) = subject.parse().ok().and_then(|id| tx.get::<Resource>(&id)) else {
        return Ok(());
    };
    operate(tx, &group.stack, "resume", |traversal| {
        if let Some(batches) = traversal.notes_mut(&group.name).batches_mut()
            && batches.pause.take().is_some()
        {
            (traversal.ready).extend(Member::of(traversal.tx, group.stack, &group.name).cloned());
        }
        Ok(())
    })
}
