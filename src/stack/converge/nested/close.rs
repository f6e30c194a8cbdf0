//! The last step of an owner's update node, and the states of owners between the two.

use crate::Error;
use crate::stack::converge::cleanup::precedence::Precedence;
use crate::stack::converge::nested::attributes::store_attributes;
use crate::stack::converge::traversal::Traversal;
use crate::stack::converge::update::node::Step;
use crate::stack::data;
use crate::stack::model::nested::NestedStack;
use crate::stack::model::requirements::Requirements;
use crate::stack::model::rows::referred;
use crate::stack::model::template::member::Member;
use crate::stack::model::template::slots::{SetKind, SlotSet};
use crate::stack::template::Kind;
use crate::stack::{Phase, Progress, Resource};

impl Traversal<'_, '_> {
    pub(super) fn close_nested(&mut self, member: &Member) -> Result<Step, Error> {
        let member = referred::<Member>(self.tx, &(member.stack, member.name().clone()))?;
        let id = member.serving.ok_or_else(|| self.stack.refuse("update"))?;
        self.request.tree.spent = store_attributes(self.tx, &member, self.request.tree.spent)?;
        let (view, unsettled) = (&*self.tx, SlotSet::of(member.stack, SetKind::Unsettled));
        let members = || Member::inside(view, member.stack, member.name());
        let is_settled = !members().any(|it| unsettled.contains(view, it.slot));
        let (inside, before) = (
            members().filter_map(|it| it.serving).collect(),
            Requirements::of(view, &id),
        );
        Requirements::change(self.tx, id, |row| row.inside = inside)?;
        Precedence::remember(self.tx, member.stack, id, before)?;
        if member.definition.kind == Kind::Group {
            let nested = NestedStack::clone(&*referred(self.tx, &id)?);
            data::put(
                self.tx,
                NestedStack {
                    is_created: true,
                    ..nested
                },
            )?;
        }
        let record = referred::<Resource>(self.tx, &id)?;
        if !self.unannounced.remove(&id) {
            self.enter_as_current(&record, Progress::Complete)?;
        }
        if is_settled && !record.marked_for_replacement {
            member.settle(self.tx)?;
        }
        Ok(Step::Done)
    }

    /// Shows the owners that are still open as in progress. One that closes in the operation that opened
    /// it, with nothing changed, is never written.
    pub(in crate::stack::converge) fn announce_owners(&mut self) -> Result<(), Error> {
        for id in std::mem::take(&mut self.unannounced) {
            self.enter_as_current(&*referred(self.tx, &id)?, Progress::InProgress)?;
        }
        Ok(())
    }

    /// Fails the owners that are in progress, the innermost first, as the stack enters another state.
    pub(in crate::stack::converge) fn interrupt_owners(
        &mut self,
        state: Phase,
        reason: &str,
    ) -> Result<(), Error> {
        self.announce_owners()?;
        let reason = match state.progress {
            Progress::Failed => reason,
            Progress::InProgress => "its request was superseded",
            Progress::Complete => "an object in its nested stack is kept",
        };
        let open: Vec<_> = self
            .tx
            .lookup(Resource::OPEN, &self.stack.id)
            .rev()
            .cloned()
            .collect();
        for record in open {
            Resource::clone(&record).enter(
                self.tx,
                record.state.operation.at(Progress::Failed),
                reason,
            )?;
        }
        Ok(())
    }
}
