//! Deleting an object before its replacement is made, which only the host can ask for.

use crate::Error;
use crate::stack::converge::cleanup::identity;
use crate::stack::converge::traversal::Traversal;
use crate::stack::converge::update::node::{Step, UpdateNode};
use crate::stack::model::template::member::Member;
use crate::stack::template::Kind;
use crate::stack::{Action, ActionKind, DeletionPolicy, Resource, ResourceValues};
use crate::store::Row;

impl Traversal<'_, '_> {
    /// Notes what is meant by a create's answer that something must be deleted first.
    pub(in crate::stack::converge) fn make_way(
        &mut self,
        member: &Member,
        create: &Action,
    ) -> Result<Step, Error> {
        let view = &*self.tx;
        let declined = UpdateNode::notes(view, member).declined;
        let objects = || {
            let records = Resource::named(view, member.stack, member.name());
            records.filter(|r| {
                r.may_have_object()
                    && view
                        .peek::<ResourceValues>(&r.id)
                        .is_some_and(|it| it.kind == Kind::Host)
            })
        };
        let mut in_the_way: Vec<_> = objects()
            .filter(|r| !r.is_created())
            .map(|r| r.id)
            .collect();
        if in_the_way.is_empty() {
            let replaced = create.replaces.as_ref().map(|replaced| replaced.resource);
            let replaced = replaced.filter(|id| !declined.contains(id));
            in_the_way.extend(objects().map(|r| r.id).find(|id| Some(*id) == replaced));
        }
        if in_the_way.is_empty() {
            let why = "the host asked to delete an old object first, but there is none that failed, \
                and none whose update was answered so";
            return Ok(Step::failed(ActionKind::Create, member.name(), why));
        }
        UpdateNode::note(self.tx, member, |notes| {
            notes.delete_first.extend(in_the_way)
        })?;
        self.run(member)
    }

    /// Starts the next delete that a member's create waits for. It is done if there is none.
    pub(in crate::stack::converge) fn delete_first(
        &mut self,
        member: &Member,
    ) -> Result<Step, Error> {
        for id in UpdateNode::notes(self.tx, member).delete_first {
            let Some(record) = self.tx.get::<Resource>(&id).filter(|r| r.may_have_object()) else {
                continue;
            };
            let aliases: Vec<_> = record.aliases(self.tx).cloned().collect();
            // A create that failed on a name in use may have reported the object that has it.
            let owner = aliases.iter().find(|alias| alias.is_created());
            if let Some(owner) = owner.filter(|_| !record.is_created()) {
                identity::merge(self.tx, std::slice::from_ref(&record), owner)?;
                continue;
            }
            if let Some(why) = self.refusal(&record, &aliases) {
                let why = format_args!("its object must be deleted first, but {why}");
                return Ok(Step::failed(ActionKind::Update, member.name(), why));
            }
            if let Some(busy) = aliases.iter().find(|alias| alias.is_busy()) {
                return self.block(member, busy.id);
            }
            identity::merge(self.tx, &aliases, &record)?;
            return self.queue_delete(&id).map(|()| Step::Waiting);
        }
        Ok(Step::Done)
    }

    fn refusal(&self, record: &Row<Resource>, aliases: &[Row<Resource>]) -> Option<&'static str> {
        let all = || aliases.iter().chain([record]);
        let is_spared = |record: &Row<Resource>| {
            let values = self.tx.peek::<ResourceValues>(&record.id);
            values.is_some_and(|values| self.request.spares(values.created_in))
        };
        if all().any(|record| record.policy_in_force(self.tx) == DeletionPolicy::Retain) {
            Some("it is retained")
        } else if all().any(is_spared) {
            Some("it is older than the request that is being rolled back")
        } else if all().any(|other| other.name != record.name && other.is_serving(self.tx)) {
            Some("it serves another name too")
        } else {
            None
        }
    }
}
