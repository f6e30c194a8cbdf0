//! Builds nodes from the parser's output, and enforces the limits on depth and size.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use smol_str::SmolStr;

use super::cursor::ParseError;
use super::properties::{Properties, Tag};
use super::{scalar, tagged};
use crate::yaml::entries::Entries;
use crate::yaml::repeats::{Repeat, Segment};
use crate::yaml::{DocumentReader, Node, ReadFault};

const TAG_MISMATCH: &str = "a value does not fit its tag";

/// A scalar or an alias.
pub(super) struct Leaf<'a> {
    pub(super) content: Content<'a>,
    pub(super) properties: Properties<'a>,
    pub(super) offset: usize,
}

pub(super) enum Content<'a> {
    Bare(Cow<'a, str>),
    /// A scalar in quotes, or a block scalar.
    Quoted(Cow<'a, str>),
    Alias(&'a str),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    List,
    Map,
}

pub(super) struct Tree<'a, 'r> {
    reading: &'r mut DocumentReader,
    open: Vec<OpenCollection<'a>>,
    anchors: HashMap<&'a str, Anchored>,
    roots: Vec<Node>,
}

/// An anchored node, with the size, depth and repeats that each alias of it adds to the document.
#[derive(Clone)]
struct Anchored {
    node: Node,
    bytes: usize,
    depth: usize,
    repeats: Vec<Repeat>,
}

/// The state of the read at the start of a node.
#[derive(Clone, Copy)]
struct NodeStart<'a> {
    anchor: Option<&'a str>,
    offset: usize,
    bytes_left: usize,
    repeats: usize,
}

struct OpenCollection<'a> {
    collection: Collection,
    start: NodeStart<'a>,
    depth: usize,
}

enum Collection {
    List(Vec<Node>),
    Map(Entries, Option<Key>),
    /// Heat stores a `!!set` as the list of its keys. Keys and values alternate here.
    Set(Vec<Node>),
    /// Heat stores an `!!omap` or `!!pairs` as a list of `[key, value]`.
    Pairs(Vec<Node>),
    /// A map inside `Pairs`.
    Pair(Vec<Node>),
}

enum Key {
    Merge { offset: usize },
    Text { text: SmolStr, offset: usize },
}

impl<'a> Leaf<'a> {
    pub(super) fn empty(properties: Properties<'a>, offset: usize) -> Self {
        Self {
            content: Content::Bare("".into()),
            properties,
            offset,
        }
    }
}

impl<'a, 'r> Tree<'a, 'r> {
    pub(super) fn new(reading: &'r mut DocumentReader) -> Self {
        Self {
            reading,
            open: Vec::new(),
            anchors: HashMap::new(),
            roots: Vec::new(),
        }
    }

    pub(super) fn leaf(&mut self, leaf: Leaf<'a>) -> Result<(), ParseError> {
        let start = self.start(leaf.properties, leaf.offset);
        let added = match &leaf.content {
            Content::Bare(text) => self.scalar(text, true, leaf.properties.tag, start),
            Content::Quoted(text) => self.scalar(text, false, leaf.properties.tag, start),
            Content::Alias(name) if leaf.properties.is_empty() => self.alias(name, start),
            Content::Alias(_) => Err(invalid("an alias cannot have an anchor or a tag")),
        };
        added.map_err(|fault| ParseError(start.offset, fault))
    }

    pub(super) fn begin(
        &mut self,
        kind: Kind,
        properties: Properties<'a>,
        offset: usize,
    ) -> Result<(), ParseError> {
        let is_pair = matches!(self.innermost(), Some(Collection::Pairs(_)));
        let collection = match (kind, properties.tag.filter(|tag| *tag != Tag::NonSpecific)) {
            (Kind::Map, _) if is_pair => Collection::Pair(Vec::new()),
            (Kind::List, None | Some(Tag::List)) if !is_pair => Collection::List(Vec::new()),
            (Kind::List, Some(Tag::Pairs)) if !is_pair => Collection::Pairs(Vec::new()),
            (Kind::Map, None | Some(Tag::Map)) => Collection::Map(Entries::default(), None),
            (Kind::Map, Some(Tag::Set)) => Collection::Set(Vec::new()),
            _ => return Err(ParseError::invalid(offset, TAG_MISMATCH)),
        };
        if let Some(anchor) = properties.anchor {
            self.anchors.remove(anchor);
        }
        let start = self.start(properties, offset);
        self.open.push(OpenCollection {
            collection,
            start,
            depth: 0,
        });
        self.reading
            .check_depth(self.open.len())
            .map_err(|fault| ParseError(offset, fault))
    }

    pub(super) fn end(&mut self) -> Result<(), ParseError> {
        let Some(OpenCollection {
            collection,
            start,
            depth,
        }) = self.open.pop()
        else {
            return Ok(());
        };
        let node = match collection {
            Collection::List(items) | Collection::Pairs(items) | Collection::Pair(items) => {
                Ok(Node::List(items.into()))
            }
            Collection::Map(entries, _) => Ok(entries.finish()),
            Collection::Set(entries) => distinct_keys(entries),
        };
        let added = node.and_then(|node| self.complete(node, start, depth + 1));
        added.map_err(|fault| ParseError(start.offset, fault))
    }

    pub(super) fn into_roots(self) -> Vec<Node> {
        self.roots
    }

    fn start(&self, properties: Properties<'a>, offset: usize) -> NodeStart<'a> {
        NodeStart {
            anchor: properties.anchor,
            offset,
            bytes_left: self.reading.bytes_left,
            repeats: self.reading.repeats.count(),
        }
    }

    fn innermost(&mut self) -> Option<&mut Collection> {
        self.open.last_mut().map(|open| &mut open.collection)
    }

    fn scalar(
        &mut self,
        text: &str,
        is_bare: bool,
        tag: Option<Tag>,
        start: NodeStart<'a>,
    ) -> Result<(), ReadFault> {
        let is_resolved = tag.map_or(is_bare, |tag| {
            tag == Tag::NonSpecific && !(is_bare && text.is_empty())
        });
        let mut is_key = false;
        if let Some(Collection::Map(_, key @ None)) = self.innermost() {
            if is_resolved && text == "<<" || tag == Some(Tag::Merge) {
                *key = Some(Key::Merge {
                    offset: start.offset,
                });
                return Ok(());
            }
            is_key = true;
        }
        let node = match tag {
            Some(tag) if !is_resolved => {
                tagged::scalar(text, tag).ok_or_else(|| invalid(TAG_MISMATCH))?
            }
            _ if !is_resolved || is_key && self.reading.is_juju_dialect => text.into(),
            _ if self.reading.is_juju_dialect => scalar::bare_in_go(text),
            _ => scalar::bare(text),
        };
        self.complete(node, start, 0)
    }

    fn alias(&mut self, name: &str, start: NodeStart<'a>) -> Result<(), ReadFault> {
        let unknown = || invalid("an alias has no anchor before it, or is inside its own anchor");
        let anchored = self.anchors.get(name).cloned().ok_or_else(unknown)?;
        self.reading.spend(anchored.bytes)?;
        self.reading.check_depth(self.open.len() + anchored.depth)?;
        self.reading.repeats.add_copies(anchored.repeats);
        self.add(anchored.node, start, anchored.depth)
    }

    fn complete(
        &mut self,
        node: Node,
        start: NodeStart<'a>,
        depth: usize,
    ) -> Result<(), ReadFault> {
        self.reading.spend((self.reading.cost)(&node))?;
        if let Some(anchor) = start.anchor {
            let repeats = self.reading.repeats.since(start.repeats).to_vec();
            self.reading
                .spend(repeats.iter().map(Repeat::bytes).sum())?;
            let bytes = start.bytes_left - self.reading.bytes_left;
            self.anchors.insert(
                anchor,
                Anchored {
                    node: node.clone(),
                    bytes,
                    depth,
                    repeats,
                },
            );
        }
        self.add(node, start, depth)
    }

    fn add(&mut self, node: Node, start: NodeStart<'a>, depth: usize) -> Result<(), ReadFault> {
        let Some(open) = self.open.last_mut() else {
            self.roots.push(node);
            return Ok(());
        };
        open.depth = open.depth.max(depth);
        let (items, item) = match &mut open.collection {
            Collection::List(items) | Collection::Set(items) | Collection::Pair(items) => {
                (items, node)
            }
            Collection::Pairs(items) => {
                (items, as_pair(node).ok_or_else(|| invalid(TAG_MISMATCH))?)
            }
            Collection::Map(entries, key) => {
                return match key.take() {
                    None => {
                        let text = Entries::key(&node).map_err(invalid)?;
                        *key = Some(Key::Text {
                            text,
                            offset: start.offset,
                        });
                        Ok(())
                    }
                    Some(Key::Text { text, offset }) => {
                        entries.insert(text, offset, node, start.repeats, self.reading)
                    }
                    Some(Key::Merge { offset }) if Entries::can_merge(&node) => {
                        entries.merge(offset, &node, start.repeats, self.reading)
                    }
                    Some(Key::Merge { .. }) => Err(invalid("`<<` takes a map, or a list of maps")),
                };
            }
        };
        self.reading
            .nest_repeats(start.repeats, || Segment::Index(items.len()))?;
        items.push(item);
        Ok(())
    }
}

fn invalid(reason: &str) -> ReadFault {
    ReadFault::Invalid(reason.into())
}

fn distinct_keys(entries: Vec<Node>) -> Result<Node, ReadFault> {
    let (mut seen, mut keys) = (HashSet::new(), Vec::new());
    for key in entries.into_iter().step_by(2) {
        if seen.insert(Entries::key(&key).map_err(invalid)?) {
            keys.push(key);
        }
    }
    Ok(Node::List(keys.into()))
}

/// An item of an `!!omap` is still a map if it came through an alias.
fn as_pair(node: Node) -> Option<Node> {
    match (node.items(), node.entries()) {
        (Some([_, _]), _) => Some(node),
        (_, Some([(key, value)])) => Some(Node::from_iter([key.as_str().into(), value.clone()])),
        _ => None,
    }
}
