//! Moving a group's removed names from its template to its record.

use std::collections::{BTreeMap, BTreeSet};

use smol_str::SmolStr;

use crate::Error;
use crate::stack::converge::traversal::Traversal;
use crate::stack::data::{self, is_small_number};
use crate::stack::model::{Member, MemberIds, NestedStack, Object, Previous, owned_by};
use crate::stack::template::{ID_OUTPUT, Kind, Removals, paths_under};
use crate::stack::upgrade::fields::StoredRemovals;
use crate::stack::{Operation, Progress, Resource, StackEvent, StackId};
use crate::store::{Row, View};

pub(super) fn convert(
    traversal: &mut Traversal<'_, '_>,
    records: &[Row<Resource>],
) -> Result<(), Error> {
    let (tx, stack) = (&mut *traversal.tx, traversal.stack.id);
    let request = &traversal.request;
    // A stack that has yet to complete its first template keeps no previous one.
    let is_first = traversal.stack.previous_template.is_none()
        && request.state.progress != Progress::Complete
        && matches!(
            request.state.operation,
            Operation::Create | Operation::Update
        );
    let history = IdHistory::of(tx, stack);
    for group in records
        .iter()
        .filter(|record| record.notes.kind == Kind::Group)
    {
        let Some(nested) = tx.get::<NestedStack>(&group.id) else {
            continue;
        };
        let key = (stack, group.name.clone());
        let of_group = |member: &Member| {
            let stored = member
                .removals
                .as_ref()
                .filter(|stored| stored.group == Some(group.id));
            stored.map(|stored| bound(tx, group, stored, &history))
        };
        let current = tx.peek::<Member>(&key).and_then(|member| of_group(member));
        let previous = tx.peek::<Previous<Member>>(&key);
        let (removed, proposed) = match previous.filter(|_| !traversal.request.is_rollback()) {
            Some(previous) => {
                let is_in_template = group.is_serving(tx);
                (
                    previous.part.as_ref().and_then(of_group),
                    is_in_template.then(|| current.unwrap_or_default()),
                )
            }
            None if is_first => (None, current),
            None => (current, None),
        };
        let members = tx.lookup(Resource::LIVE_BY_OWNER, &group.id);
        let members = Vec::from_iter(
            members.filter(|member| !traversal.request.is_reached() || member.is_serving(tx)),
        );
        let counted = |mut removals: Removals| {
            let mut names = BTreeSet::from_iter(members.iter().map(|member| member.name()));
            names.retain(|name| !removals.names.contains(*name));
            (removals.count, removals.largest) = (names.len(), names.len());
            removals
        };
        let removed = counted(removed.unwrap_or_default());
        let proposed = proposed
            .map(counted)
            .filter(|proposed| *proposed != removed);
        data::write(
            tx,
            NestedStack {
                removed,
                proposed,
                ..NestedStack::clone(&nested)
            },
        )?;
        let members = tx.lookup(Resource::LIVE_BY_OWNER, &group.id);
        let ids = members.filter_map(|member| Some((member.clone(), output_id(tx, member)?)));
        for (member, id) in Vec::from_iter(ids) {
            MemberIds::add(tx, group.id, member.name(), id)?;
        }
    }
    let members = Member::in_tree(tx, stack).filter(|member| member.removals.is_some());
    for member in Vec::from_iter(members.cloned()) {
        data::write(
            tx,
            Member {
                removals: None,
                ..Member::clone(&member)
            },
        )?;
    }
    for previous in Vec::from_iter(owned_by::<Previous<Member>, _, _>(tx, &stack).cloned()) {
        let mut previous = Previous::clone(&previous);
        previous
            .part
            .iter_mut()
            .for_each(|member| member.removals = None);
        data::write(tx, previous)?;
    }
    Ok(())
}

/// The id that a nested template's output gave a member.
fn output_id(view: &View, member: &Resource) -> Option<SmolStr> {
    let values = view
        .peek::<Object>(&member.id)
        .filter(|values| values.kind == Kind::Template)?;
    values.attributes.data().get(ID_OUTPUT)?.as_str().cloned()
}

/// The paths at which a stack's events show each physical id.
struct IdHistory(BTreeMap<SmolStr, BTreeSet<SmolStr>>);

impl IdHistory {
    fn of(view: &View, stack: StackId) -> Self {
        let mut paths = BTreeMap::<_, BTreeSet<_>>::new();
        for event in owned_by::<StackEvent, _, _>(view, &stack) {
            if let Some(id) = event.physical_id.clone().filter(|id| !is_small_number(id)) {
                paths.entry(id).or_default().insert(event.name.clone());
            }
        }
        Self(paths)
    }

    /// The members of a group that had this id, or contained a resource that had it.
    fn members<'a>(&'a self, group: &'a str, id: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let paths = self.0.get(id).into_iter();
        let paths = paths.flat_map(move |paths| paths.range(paths_under(group)));
        paths.filter_map(move |path| path.strip_prefix(group)?.split('/').nth(1))
    }
}

/// Binds the removal list's entries to the removed names. Format 2 did not record which id removed
/// which member. Entries that the events cannot explain are therefore given the remaining names, in
/// order.
fn bound(view: &View, group: &Resource, stored: &StoredRemovals, history: &IdHistory) -> Removals {
    let mut by_id = BTreeMap::new();
    for member in view.lookup(Resource::LIVE_BY_OWNER, &group.id) {
        let id = output_id(view, member)
            .or_else(|| view.peek::<Object>(&member.id)?.physical_id.clone());
        by_id.extend(id.zip(stored.names.get(member.name())));
    }
    let meant = |entry: &SmolStr| {
        let mut earlier = history.members(&group.name, entry);
        (stored.names.get(entry).or(by_id.get(entry).copied()))
            .or_else(|| earlier.find_map(|name| stored.names.get(name)))
    };
    let taken = BTreeSet::from_iter(stored.listed.iter().filter_map(meant));
    let mut spare = stored.names.iter().filter(|name| !taken.contains(name));
    let entries = stored.listed.iter().map(|entry| {
        let could_be_id = !is_small_number(entry);
        let name = meant(entry).or_else(|| could_be_id.then(|| spare.next()).flatten());
        (entry.clone(), name.cloned())
    });
    Removals {
        entries: entries.collect(),
        names: stored.names.clone(),
        ..Removals::default()
    }
}
