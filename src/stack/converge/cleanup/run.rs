//! Removing the leftovers of a template that has been reached, each after all that use it.

use std::collections::{BTreeMap, BTreeSet};

use smol_str::{SmolStr, format_smolstr};

use crate::Error;
use crate::stack::action::queue;
use crate::stack::converge::cleanup::cycles::{Edge, edges_to_drop};
use crate::stack::converge::cleanup::identity;
use crate::stack::converge::cleanup::leftover::{Disposal, is_vague_id, leftovers, serving};
use crate::stack::converge::cleanup::precedence::Precedence;
use crate::stack::converge::traversal::Traversal;
use crate::stack::model::held::{IdList, IdSearch};
use crate::stack::model::request::Creating;
use crate::stack::model::requirements::Requirements;
use crate::stack::model::rows::referred;
use crate::stack::model::secrecy::secrets::short;
use crate::stack::template::Kind;
use crate::stack::{Action, ActionKind, Phase, Resource, ResourceId, ResourceValues};
use crate::store::{Row, View};

impl Traversal<'_, '_> {
    /// Removes what can go. Once nothing more can, it gives a note on whatever stays.
    pub(in crate::stack::converge) fn clean_up(
        &mut self,
        is_just_reached: bool,
    ) -> Result<Option<SmolStr>, Error> {
        let stack = self.stack.id;
        if is_just_reached && self.plan()?.is_empty() && !Action::any_of(self.tx, &stack) {
            return Ok(Some(SmolStr::default()));
        }
        self.remove_released()?;
        if Action::any_of(self.tx, &stack) {
            return Ok(None);
        }
        // Whatever still waits its turn waits for something that stays, or for itself.
        Precedence::clear(self.tx, &stack)?;
        let found = self.plan()?;
        self.remove_released()?;
        Ok((!Action::any_of(self.tx, &stack)).then(|| note_on_kept(self.tx, &found)))
    }

    /// Makes the requirements of leftovers whole and free of cycles, and releases them all.
    fn plan(&mut self) -> Result<Vec<Row<Resource>>, Error> {
        let found = leftovers(self.tx, self.stack.id, serving(self.tx, self.stack.id));
        let stack = self.stack.id;
        let lists =
            |view: &View| Vec::from_iter(view.lookup(IdList::BY_STACK, &stack).map(|l| l.id));
        if found.is_empty() {
            self.released = lists(self.tx).into();
            return self.remove_released().map(|()| found);
        }
        let mut ids: Vec<_> = found.iter().map(|record| record.id).collect();
        self.find_holders(&found, &ids)?;
        ids.extend(lists(self.tx));
        ids.sort_unstable();
        let mut merges = identity::Merges::default();
        for id in &ids {
            self.merge_aliases(id, &mut merges)?;
        }
        merges.finish(self.tx)?;
        let edges: Vec<_> = ids
            .iter()
            .map(|id| edges_among(self.tx, id, &ids))
            .collect();
        for (from, to) in edges_to_drop(&edges) {
            if let Some((from, to)) = ids.get(from).zip(ids.get(to)) {
                let drop_it = |list: &mut Vec<_>| list.retain(|id| id != to);
                Requirements::change(self.tx, *from, |row| {
                    row.lists().into_iter().for_each(drop_it)
                })?;
            }
        }
        Precedence::lay_out(self.tx, self.stack.id, &ids)?;
        self.request.creating = self.types_being_created();
        self.released = ids.into();
        Ok(found)
    }

    /// An id may have been among a record's values since before its object was made.
    fn find_holders(&mut self, found: &[Row<Resource>], ids: &[ResourceId]) -> Result<(), Error> {
        let (view, stack) = (&*self.tx, self.stack.id);
        let is_leftover = |id: &ResourceId| ids.binary_search(id).is_ok();
        let is_serving = |record: &Resource| record.is_live() && !is_leftover(&record.id);
        let any_serving = self.stack.template.is_some();
        let vague = found
            .iter()
            .filter(|r| any_serving && is_vague_id(view, r, is_serving));
        let vague: BTreeSet<_> = vague.map(|record| record.id).collect();
        let mut search = IdSearch::thorough();
        let records = view
            .lookup(Resource::BY_STACK, &stack)
            .filter(|r| r.is_live() && r.notes.kind == Kind::Host);
        let records =
            records.filter_map(|r| Some((is_serving(r), view.get::<ResourceValues>(&r.id)?)));
        for (is_serving, values) in records.collect::<Vec<_>>() {
            let known = Requirements::of(self.tx, &values.resource);
            let counts = |id: &ResourceId| !(is_serving && vague.contains(id));
            let mut held = search.hold(self.tx, stack, &values.inputs, &known)?;
            held.retain(|id| is_leftover(id) || self.tx.peek::<IdList>(id).is_some());
            if !held.is_empty() || !known.iter().all(counts) {
                Requirements::change(self.tx, values.resource, |row| {
                    row.held.extend(held);
                    row.held.retain(counts);
                })?;
            }
        }
        let lists = self
            .tx
            .lookup(IdList::BY_STACK, &stack)
            .filter(|_| !vague.is_empty());
        lists
            .map(|list| list.id)
            .collect::<Vec<_>>()
            .into_iter()
            .try_for_each(|list| {
                Requirements::change(self.tx, list, |row| {
                    row.held.retain(|id| !vague.contains(id))
                })
            })
    }

    fn types_being_created(&self) -> BTreeMap<SmolStr, Creating> {
        let mut types = BTreeMap::new();
        for create in self.tx.lookup(Action::CREATING, &self.stack.id) {
            let record = self.tx.peek::<Resource>(&create.resource);
            let policy = record.map_or(create.deletion_policy(), |record| {
                record.policy_in_force(self.tx)
            });
            let creating = match Disposal::of_object(&self.request, create.traversal, policy) {
                Disposal::Delete => Creating::ToDelete,
                _ => Creating::ToKeep,
            };
            let most = types
                .entry(create.resource_type.clone())
                .or_insert(creating);
            *most = creating.max(*most);
        }
        types
    }

    /// Leaves one record for a leftover's object. Tells whether it could, which it cannot while
    /// any of them is acted on.
    fn merge_aliases(
        &mut self,
        id: &ResourceId,
        merges: &mut identity::Merges,
    ) -> Result<bool, Error> {
        let view = &*self.tx;
        let Some((record, values)) = view.peek::<Resource>(id).zip(view.peek(id)) else {
            return Ok(true);
        };
        if record.aliases(view).next().is_none() {
            return Ok(true);
        }
        // From both ends, since reports in either order leave the busy records at one of them.
        let ends = || record.aliases(view).zip(record.aliases(view).rev());
        let is_busy = |alias: &Row<Resource>| alias.is_busy() && !alias.is_serving(view);
        if identity::being_deleted(view, record, values).is_some()
            || record.is_busy()
            || ends().any(|(first, last)| is_busy(first) || is_busy(last))
        {
            return Ok(false);
        }
        let all = record.aliases(view).chain([record]).cloned();
        let (kept, mut rest): (Vec<_>, Vec<_>) = all.partition(|record| record.is_serving(view));
        rest.sort_by_key(|record| (record.is_healthy(), std::cmp::Reverse(record.id)));
        let Some(survivor) = kept.into_iter().next().or_else(|| rest.pop()) else {
            return Ok(true);
        };
        let required = rest
            .iter()
            .flat_map(|record| Requirements::of(view, &record.id));
        self.released
            .extend(required.chain((survivor.id != *id).then_some(survivor.id)));
        self.released.extend(rest.iter().map(|record| record.id));
        merges.add(self.tx, &rest, &survivor).map(|()| true)
    }

    fn remove_released(&mut self) -> Result<(), Error> {
        let mut queued = BTreeSet::new();
        while let Some(id) = self.released.pop_front() {
            let owner = self
                .tx
                .peek::<Resource>(&id)
                .and_then(|record| record.notes.owner);
            if !queued.contains(&id) && self.remove(&id)? {
                queued.insert(id);
            }
            let record = self
                .tx
                .peek::<Resource>(&id)
                .filter(|record| record.is_live());
            self.released.extend(owner.filter(|_| record.is_none()));
            let is_passed =
                |r: &Row<Resource>| r.is_serving(self.tx) && !Precedence::holds_back(self.tx, &id);
            if self.tx.count::<Precedence>() > 0 && record.is_none_or(is_passed) {
                (self.released).extend(Precedence::lift(self.tx, self.stack.id, id)?);
            }
        }
        Ok(())
    }

    /// Removes a record if it is a leftover that is free to go, and tells whether that takes a
    /// delete.
    fn remove(&mut self, id: &ResourceId) -> Result<bool, Error> {
        if self.tx.peek::<IdList>(id).is_some() && Requirements::users(self.tx, id).next().is_none()
        {
            self.released.extend(Requirements::of(self.tx, id));
            self.tx.erase::<Requirements>(id)?;
            return self.tx.erase::<IdList>(id).map(|_| false);
        }
        let idle_leftover = |view: &View| {
            let record = view.get::<Resource>(id);
            record.filter(|r| r.is_live() && !r.is_busy() && !r.is_serving(view))
        };
        let mut merges = identity::Merges::default();
        if idle_leftover(self.tx).is_none() || !self.merge_aliases(id, &mut merges)? {
            return Ok(false);
        }
        merges.finish(self.tx)?;
        let is_unused = Requirements::users(self.tx, id).next().is_none()
            && !Precedence::holds_back(self.tx, id);
        let Some(record) = idle_leftover(self.tx).filter(|r| is_unused || !r.may_have_object())
        else {
            return Ok(false);
        };
        if record.state == Phase::INIT_COMPLETE {
            return self.tx.erase::<Resource>(id).map(|_| false);
        }
        if record.notes.kind != Kind::Host {
            return self.remove_own(&record).map(|()| false);
        }
        let creating = self.request.creating.get(record.resolved());
        let reason = match (Disposal::of(self.tx, &self.request, &record), creating) {
            (Disposal::Forget(reason), _) => reason,
            (Disposal::Retain, None) => "retained",
            (Disposal::Delete, None | Some(Creating::ToDelete)) => {
                return self.queue_delete(id).map(|()| true);
            }
            (Disposal::Spare, _) | (Disposal::Retain | Disposal::Delete, Some(_)) => {
                return Ok(false);
            }
        };
        self.released.extend(Requirements::of(self.tx, id));
        Resource::clone(&record).enter(self.tx, Phase::DELETE_COMPLETE, reason)?;
        Ok(false)
    }

    /// Removes an unused leftover that the engine serves. An owner lets what is inside it go, and is in
    /// progress until all of that has.
    fn remove_own(&mut self, record: &Resource) -> Result<(), Error> {
        let reason = match Disposal::of(self.tx, &self.request, record) {
            Disposal::Spare => return Ok(()),
            Disposal::Retain => "retained",
            Disposal::Delete | Disposal::Forget(_) => "",
        };
        self.released.extend(Requirements::of(self.tx, &record.id));
        self.tx.erase::<Requirements>(&record.id)?;
        let is_empty = self
            .tx
            .lookup(Resource::LIVE_BY_OWNER, &record.id)
            .next()
            .is_none();
        match (is_empty, record.state) {
            (true, _) => record
                .clone()
                .enter(self.tx, Phase::DELETE_COMPLETE, reason)
                .map(drop),
            (false, Phase::DELETE_IN_PROGRESS) => Ok(()),
            (false, _) => record
                .clone()
                .enter(self.tx, Phase::DELETE_IN_PROGRESS, "")
                .map(drop),
        }
    }

    pub(in crate::stack::converge) fn queue_delete(
        &mut self,
        id: &ResourceId,
    ) -> Result<(), Error> {
        let (record, values) = (referred::<Resource>(self.tx, id)?, referred(self.tx, id)?);
        let mut action = Action::new(
            self.tx,
            &self.stack,
            ActionKind::Delete,
            &record,
            Some(&values),
        )?;
        action.inputs.traits.deletion_policy = record.policy_in_force(self.tx);
        queue::push(self.tx, action)
    }
}

/// What a record requires of `ids`, which is sorted.
fn edges_among(view: &View, id: &ResourceId, ids: &[ResourceId]) -> Vec<Edge> {
    let Some(row) = view.peek::<Requirements>(id) else {
        return Vec::new();
    };
    let edges = row.all().into_iter().filter_map(|required| {
        let has = |list: &[ResourceId]| list.binary_search(&required).is_ok();
        Some(Edge {
            to: ids.binary_search(&required).ok()?,
            // A list may have holders that stay, so a cycle is cut where it is held.
            is_declared: has(&row.settled)
                || has(&row.pending)
                || has(&row.inside)
                || view.peek::<IdList>(id).is_some(),
        })
    });
    edges.collect()
}

/// Names a leftover that stays because a resource of the template holds its id.
fn note_on_kept(view: &View, found: &[Row<Resource>]) -> SmolStr {
    let kept = found
        .iter()
        .filter_map(|record| view.peek::<Resource>(&record.id));
    let mut notes = kept.filter(|record| record.is_live()).filter_map(|record| {
        let users = Requirements::users(view, &record.id).flat_map(|id| IdList::expand(view, id));
        let mut users = users.filter_map(|id| view.peek(&id));
        let user: &Row<Resource> = users.find(|user: &&Row<Resource>| user.is_serving(view))?;
        let (name, user) = (short(&record.name), short(&user.name));
        Some(format_smolstr!(
            "an object of {name:?} is kept, since {user:?} holds its id"
        ))
    });
    notes.next().unwrap_or_default()
}
