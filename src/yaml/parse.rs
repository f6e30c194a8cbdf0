//! From YAML's events to nodes.

use std::collections::HashMap;

use granit_parser::{Event, Marker, Options, Parser, ScalarStyle, Tag};
use smol_str::SmolStr;

use super::reading::{Entries, NO_TAGS};
use super::{Node, Number, ReadError, ReadFault, Reading, scalar};

pub(super) fn documents(
    text: &str,
    reading: &mut Reading,
    most: usize,
) -> Result<Vec<Node>, ReadError> {
    let mut options = Options::default();
    options.block_scalar_eof_without_line_feed = true;
    let mut tree = Tree {
        reading,
        open: Vec::new(),
        anchors: HashMap::new(),
        roots: Vec::new(),
        most,
    };
    for event in Parser::new_from_str_with_options(text, options) {
        let (event, span) =
            event.map_err(|error| at(error.marker(), ReadFault::Invalid(error.info())))?;
        tree.take(event).map_err(|fault| at(&span.start, fault))?;
    }
    Ok(tree.roots)
}

fn at(place: &Marker, fault: ReadFault) -> ReadError {
    ReadError {
        fault,
        line: place.line(),
        column: place.col() + 1,
        is_of_syntax: true,
    }
}

fn invalid(reason: &str) -> ReadFault {
    ReadFault::Invalid(reason.into())
}

struct Tree<'a> {
    reading: &'a mut Reading,
    open: Vec<Open>,
    anchors: HashMap<usize, Whole>,
    roots: Vec<Node>,
    most: usize,
}

/// A node, with what each alias of it costs and how deep it nests.
#[derive(Clone)]
struct Whole {
    node: Node,
    bytes: usize,
    depth: usize,
}

struct Open {
    collection: Collection,
    anchor: usize,
    bytes_left_before: usize,
    depth: usize,
}

enum Collection {
    List(Vec<Node>),
    Map(Entries, Option<Key>),
}

enum Key {
    Merge,
    Text(SmolStr),
}

impl Tree<'_> {
    fn take(&mut self, event: Event<'_>) -> Result<(), ReadFault> {
        let before = self.reading.bytes_left;
        match event {
            Event::DocumentStart { .. } if self.roots.len() >= self.most => {
                Err(invalid("it has more than one document"))
            }
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                let is_bare = matches!(style, ScalarStyle::Plain { .. });
                if let Some(Collection::Map(_, key @ None)) =
                    self.open.last_mut().map(|it| &mut it.collection)
                    && (is_bare && tag.is_none() && value == "<<")
                {
                    *key = Some(Key::Merge);
                    return Ok(());
                }
                let is_key = matches!(
                    self.open.last().map(|it| &it.collection),
                    Some(Collection::Map(_, None))
                );
                let node = match self.reading.is_jujus && is_bare && tag.is_none() {
                    true if is_key => Node::from(&*value),
                    true => scalar::bare_in_go(&value),
                    false => scalar_node(&value, is_bare, tag.as_deref())?,
                };
                self.complete(node, anchor_id, before, 0)
            }
            Event::Alias { anchor_id, .. } => {
                let whole = self.anchors.get(&anchor_id).cloned();
                let whole = whole.ok_or_else(|| invalid("an alias is inside its own anchor"))?;
                self.reading.spend(whole.bytes)?;
                self.reading.reach(self.open.len() + whole.depth)?;
                self.add(whole)
            }
            Event::SequenceStart { anchor_id, tag, .. } => self.begin(
                Collection::List(Vec::new()),
                anchor_id,
                tag.as_deref(),
                "seq",
            ),
            Event::MappingStart { anchor_id, tag, .. } => self.begin(
                Collection::Map(Entries::default(), None),
                anchor_id,
                tag.as_deref(),
                "map",
            ),
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                self.open.pop().map_or(Ok(()), |open| {
                    let node = match open.collection {
                        Collection::List(items) => Node::List(items.into()),
                        Collection::Map(entries, _) => entries.finish(),
                    };
                    self.complete(node, open.anchor, open.bytes_left_before, open.depth + 1)
                })
            }
            _ => Ok(()),
        }
    }

    fn begin(
        &mut self,
        collection: Collection,
        anchor: usize,
        tag: Option<&Tag>,
        own_tag: &str,
    ) -> Result<(), ReadFault> {
        if tag.is_some_and(|tag| tag.core_suffix() != Some(own_tag)) {
            return Err(invalid(NO_TAGS));
        }
        self.open.push(Open {
            collection,
            anchor,
            bytes_left_before: self.reading.bytes_left,
            depth: 0,
        });
        self.reading.reach(self.open.len())
    }

    fn complete(
        &mut self,
        node: Node,
        anchor: usize,
        bytes_left_before: usize,
        depth: usize,
    ) -> Result<(), ReadFault> {
        self.reading.spend((self.reading.cost)(&node))?;
        let whole = Whole {
            node,
            bytes: bytes_left_before - self.reading.bytes_left,
            depth,
        };
        if anchor != 0 {
            self.anchors.insert(anchor, whole.clone());
        }
        self.add(whole)
    }

    fn add(&mut self, Whole { node, depth, .. }: Whole) -> Result<(), ReadFault> {
        let Some(open) = self.open.last_mut() else {
            self.roots.push(node);
            return Ok(());
        };
        open.depth = open.depth.max(depth);
        match &mut open.collection {
            Collection::List(items) => items.push(node),
            Collection::Map(entries, key) => match key.take() {
                None => *key = Some(Key::Text(Entries::key(&node).map_err(ReadFault::Invalid)?)),
                Some(Key::Text(key)) if self.reading.is_jujus => entries.replace(key, node),
                Some(Key::Text(key)) => entries.insert(key, node).map_err(ReadFault::Invalid)?,
                Some(Key::Merge) => {
                    (entries.merge(node))
                        .map_err(|_| invalid("`<<` takes a map, or a list of maps"))?;
                }
            },
        }
        Ok(())
    }
}

fn scalar_node(text: &str, is_bare: bool, tag: Option<&Tag>) -> Result<Node, ReadFault> {
    let Some(tag) = tag else {
        return Ok(if is_bare {
            scalar::bare(text)
        } else {
            text.into()
        });
    };
    let float = || {
        text.parse()
            .map(|number| Node::Number(Number::Float(number), None))
    };
    match (
        tag.core_suffix().ok_or_else(|| invalid(NO_TAGS))?,
        scalar::bare(text),
    ) {
        ("str", _) => Ok(text.into()),
        ("null", _) => Ok(Node::Null),
        ("bool", node @ Node::Bool(_))
        | ("int", node @ Node::Number(Number::Unsigned(_) | Number::Negative(_), _))
        | ("float", node @ Node::Number(Number::Float(_), _)) => Ok(node),
        (kind, _) => float()
            .ok()
            .filter(|_| kind == "float")
            .ok_or_else(|| invalid("a value does not fit its tag")),
    }
}
