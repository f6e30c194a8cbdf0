//! Turning stored requirements into uses.
//!
//! Every requirement becomes a use, and a record that required an owner uses everything beneath the
//! owner. A member whose node is done has completed, so it then gets the uses that a completion
//! gives in the current format.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use super::rows::{IdList, Precedence, Requirements};
use crate::Error;
use crate::stack::converge::traversal::Traversal;
use crate::stack::data::Data;
use crate::stack::model::{Link, Member, Object, TemplateItem, UseId, UseNode, erase_owned};
use crate::stack::template::{owner_of, owners_of, post_order};
use crate::stack::{Action, ActionKind, Progress, Resource, ResourceId, StackId};
use crate::store::{Row, Transaction, View};

pub(super) fn convert(traversal: &mut Traversal<'_, '_>) -> Result<(), Error> {
    let stack = traversal.stack.id;
    let records = Vec::from_iter(Resource::in_tree(traversal.tx, stack).cloned());
    let live = records.iter().filter(|record| record.is_live());
    let live =
        Vec::from_iter(live.filter(|record| Object::get(traversal.tx, record.object()).is_some()));
    from_requirements(traversal.tx, &live)?;
    keep_held_ids(traversal.tx, &live)?;
    let lists = traversal
        .tx
        .rows::<IdList>()
        .filter(|list| list.stack == stack);
    for id in Vec::from_iter(
        lists
            .map(|list| list.id)
            .chain(records.iter().map(|record| record.id)),
    ) {
        traversal.tx.erase::<Requirements>(&id)?;
        traversal.tx.erase::<IdList>(&id)?;
    }
    erase_owned::<Precedence, _, _>(traversal.tx, &stack)?;

    let view = &**traversal.tx;
    let members = Member::in_tree(view, stack);
    let mut not_done =
        BTreeMap::from_iter(members.map(|member| (member.name().clone(), member.slot)));
    complete(traversal, &SmolStr::default(), &mut |name| {
        _ = not_done.remove(name)
    })?;
    (not_done.into_values()).for_each(|slot| _ = traversal.dirty.insert(traversal.tx, slot));
    in_flight(traversal)
}

/// Creates a use node from each record's requirements. `records` must be sorted by id.
fn from_requirements(tx: &mut Transaction<'_>, records: &[&Row<Resource>]) -> Result<(), Error> {
    let index = |id: &ResourceId| records.binary_search_by_key(id, |record| record.id).ok();
    let required = Vec::from_iter(records.iter().map(|record| {
        let stored = tx.peek::<Requirements>(&record.id).into_iter();
        let stored = stored.flat_map(|stored| stored.settled.iter().chain(&stored.pending));
        let earlier = tx.peek::<Precedence>(&(record.stack, record.id));
        let inside = tx
            .lookup(Resource::LIVE_BY_OWNER, &record.id)
            .map(|inner| &inner.id);
        let all = stored
            .chain(earlier.into_iter().flat_map(|earlier| &earlier.before))
            .chain(inside);
        Vec::from_iter(all.filter_map(index))
    }));
    let mut links = Links::default();
    for at in post_order(&required) {
        // An edge that closes a cycle has no target node yet, so it points at the bare object.
        let edges = required[at].iter().map(|next| {
            let subject = records[*next].object().into();
            let node = UseNode::current(tx, &records[*next].id, subject);
            (
                node.unwrap_or(UseId::bare(subject)),
                links.between(tx, records[at], records[*next]),
            )
        });
        let edges = edges.collect();
        UseNode::hold(tx, &records[at].id, records[at].object().into(), edges)?;
    }
    Ok(())
}

/// What each name reads from its dependencies, in either of the stack's templates. Format 2 did not
/// store this. It matters because an object that only waited for another must not be updated when
/// the other is lost.
#[derive(Default)]
struct Links(BTreeMap<SmolStr, BTreeMap<SmolStr, Link>>);

impl Links {
    fn between(&mut self, view: &View, user: &Resource, used: &Resource) -> Link {
        if used.notes.owner == Some(user.id) {
            return Link::Values;
        }
        // In format 2, a record also had its owners' requirements.
        let mut paths = owners_of(&user.name).chain([user.path()]);
        let sibling = paths.find(|path| owner_of(path) == owner_of(&used.name));
        let link = sibling.and_then(|path| {
            let of_path = (self.0.entry(path.into()))
                .or_insert_with_key(|path| Self::of(view, user.stack, path));
            of_path.get(&used.name).copied()
        });
        // The requirement may come from a template that is gone.
        link.unwrap_or(Link::Id)
    }

    fn of(view: &View, stack: StackId, path: &SmolStr) -> BTreeMap<SmolStr, Link> {
        let current = Member::of(view, stack, path).map(|member| &**member);
        let mut links = BTreeMap::new();
        for member in current
            .into_iter()
            .chain(Member::previous(view, stack, path))
        {
            let awaited = (member.definition.requires.iter()).map(|name| (name, Link::Order));
            let read = member
                .definition
                .references()
                .map(|(name, reads_attribute)| {
                    (
                        name,
                        if reads_attribute {
                            Link::Values
                        } else {
                            Link::Id
                        },
                    )
                });
            for (name, link) in awaited.chain(read) {
                let strongest = links.entry(name.clone()).or_insert(link);
                *strongest = link.max(*strongest);
            }
        }
        links
    }
}

/// Restores the ids in the values of failed actions. Format 2 did not keep those values, but did
/// keep the records whose ids they contained.
fn keep_held_ids(tx: &mut Transaction<'_>, records: &[&Row<Resource>]) -> Result<(), Error> {
    let mut lists = BTreeMap::new();
    for record in records {
        let is_complete = record.state.progress == Progress::Complete && record.is_serving(tx);
        let ids = if is_complete {
            Vec::new()
        } else {
            held_ids(tx, &record.id, &mut lists)
        };
        if !ids.is_empty() {
            Object::change(tx, record.object(), |object| object.attempted.extend(ids))?;
        }
    }
    Ok(())
}

fn held_ids(view: &View, holder: &ResourceId, lists: &mut BTreeMap<ResourceId, Data>) -> Vec<Data> {
    let held = view
        .peek::<Requirements>(holder)
        .into_iter()
        .flat_map(|stored| &stored.held);
    let ids = held.filter_map(|id| {
        if view.peek::<IdList>(id).is_none() {
            return Some(Data::text(Object::of(view, id)?.physical_id.clone()?));
        }
        if !lists.contains_key(id) {
            // Nested lists are skipped. They are rare, and their ids are among the values that were
            // applied.
            let stored = view
                .peek::<Requirements>(id)
                .into_iter()
                .flat_map(|stored| &stored.held);
            let inside = stored.filter_map(|id| Object::of(view, id)?.physical_id.clone());
            lists.insert(*id, Data::list(inside.map(Data::text)));
        }
        lists.get(id).cloned()
    });
    ids.collect()
}

/// Gives current-format uses to one stack's members whose nodes are done, and calls `on_done` with
/// each name.
fn complete(
    traversal: &mut Traversal<'_, '_>,
    owner: &SmolStr,
    on_done: &mut dyn FnMut(&SmolStr),
) -> Result<(), Error> {
    let members = match traversal.member(owner) {
        Some(owner) => Vec::from_iter(owner.inside(traversal.tx).cloned()),
        None => Vec::from_iter(Member::in_root(traversal.tx, traversal.stack.id).cloned()),
    };
    let index = |name: &SmolStr| {
        members
            .binary_search_by(|member| member.name().cmp(name))
            .ok()
    };
    let indexes = |member: &Row<Member>| {
        member
            .definition
            .requires
            .iter()
            .filter_map(index)
            .collect()
    };
    for at in post_order(&Vec::from_iter(members.iter().map(indexes))) {
        let member = &members[at];
        let is_open = traversal.notes(member.name()).inside.is_some();
        let record = member
            .serving
            .and_then(|id| traversal.tx.get::<Resource>(&id));
        let Some(record) =
            record.filter(|record| record.is_live() && (is_open || !traversal.is_pending(member)))
        else {
            continue;
        };
        on_done(member.name());
        if record.notes.kind.is_owner() {
            traversal.release_uses_of(&record.id)?;
            traversal.replace_surroundings(member, &record)?;
            if member.name().len() > owner.len() {
                complete(traversal, member.name(), on_done)?;
            }
        } else if Object::get(traversal.tx, record.object()).is_some() {
            traversal.replace_uses(member, &record)?;
        }
    }
    Ok(())
}

/// Adds the uses of the running traversal's creates and updates, so that a successful report keeps
/// only those uses.
fn in_flight(traversal: &mut Traversal<'_, '_>) -> Result<(), Error> {
    let (stack, own) = (traversal.stack.id, traversal.stack.traversal);
    let actions = traversal
        .tx
        .lookup(Action::IN_FLIGHT, &stack)
        .filter(|action| {
            action.traversal == own
                && matches!(action.kind(), ActionKind::Create | ActionKind::Update)
        });
    for action in Vec::from_iter(
        actions
            .take_while(|_| traversal.stack.state.is_in_progress())
            .cloned(),
    ) {
        let member = Member::of(traversal.tx, stack, &action.name).cloned();
        if let Some((member, record)) = member.zip(traversal.tx.get::<Resource>(&action.resource)) {
            traversal.add_uses(&member, &record)?;
        }
    }
    Ok(())
}
