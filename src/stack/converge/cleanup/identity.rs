//! A type and a physical id name one object, however many records have them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::Error;
use crate::stack::converge::update::node::UpdateNode;
use crate::stack::model::held::{IdList, IdSearch};
use crate::stack::model::requirements::Requirements;
use crate::stack::model::rows::{debug_as_key, erase_owned, referred};
use crate::stack::model::template::member::Member;
use crate::stack::model::template::slots::{SetKind, SlotSet};
use crate::stack::template::Kind;
use crate::stack::template::owned::owners_of;
use crate::stack::{Action, ActionId, Phase, Resource, ResourceId, ResourceValues, StackId};
use crate::store::{Index, Indexes, Record, Revision, Row, Transaction, View};

pub(crate) const TAKEN_OVER: &str = "another record has its object";

/// A host that gives every object the same id must not make each report cost them all.
const MOST_ALIASES: usize = 16;

/// An object that was deleted while creates were in flight. One of those may have been answered
/// with it just before.
#[derive(PartialEq, Serialize, Deserialize)]
pub(in crate::stack) struct Tombstone {
    stack: StackId,
    /// The delete, which is all that tells tombstones apart in `Debug`.
    action: ActionId,
    resource_type: SmolStr,
    physical_id: SmolStr,
    /// No action from this one on overlapped the delete.
    next_action: ActionId,
}

impl Tombstone {
    const BY_OBJECT: Index<Self, (StackId, SmolStr)> =
        Index::new("object", |row| (row.stack, row.physical_id.clone()));

    /// Called when a delete is reported.
    pub(in crate::stack::converge) fn leave(
        tx: &mut Transaction<'_>,
        delete: &Action,
    ) -> Result<(), Error> {
        match &delete.physical_id {
            Some(id) if any_create_in_flight(tx, &delete.stack) => tx.write(Self {
                stack: delete.stack,
                action: delete.id,
                resource_type: delete.resource_type.clone(),
                physical_id: id.clone(),
                next_action: ActionId::next(tx),
            }),
            _ => Ok(()),
        }
    }

    /// Called when a create is reported.
    pub(in crate::stack::converge) fn purge(
        tx: &mut Transaction<'_>,
        stack: &StackId,
    ) -> Result<(), Error> {
        if tx.count::<Self>() == 0 || any_create_in_flight(tx, stack) {
            return Ok(());
        }
        erase_owned::<Self, _, _>(tx, stack)
    }
}

impl Record for Tombstone {
    const TABLE: &'static str = "orchstate.tombstones";
    const PRIVATE: bool = true;
    type Key = (StackId, ActionId);

    fn key(&self) -> Self::Key {
        (self.stack, self.action)
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_OBJECT);
    }
}

debug_as_key!(Tombstone);

fn any_create_in_flight(view: &View, stack: &StackId) -> bool {
    view.lookup(Action::CREATING, stack).next().is_some()
}

/// The record under which an object is being deleted, or is about to be.
pub(in crate::stack::converge) fn being_deleted(
    view: &View,
    record: &Resource,
    values: &ResourceValues,
) -> Option<ResourceId> {
    let mut deletes = view.lookup(
        Action::DELETING,
        &(record.stack, values.physical_id.clone()?),
    );
    let delete = deletes.find(|delete| delete.resource_type == *record.resolved());
    delete.map(|delete| delete.resource)
}

/// Whether a delete of the object that a create gave may have come after it.
pub(in crate::stack::converge) fn is_in_doubt(
    view: &View,
    create: &Action,
    record: &Resource,
    values: &ResourceValues,
) -> bool {
    let overlaps = |id: &SmolStr| {
        (view.lookup(Tombstone::BY_OBJECT, &(record.stack, id.clone())))
            .any(|row| row.resource_type == *record.resolved() && create.id < row.next_action)
    };
    being_deleted(view, record, values).is_some() || values.physical_id.iter().any(overlaps)
}

/// Whether an earlier object with a record's id went missing.
pub(in crate::stack::converge) fn was_lost(view: &View, record: &Resource) -> bool {
    let values = view.peek::<ResourceValues>(&record.id);
    values
        .and_then(|values| values.physical_id.as_ref())
        .is_some_and(|id| {
            let named = ResourceValues::with_physical_id(view, record.stack, id)
                .rev()
                .take(MOST_ALIASES);
            named
                .filter_map(|values| view.peek::<Resource>(&values.resource))
                .any(|other| other.missing)
        })
}

/// Tells the other records of an object what it has just been given, so that none of them is
/// taken for unchanged. If one template gives two names the same object, the first keeps its own
/// values, or the two would take turns to update it for ever.
pub(in crate::stack::converge) fn share_values(
    tx: &mut Transaction<'_>,
    record: &Resource,
    values: &ResourceValues,
    claimed: Revision,
    is_own: bool,
) -> Result<(), Error> {
    let aliases = record.aliases(tx).rev().take(MOST_ALIASES);
    let is_done = |alias: &Resource| {
        let pending = SlotSet::of(alias.stack, SetKind::Pending);
        // What is in a nested stack has no node until that is opened.
        let is_yet_to_open = |owner: &Row<Member>| {
            pending.contains(tx, owner.slot) && UpdateNode::notes(tx, owner).inside.is_none()
        };
        let mut owners =
            owners_of(&alias.name).filter_map(|path| Member::of(tx, alias.stack, &path.into()));
        Member::of(tx, alias.stack, &alias.name)
            .is_some_and(|m| m.serving == Some(alias.id) && !pending.contains(tx, m.slot))
            && !owners.any(is_yet_to_open)
    };
    let aliases = aliases.filter(|alias| !(is_own && is_done(alias)));
    for alias in aliases.map(|alias| alias.id).collect::<Vec<_>>() {
        let theirs = referred::<ResourceValues>(tx, &alias)?;
        // Of two actions that overlapped, nobody knows which the object has seen last.
        let may_differ = theirs.modified_revision() > claimed && theirs.inputs != values.inputs;
        if may_differ {
            change_values(tx, &record.id, |own| own.is_outdated = true)?;
        }
        change_values(tx, &alias, |theirs| {
            theirs.is_outdated |= may_differ;
            theirs.inputs.properties = values.inputs.properties.clone();
            theirs.inputs.metadata = values.inputs.metadata.clone();
            theirs.secrecy = theirs.secrecy.max(values.secrecy);
        })?;
        let held = IdSearch::default().hold(tx, record.stack, &values.inputs, &[record.id])?;
        Requirements::change(tx, alias, |row| row.held.extend(held))?;
    }
    Ok(())
}

/// Notes that a record's object is gone. One of its other records may have made it again since the
/// host looked, so those are only put in doubt.
pub(in crate::stack::converge) fn lose(
    tx: &mut Transaction<'_>,
    record: &Resource,
) -> Result<(), Error> {
    let aliases = record.aliases(tx).rev().take(MOST_ALIASES);
    for alias in aliases.map(|alias| alias.id).collect::<Vec<_>>() {
        change_values(tx, &alias, |values| values.is_in_doubt = true)?;
    }
    outdate_holders(tx, record.stack, &record.id)
}

/// An object that is made again may get the same id, which would leave its users unchanged.
pub(in crate::stack::converge) fn outdate_holders(
    tx: &mut Transaction<'_>,
    stack: StackId,
    lost: &ResourceId,
) -> Result<(), Error> {
    let mut search = IdSearch::default();
    let holders = Requirements::users(tx, lost).flat_map(|user| IdList::expand(tx, user));
    let holders = holders.filter(|user| {
        let values = tx
            .peek::<ResourceValues>(user)
            .filter(|values| !values.is_outdated && values.kind == Kind::Host);
        values.is_some_and(|v| search.held_in(tx, stack, &v.inputs).contains(lost))
    });
    (holders.collect::<Vec<_>>().iter())
        .try_for_each(|id| change_values(tx, id, |values| values.is_outdated = true))
}

/// Forgets idle records without a delete, since `survivor` has their object. It takes over their
/// users and their age and, unless a template decides those, their policy and what they use.
pub(in crate::stack::converge) fn merge(
    tx: &mut Transaction<'_>,
    records: &[Row<Resource>],
    survivor: &Resource,
) -> Result<(), Error> {
    let mut merges = Merges::default();
    merges.add(tx, records, survivor)?;
    merges.finish(tx)
}

/// Several [merges](merge) whose users are rewritten together, since one user may require them all.
#[derive(Default)]
pub(super) struct Merges {
    survivors: BTreeMap<ResourceId, ResourceId>,
}

impl Merges {
    pub(super) fn add(
        &mut self,
        tx: &mut Transaction<'_>,
        records: &[Row<Resource>],
        survivor: &Resource,
    ) -> Result<(), Error> {
        let (is_serving, mut required) = (survivor.is_serving(tx), Vec::new());
        for record in records {
            let values = referred::<ResourceValues>(tx, &record.id)?;
            change_values(tx, &survivor.id, |survivor| {
                survivor.created_in = survivor.created_in.min(values.created_in);
                survivor.secrecy = survivor.secrecy.max(values.secrecy);
            })?;
            if !is_serving {
                required.extend(Requirements::of(tx, &record.id));
                let policy = record.policy_in_force(tx);
                tx.modify(&survivor.id, |survivor: &mut Resource| {
                    survivor.deletion_policy = survivor.deletion_policy.or_safer(policy);
                })?;
            }
            Resource::clone(record).enter(tx, Phase::DELETE_COMPLETE, TAKEN_OVER)?;
        }
        self.survivors
            .extend(records.iter().map(|record| (record.id, survivor.id)));
        Requirements::change(tx, survivor.id, |row| row.held.extend(required))
    }

    pub(super) fn finish(self, tx: &mut Transaction<'_>) -> Result<(), Error> {
        let users = self
            .survivors
            .keys()
            .flat_map(|id| Requirements::users(tx, id));
        BTreeSet::from_iter(users).into_iter().try_for_each(|user| {
            Requirements::change(tx, user, |row| {
                for id in row.lists().into_iter().flatten() {
                    *id = *self.survivors.get(id).unwrap_or(id);
                }
            })
        })
    }
}

fn change_values(
    tx: &mut Transaction<'_>,
    id: &ResourceId,
    change: impl FnOnce(&mut ResourceValues),
) -> Result<(), Error> {
    ResourceValues::change(tx, id, change)?;
    unsettle(tx, id)
}

fn unsettle(tx: &mut Transaction<'_>, id: &ResourceId) -> Result<(), Error> {
    let record = referred::<Resource>(tx, id)?;
    Member::unsettle(tx, record.stack, &record.name)
}
