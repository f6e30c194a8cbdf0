//! Raising and lowering an object's deletion policy.

use smol_str::SmolStr;

use crate::Error;
use crate::stack::converge::traversal::Traversal;
use crate::stack::model::{Member, Object, Policy};
use crate::stack::{DeletionPolicy, ObjectId, Resource};
use crate::store::View;

/// `None` is a policy that cannot be evaluated yet.
type MaybePolicy = Option<DeletionPolicy>;

impl Traversal<'_, '_> {
    /// Applies the current template's policy for a name to the name's objects, unless that would
    /// weaken their policies. Skips objects created in traversal `made_before` or later.
    pub(crate) fn protect_named(
        &mut self,
        path: &SmolStr,
        policy: MaybePolicy,
        made_before: u64,
    ) -> Result<(), Error> {
        let (view, is_reached) = (&**self.tx, self.request.is_reached());
        // A record that is already on the current template already has the evaluated policy.
        let has_policy = |record: &Resource| {
            (is_reached || Some(record.template) == self.stack.template) && record.is_serving(view)
        };
        let records = Resource::named(view, self.stack.id, path);
        let records = records.filter(|record| policy.is_some() || !has_policy(record));
        let objects = records.filter_map(|record| Object::get(view, record.object()).cloned());
        let objects = Vec::from_iter(objects.filter(|object| object.created_in < made_before));
        (objects.iter()).try_for_each(|object| self.protect(object.id, policy))
    }

    /// Applies a serving record's policy to its object, as far as the object's other names allow.
    pub(crate) fn apply_record_policy(&mut self, record: &Resource) -> Result<(), Error> {
        let object = record.object_row(self.tx)?;
        let policy = object.policy_after(self.tx, record, record.deletion_policy, None);
        if policy != object.policy {
            Object::change(self.tx, object.id, |object| object.policy = policy)?;
        }
        Ok(())
    }

    pub(crate) fn protect(&mut self, id: ObjectId, policy: MaybePolicy) -> Result<(), Error> {
        let Some(object) = Object::get(self.tx, id) else {
            return Ok(());
        };
        let (before, mut after, template) = (object.policy, object.policy, self.stack.template);
        match policy {
            Some(policy) => {
                after.value = after.value.or_safer(policy);
                (after.undecided_in)
                    .take_if(|by| Some(*by) == template && !self.may_yet_adopt(object));
            }
            None if before.in_force() == DeletionPolicy::Retain => {}
            None => after.undecided_in = template,
        }
        let may_be_undone = policy != Some(DeletionPolicy::Delete)
            && Resource::busy_on(self.tx, id).next().is_some();
        if after == before && !may_be_undone {
            return Ok(());
        }
        after.set_in = after.set_in.max(self.stack.traversal);
        self.reconsidered.push(id);
        // Each name's update node lowers the policy again if the name turns out not to have it.
        self.mark_object_dirty(id);
        Object::change(self.tx, id, |object| object.policy = after)
    }
}

impl Object {
    /// Returns the object's policy after `record` moves to a definition that has `policy`. The
    /// policy is weakened only as far as the object's other names allow. If the action was
    /// superseded, `late` is the traversal that issued it.
    pub(crate) fn policy_after(
        &self,
        view: &View,
        record: &Resource,
        policy: DeletionPolicy,
        late: Option<u64>,
    ) -> Policy {
        let applied = |value| Policy {
            value,
            undecided_in: None,
            ..self.policy
        };
        let is_newer = self.policy.is_by_host()
            || late.is_some_and(|issued_in| issued_in <= self.policy.set_in);
        let unchanged = self.policy.or_safer(applied(policy));
        if unchanged == applied(policy) || is_newer {
            return unchanged;
        }
        let mut others = Resource::of_object(view, self.id).filter(|other| other.id != record.id);
        let weakest = others.try_fold(policy, |weakest, other| {
            let member = Member::of(view, other.stack, &other.name)?;
            let theirs = member.definition.traits.deletion_policy;
            (member.serving == Some(other.id) && theirs != DeletionPolicy::Retain)
                .then(|| weakest.or_safer(theirs))
        });
        weakest.map_or(unchanged, applied)
    }
}
