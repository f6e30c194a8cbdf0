//! Judges the actions that the host claims, and records how the cloud answers them.

use smol_str::SmolStr;

use super::model::{Answer, Claim, Ids, Ledger, Listed, Listing, ObjectFacts};
use super::model::{Objects, is_keyed, is_within, object_of};
use super::state::{Judge, TrackedStack};
use crate::testing::Finding;
use crate::testing::FindingKind::Needless;
use crate::{Action, ActionKind, DeletionPolicy, View};

impl Judge {
    /// Judges an action as the host sends it. `given_ids` are the object ids in its properties.
    pub(crate) fn claim(
        &mut self,
        view: &View,
        action: &Action,
        given_ids: Ids,
        objects: &Objects,
    ) -> Result<(), Finding> {
        let earlier = self
            .ledger
            .claims
            .get(action.id())
            .map(|claim| claim.attempt);
        // A repeat of the same attempt was judged when it was first sent, and the engine cannot
        // withdraw it.
        if earlier == Some(action.attempt()) {
            return Ok(());
        }
        if self.observed != Some(view.revision()) {
            self.observe(view, objects)?;
        }
        let tracked = self.stacks.entry(*action.stack()).or_default();
        let ledger = &mut self.ledger;
        let verdict = match (action.kind(), earlier) {
            (ActionKind::Delete, _) => tracked.check_delete(action, ledger, objects),
            (ActionKind::Create, None) => (tracked.check_chains(action, ledger, objects))
                .and_then(|()| tracked.check_create(action, ledger, objects)),
            (ActionKind::Update, None) => (tracked.check_chains(action, ledger, objects))
                .and_then(|()| tracked.check_batches(action, ledger)),
            _ => Ok(()),
        };
        tracked.note_claim(action, given_ids, ledger);
        verdict
    }

    /// Records the cloud's answer to an action. `is_new` says whether the action made its object.
    pub(crate) fn serve(&mut self, action: &Action, answer: Answer, is_new: bool) {
        let tracked = self.stacks.entry(*action.stack()).or_default();
        let ledger = &mut self.ledger;
        if !ledger.claims.contains_key(action.id()) {
            tracked.note_claim(action, Ids::new(), ledger);
        }
        let Some(claim) = ledger.claims.get_mut(action.id()) else {
            return;
        };
        claim.answer = Some(answer);
        let (claim, Some(id)) = (claim.clone(), object_of(action)) else {
            return;
        };
        let facts = ledger.object(&id);
        // A stack cannot tell that a create has found an object which the stack once released. Such
        // an object counts as made by this request.
        let is_found = claim.kind == ActionKind::Create
            && answer != Answer::Busy
            && tracked.listing.of_object(&id).next().is_none();
        if is_new || is_found {
            facts.request = claim.traversal.request;
        }
        if is_new {
            facts.made_at = Some(claim.path.clone());
            (facts.delete_first_in, facts.is_lost) = (None, false);
        }
        if is_new || (answer == Answer::Done && claim.writes()) {
            (facts.uses, facts.reads) = (claim.uses.clone(), claim.reads.clone());
        }
        match (answer, claim.kind) {
            (Answer::Done, ActionKind::Create | ActionKind::Update) => {
                let number = claim.traversal.number;
                ledger.set_object_policy(&tracked.listing, &id, claim.policy, number);
                (ledger.record(claim.record).protection).converge_on(claim.policy, number);
            }
            (Answer::Failed, ActionKind::Update) => facts.uses.extend(claim.uses),
            (Answer::DeleteFirst, _) => facts.delete_first_in = Some(claim.traversal.number),
            _ => {}
        }
    }
}

impl TrackedStack {
    pub(super) fn must_delete_first(&self, object: &ObjectFacts) -> bool {
        object.delete_first_in == Some(self.traversal.number)
    }

    fn note_claim(&self, action: &Action, given_ids: Ids, ledger: &mut Ledger) {
        if let Some(claim) = ledger.claims.get_mut(action.id()) {
            claim.attempt = action.attempt();
            return;
        }
        let expected = self.evaluation.expected_objects.get(action.path());
        let object = object_of(action).map(SmolStr::from);
        let facts = object.as_ref().and_then(|id| ledger.objects.get(id));
        let is_delete = action.kind() == ActionKind::Delete;
        let claim = Claim {
            kind: action.kind(),
            stack: *action.stack(),
            record: *action.resource(),
            path: action.path().into(),
            attempt: action.attempt(),
            at: action.claimed_at(),
            traversal: self.traversal,
            // If the stack's requests are unknown, the action is the only source of the policy.
            policy: expected.map_or(action.deletion_policy(), |expected| expected.policy),
            uses: expected
                .map_or_else(|| given_ids.clone(), |expected| &expected.uses | &given_ids),
            reads: expected
                .map(|expected| expected.reads.clone())
                .unwrap_or_default(),
            is_delete_first: is_delete && facts.is_some_and(|facts| self.must_delete_first(facts)),
            reuses_id: action.kind() == ActionKind::Create && facts.is_some(),
            answer: None,
            is_open: true,
            object,
        };
        let record = ledger.record(claim.record);
        // If another object now serves the name, the object that was in the way gets an ordinary
        // delete.
        let served = expected.and_then(|expected| expected.served_by.as_ref());
        let is_displaced = served.is_some_and(|(_, id)| Some(id) != claim.object.as_ref());
        record.is_given_up |= is_delete && (!claim.is_delete_first || is_displaced);
        record.has_create |= claim.kind == ActionKind::Create;
        if claim.kind == ActionKind::Create || (claim.writes() && self.target.is_none()) {
            record
                .protection
                .converge_on(claim.policy, self.traversal.number);
        }
        record.protection.may_retain |= claim.writes() && claim.policy == DeletionPolicy::Retain;
        if let Some(id) = &claim.object {
            let is_raced = ledger
                .open_claims()
                .any(|other| other.object == claim.object);
            let facts = ledger.object(id);
            facts.is_contested |= is_raced && is_keyed(id);
            if claim.writes() {
                facts.records.insert(claim.record);
                facts.stale_from = None;
                facts.may_use.extend(given_ids);
                (facts.may_use).extend(
                    expected
                        .iter()
                        .flat_map(|expected| expected.waits_for.clone()),
                );
            }
        }
        ledger.claims.insert(*action.id(), claim);
    }

    /// Checks that a create is needed: its group should have that member, and no existing object
    /// would do.
    fn check_create(
        &self,
        action: &Action,
        ledger: &Ledger,
        objects: &Objects,
    ) -> Result<(), Finding> {
        let path = action.path();
        for group in &self.evaluation.groups {
            let is_exact = self
                .rosters
                .of(group)
                .is_some_and(|roster| roster.is_exact());
            let inner = path.strip_prefix(group.path.as_str());
            let member = inner.and_then(|inner| inner.split('/').nth(1));
            let is_extra = member.is_some_and(|name| !group.members.contains_key(name));
            Needless.unless(
                !(is_exact && is_extra && is_within(path, &group.path)),
                || {
                    let members = Vec::from_iter(group.members.keys());
                    format!(
                        "a group gets the wrong member: {path}, where it should have {members:?}"
                    )
                },
            )?;
        }
        let Some(expected) = self.evaluation.expected_objects.get(path) else {
            return Ok(());
        };
        let would_do = |id: &&SmolStr| {
            ledger.trusted(id, objects).is_some_and(|object| {
                object.resource_type == expected.traits.resource_type()
                    && !object.needs_replacement(action)
            })
        };
        let healthy = self.listing.at(path).filter(|record| {
            let facts = ledger.records.get(&record.id);
            facts.is_some_and(|facts| facts.was_created && !facts.is_given_up)
                && !self.has_retyped_owner(record, ledger)
        });
        let mut existing = healthy.filter_map(|record| record.object.as_ref());
        // A create that is answered with the existing object's id makes nothing.
        let made = object_of(action);
        match existing
            .find(would_do)
            .filter(|id| made.as_deref() != Some(id))
        {
            Some(id) => {
                Err(Needless.found(format!("an existing object would do: {id}, for {path}")))
            }
            None => Ok(()),
        }
    }

    /// Whether a record lies in a group that becomes a chain, or in a chain that becomes a group.
    /// A change of type replaces the owner, and so everything inside it.
    fn has_retyped_owner(&self, record: &Listed, ledger: &Ledger) -> bool {
        let wanted = (self.evaluation.owners.keys()).filter_map(|id| self.listing.record(id));
        let mut owners = ledger
            .owners_of(&record.id)
            .filter_map(|(id, _)| self.listing.record(&id));
        owners.any(|old| (wanted.clone()).any(|new| new.path == old.path && new.role != old.role))
    }
}

impl Ledger {
    /// Gives every record of an object the policy that a traversal's template has for the object.
    pub(super) fn set_object_policy(
        &mut self,
        listing: &Listing,
        id: &str,
        policy: DeletionPolicy,
        traversal: usize,
    ) {
        for record in listing.of_object(id) {
            self.record(record.id)
                .protection
                .converge_on(policy, traversal);
        }
    }
}
