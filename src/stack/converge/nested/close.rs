//! The last step of an owner's update node, and the states of owners between the two.

use smol_str::SmolStr;

use crate::Error;
use crate::stack::converge::cleanup::precedence::Precedence;
use crate::stack::converge::traversal::Traversal;
use crate::stack::converge::update::node::Step;
use crate::stack::data::{self, DataMap};
use crate::stack::model::nested::NestedStack;
use crate::stack::model::requirements::Requirements;
use crate::stack::model::rows::{owned_by, referred};
use crate::stack::model::template::member::Member;
use crate::stack::model::template::slots::{SetKind, SlotSet};
use crate::stack::template::{Kind, Resolver, Target};
use crate::stack::{Phase, Progress, Resource, ResourceValues, StackId, StackLimits};
use crate::store::{Transaction, View};

impl Traversal<'_, '_> {
    pub(super) fn close_nested(&mut self, member: &Member) -> Result<Step, Error> {
        let member = referred::<Member>(self.tx, &(member.stack, member.name().clone()))?;
        let id = member.serving.ok_or_else(|| self.stack.refuse("update"))?;
        self.request.tree.spent =
            refresh_attributes(self.tx, &member, Member::target, self.request.tree.spent)?;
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

/// Stores what an owner's readers get of its nested stack. `spent` is what the request's functions have
/// cost so far, and it gives what they have afterwards.
fn refresh_attributes(
    tx: &mut Transaction<'_>,
    member: &Member,
    target: for<'a> fn(&'a View, StackId, &SmolStr) -> Option<Target<'a>>,
    spent: usize,
) -> Result<usize, Error> {
    let view = &**tx;
    let Some((nested, before)) = member.serving.and_then(|id| {
        view.peek::<NestedStack>(&id)
            .zip(view.get::<ResourceValues>(&id))
    }) else {
        return Ok(spent);
    };
    let contents = member.contents(view, &nested.outputs);
    let mut resolver = Resolver::new(view.setting::<StackLimits>(), |name: &SmolStr| {
        target(view, member.stack, name)
    });
    resolver.budget.spent = spent;
    let (attributes, spent) = (contents.attributes(&mut resolver), resolver.budget.spent);
    let values = ResourceValues {
        attributes: DataMap::new(attributes.values),
        failures: attributes.failures,
        secrecy: before.secrecy.max(attributes.secrecy),
        ..ResourceValues::clone(&before)
    };
    if values != *before {
        data::put(tx, values)?;
        Member::unsettle(tx, member.stack, member.name())?;
    }
    Ok(spent)
}

/// Between requests, a name may be served by a create that has failed.
fn in_service<'a>(view: &'a View, stack: StackId, name: &SmolStr) -> Option<Target<'a>> {
    let serving = Member::of(view, stack, name)?.serving;
    Some(ResourceValues::in_service(view, stack, name, serving)?.target())
}

/// Passes attributes that changed outside a request up to the outputs that read them. `paths` are the
/// owners', each before its own.
pub(in crate::stack::converge) fn refresh_owners<'p>(
    tx: &mut Transaction<'_>,
    stack: StackId,
    paths: impl Iterator<Item = &'p str>,
) -> Result<(), Error> {
    let mut spent = 0;
    for path in paths {
        if let Some(member) = Member::of(tx, stack, &path.into()).cloned() {
            spent = refresh_attributes(tx, &member, in_service, spent)?;
        }
    }
    Ok(())
}

pub(in crate::stack::converge) fn refresh_every_owner(
    tx: &mut Transaction<'_>,
    stack: StackId,
) -> Result<(), Error> {
    let owners = owned_by::<Member, _, _>(tx, &stack)
        .rev()
        .filter(|it| it.definition.kind.is_owner());
    let paths: Vec<_> = owners.map(|it| it.name().clone()).collect();
    refresh_owners(tx, stack, paths.iter().map(SmolStr::as_str))
}
