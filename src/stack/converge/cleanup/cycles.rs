//! Breaks cycles of uses among leftovers, so that no delete waits for itself.
//!
//! The objects of a cycle are relinked as a chain, in which each object uses the next. The chain
//! follows the dependencies that templates declared, so the edges that are dropped come from
//! literal ids. Every object keeps using all that the cycle used outside itself.

use std::collections::{BTreeMap, BTreeSet};

use crate::Error;
use crate::stack::converge::gate::{self, Fate, Hold};
use crate::stack::converge::traversal::Traversal;
use crate::stack::model::{Edges, Link, Subject, UseId, UseNode};
use crate::stack::template::{cycles, mark_reachable, post_order};
use crate::stack::{ObjectId, Resource};
use crate::store::{Row, View};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Vertex {
    Object(Subject),
    Node(UseId),
}

/// The graph of a tree's listed objects, and of the use nodes that they reach.
#[derive(Default)]
struct Graph {
    vertices: Vec<Vertex>,
    indexes: BTreeMap<Vertex, usize>,
    edges: Vec<Vec<usize>>,
    /// The edges, without those that come from literal ids.
    declared: Vec<Vec<usize>>,
}

impl Traversal<'_, '_> {
    /// Breaks every cycle that no remaining object can reach.
    pub(super) fn cut_cycles(&mut self, leftovers: &[Row<Resource>]) -> Result<(), Error> {
        let view = &**self.tx;
        let is_waiting = |record: &&Row<Resource>| match gate::fate(view, &self.request, record) {
            Fate::Hold(hold) => hold == Hold::Used,
            _ => true,
        };
        let going = (leftovers.iter().filter(is_waiting)).map(|record| record.object());
        let mut going = BTreeMap::from_iter(going.map(|id| (Subject::from(id), id)));
        going.retain(|_, id| !Resource::of_object(view, *id).any(|record| record.is_serving(view)));
        let graph = Graph::of(view, self.records().filter(|record| record.is_live()));
        let object_at = |index: &usize| match graph.vertices[*index] {
            Vertex::Object(subject) => Some(going.get(&subject).copied()),
            Vertex::Node(_) => None,
        };
        let mut seen = vec![false; graph.vertices.len()];
        let staying = (0..seen.len()).filter(|index| object_at(index) == Some(None));
        mark_reachable(&graph.edges, staying.collect(), &mut seen);
        let mut rank = vec![0; seen.len()];
        for (at, index) in post_order(&graph.declared).into_iter().enumerate() {
            rank[index] = at;
        }
        for mut cycle in cycles(&graph.edges, &mut seen) {
            cycle.sort_by_key(|index| rank[*index]);
            let objects = cycle.iter().filter_map(object_at).flatten();
            self.relink_as_chain(objects.collect(), graph.exits(&cycle))?;
        }
        Ok(())
    }

    /// Relinks `objects` so that each uses only its predecessor and the targets of `exits`.
    fn relink_as_chain(&mut self, objects: Vec<ObjectId>, exits: Edges) -> Result<(), Error> {
        let beyond =
            (!exits.is_empty()).then(|| UseNode::share(self.tx, Subject::BEYOND_CYCLE, exits));
        let (beyond, mut last, mut replaced) = (beyond.transpose()?, None, Vec::new());
        for id in objects {
            let records = Vec::from_iter(Resource::of_object(self.tx, id).map(|record| record.id));
            let held = (records.iter()).flat_map(|record| UseNode::held_by(self.tx, *record));
            let held = Vec::from_iter(held.map(|node| node.id));
            let Some(holder) = records.first() else {
                continue;
            };
            let edges = (beyond.into_iter().chain(last)).map(|node| (node, Link::Order));
            UseNode::hold(self.tx, holder, id.into(), edges.collect())?;
            let node = UseNode::current(self.tx, holder, id.into());
            replaced.extend(held.into_iter().filter(|old| Some(*old) != node));
            last = Some(node.unwrap_or(UseId::bare(id)));
            self.released.push_back(id);
        }
        self.release_uses(replaced)
    }
}

impl Graph {
    fn of<'a>(view: &View, records: impl Iterator<Item = &'a Row<Resource>>) -> Self {
        let mut graph = Self::default();
        for record in records {
            let object = graph.add_vertex(Vertex::Object(record.object().into()));
            UseNode::held_by(view, record.id).for_each(|node| graph.add_edges(object, node));
        }
        let mut next = 0;
        while let Some(&vertex) = graph.vertices.get(next) {
            if let Vertex::Node(id) = vertex {
                view.peek::<UseNode>(&id)
                    .inspect(|node| graph.add_edges(next, node));
                if let Some(&object) = graph.indexes.get(&Vertex::Object(id.subject())) {
                    graph.edges[next].push(object);
                    graph.declared[next].push(object);
                }
            }
            next += 1;
        }
        graph
    }

    fn add_vertex(&mut self, vertex: Vertex) -> usize {
        *self.indexes.entry(vertex).or_insert_with(|| {
            self.vertices.push(vertex);
            self.edges.push(Vec::new());
            self.declared.push(Vec::new());
            self.vertices.len() - 1
        })
    }

    fn add_edges(&mut self, from: usize, node: &UseNode) {
        for (target, _) in &node.edges {
            let to = self.add_vertex(Vertex::Node(*target));
            self.edges[from].push(to);
            self.declared[from].extend((node.id.subject() != Subject::LITERAL_IDS).then_some(to));
        }
    }

    /// The edges that leave a cycle.
    fn exits(&self, cycle: &[usize]) -> Edges {
        let inside = BTreeSet::from_iter(cycle);
        let targets = cycle.iter().flat_map(|index| &self.edges[*index]);
        let outside = targets.filter(|to| !inside.contains(to));
        let exits = outside.map(|to| match self.vertices[*to] {
            Vertex::Object(subject) => UseId::bare(subject),
            Vertex::Node(id) => id,
        });
        exits.map(|node| (node, Link::Order)).collect()
    }
}
