//! Finds literal ids: physical ids of leftovers that appear in another object's values without a
//! reference. As a last safeguard, cleanup counts each match as a use.

use std::collections::{BTreeMap, HashMap};

use crate::Error;
use crate::stack::converge::traversal::Traversal;
use crate::stack::data::{Found, IdSearch, is_small_number};
use crate::stack::model::{Edges, Link, Object, Subject, UseId, UseNode};
use crate::stack::template::Kind;
use crate::stack::{Action, Resource, ResourceId};
use crate::store::{Row, Transaction, View};

/// The leftovers that share one physical id.
#[derive(Default)]
struct IdGroup {
    objects: Vec<Subject>,
    /// Whether a match probably means something else, such as a size, a port or a serving object
    /// with the same id. Such a match orders deletes, but never keeps an object for good.
    is_vague: bool,
    /// The use node that leads to all of `objects`. It is created on first use.
    node: Option<UseId>,
}

#[derive(Default)]
struct LiteralIds {
    search: IdSearch,
    sought: Vec<IdGroup>,
    /// The use node for each large value, keyed by the value's index and by whether its reader
    /// stays.
    parts: HashMap<(usize, bool), Option<UseId>>,
}

impl Traversal<'_, '_> {
    /// Makes each listed object use the leftovers whose ids appear in its values. The values of
    /// in-flight and failed actions count too. `leftovers` must be sorted by id.
    pub(super) fn hold_literal_ids(&mut self, leftovers: &[Row<Resource>]) -> Result<(), Error> {
        let (view, stack) = (&**self.tx, self.stack.id);
        let stays = |id| (leftovers.binary_search_by_key(&id, |left| left.id)).is_err();
        let listed =
            (self.records()).filter(|record| record.is_live() && record.notes.kind == Kind::Host);
        let listed = Vec::from_iter(listed.filter_map(|record| {
            let object = Object::get(view, record.object()).filter(|object| object.may_exist())?;
            Some((record.id, object.clone(), stays(record.id)))
        }));
        let actions = view.lookup(Action::IN_FLIGHT, &stack).cloned();
        let in_flight = BTreeMap::from_iter(actions.map(|action| (action.resource, action)));
        let mut literals = LiteralIds::new(&listed);
        for (record, object, stays) in &listed {
            let coming = in_flight.get(record).map(|action| action.inputs.values());
            let values = object.inputs.values().chain(&object.attempted);
            let mut found = (literals.search).search(values.chain(coming.into_iter().flatten()));
            let earlier = UseNode::current(self.tx, record, Subject::LITERAL_IDS);
            if found.ids.is_empty() && found.parts.is_empty() && earlier.is_none() {
                continue;
            }
            literals.drop_known_uses(self.tx, record, object, &mut found);
            let edges = literals.edges(self.tx, &found, *stays)?;
            match edges.is_empty() {
                true => self.release_uses(Vec::from_iter(earlier))?,
                false => {
                    UseNode::hold(self.tx, record, Subject::LITERAL_IDS, edges)?;
                    self.keep_newest_uses(record, Subject::LITERAL_IDS)?;
                }
            }
        }
        Ok(())
    }
}

impl LiteralIds {
    fn new(listed: &[(ResourceId, Row<Object>, bool)]) -> Self {
        let mut literals = Self::default();
        let Self { search, sought, .. } = &mut literals;
        let identified = |wanted: bool| {
            let chosen = listed.iter().filter(move |(.., stays)| *stays == wanted);
            chosen.filter_map(|(_, object, _)| Some((object, object.physical_id.as_ref()?)))
        };
        for (object, id) in identified(false) {
            let index = search.add(id);
            sought.resize_with(sought.len().max(index + 1), IdGroup::default);
            sought[index].objects.push(object.id.into());
            sought[index].is_vague = is_small_number(id);
        }
        for index in identified(true).filter_map(|(_, id)| search.index_of(id)) {
            sought[index].is_vague = true;
        }
        for of_id in sought {
            of_id.objects.sort_unstable();
        }
        literals
    }

    /// Removes from `found` the object's own id, and the ids that came from references, which
    /// already count as uses.
    fn drop_known_uses(
        &self,
        view: &View,
        record: &ResourceId,
        object: &Object,
        found: &mut Found,
    ) {
        let held = UseNode::held_by(view, *record)
            .filter(|node| node.id.subject() != Subject::LITERAL_IDS);
        let used = (held.flat_map(|node| &node.edges)).map(|(target, _)| target.subject());
        let mut used = Vec::from_iter(used.chain([object.id.into()]));
        used.sort_unstable();
        let is_known_use = |index: &usize| {
            let objects = &self.sought[*index].objects;
            let mut lists = [objects, &used];
            lists.sort_by_key(|list| list.len());
            (lists[0].iter()).any(|subject| lists[1].binary_search(subject).is_ok())
        };
        found.ids.retain(|index| !is_known_use(index));
        found.parts.retain(|index| {
            let part = &self.search.parts[*index];
            !(part.parts.is_empty()
                && part.ids.len() <= used.len()
                && part.ids.iter().all(is_known_use))
        });
    }

    fn edges(
        &mut self,
        tx: &mut Transaction<'_>,
        found: &Found,
        stays: bool,
    ) -> Result<Edges, Error> {
        let mut nodes = Vec::new();
        for index in &found.ids {
            let sought = &mut self.sought[*index];
            if stays && sought.is_vague {
                continue;
            }
            if sought.node.is_none() {
                let each =
                    (sought.objects.iter()).map(|object| (UseId::bare(*object), Link::Order));
                sought.node = join(tx, each.collect())?;
            }
            nodes.extend(sought.node);
        }
        for &index in &found.parts {
            if !self.parts.contains_key(&(index, stays)) {
                let edges = self.edges(tx, &self.search.parts[index].clone(), stays)?;
                self.parts.insert((index, stays), join(tx, edges)?);
            }
            nodes.extend(self.parts.get(&(index, stays)).copied().flatten());
        }
        Ok(nodes.into_iter().map(|node| (node, Link::Order)).collect())
    }
}

/// Returns a single node that leads to every target of `edges`, or `None` if there are no edges.
fn join(tx: &mut Transaction<'_>, edges: Edges) -> Result<Option<UseId>, Error> {
    match edges[..] {
        [] | [_] => Ok(edges.first().map(|(node, _)| *node)),
        _ => UseNode::share(tx, Subject::LITERAL_IDS, edges).map(Some),
    }
}
