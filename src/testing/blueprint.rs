//! Small templates as plain data, which proptest can shrink and a test can edit.

use std::fmt;

use serde_json::Value;

use super::design::{Chain, Element, Facet, Group, INPUTS, Input, MemberType, Nested, Policy};
use super::design::{Shape, TemplateModel, Term, Traits};
use super::judge::check_converged;
use super::{Cloud, Design, Finding};
use crate::{DeletionPolicy, Error, StackId, StackSpec, View};

/// A few resources that refer to each other, for a [`Cloud`]. Each may lie in a nested stack,
/// in a group of one, or in a chain of copies of it. A blueprint comes from a
/// [strategy](super::strategy::blueprint), and prints in a line.
///
/// The resources have the type `Thing` or `Other`. A nested resource and its owner both have the
/// name that the resource would have in a flat template. A chain is named `chain`, and lies in a
/// nested stack. Its members are objects, such as `A/chain/0`, or nested stacks, as in
/// `A/chain/0/A`.
#[derive(Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct Blueprint {
    pub(super) parts: Vec<Part>,
    /// Two bits for each name, which say how deeply that resource is nested.
    pub(super) nesting: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Part {
    /// The name as a number. Numbers below `NAMES` print as one letter, and the others as two.
    pub(super) name: u8,
    /// The sources of the properties `v`, `fixed` and `link`.
    pub(super) sources: [Source; 3],
    pub(super) after: Option<u8>,
    pub(super) key: Option<u8>,
    pub(super) is_unique: bool,
    pub(super) is_retained: bool,
    pub(super) is_other_type: bool,
    pub(super) has_secret: bool,
    /// The chain that stands in for the resource while the resource is nested.
    pub(super) chain: Option<PartChain>,
}

/// A chain of copies of one resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct PartChain {
    /// `A` is the resource's own type, and `B` the other one. There is at least one member.
    pub(super) members: Vec<MemberType>,
    pub(super) is_concurrent: bool,
}

/// Where a property's value comes from: a constant, or the id or an attribute of a named resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    Number(u8),
    Id(u8),
    Out(u8),
    Relay(u8),
}

/// A small change to one resource of a [`Blueprint`], which is [picked](super::pick) by its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Edit {
    /// Changes a property that can be updated in place.
    Update(u8),
    /// Changes a property that needs replacement.
    Replace(u8),
    /// Gives the resource the policy Retain, or takes that policy away.
    Retain(u8),
    /// Renames the resource.
    Rename(u8),
    /// Removes the resource, and all references to it.
    Remove(u8),
    /// Moves the resource into or out of a nested stack.
    Move(u8),
    /// Changes a chain, which is picked from among the chains. In a blueprint that has none, this
    /// turns the picked resource into a chain of two.
    Chain(u8, ChainEdit),
}

/// A change to a chain in a [`Blueprint`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChainEdit {
    /// Adds a member at the end, unless the chain has four.
    Add,
    /// Removes the first member, unless it is the only one.
    Remove,
    /// Moves the first member to the end.
    Reorder,
    /// Gives the middle member the other type.
    Retype,
    /// Makes the chain concurrent, or makes a concurrent chain sequential.
    ToggleConcurrent,
}

pub(super) const NAMES: u8 = 5;

fn name_text(name: u8) -> String {
    let letter = char::from(b'A' + name % NAMES).to_string();
    letter.repeat(1 + usize::from(name / NAMES))
}

impl Blueprint {
    /// Builds the request: the template, any nested files, and [`SECRET`](super::SECRET) as a
    /// hidden parameter. You can set the parameter `number`, to tell later which template a stack
    /// is on.
    ///
    /// # Errors
    ///
    /// None are expected.
    pub fn spec(&self) -> Result<StackSpec, Error> {
        self.design().spec()
    }

    /// Converts the blueprint to a design, which you can [tell](Cloud::tell) a cloud about.
    pub fn design(&self) -> Design {
        let element = |part: &Part| match (part.depth(self.nesting), &part.chain) {
            (0, _) => part.element(),
            (depth, Some(chain)) => owner_of(part.element(), chain_of(part, chain, depth)),
            (1, None) => owner_of(part.element(), holder_of(part)),
            _ => owner_of(part.element(), group_of(part)),
        };
        Design::new(TemplateModel {
            elements: self.parts.iter().map(element).collect(),
            ..TemplateModel::default()
        })
    }

    /// Returns the `resources` section that the template would have if nothing were nested.
    #[must_use]
    pub fn resources(&self) -> Value {
        self.clone().nested(0).design().root.flat_resources()
    }

    /// Sets how deeply each resource is nested. `nesting` has two bits for each name: 0 leaves the
    /// resource in the root, 1 puts it in a nested stack, and more also puts it in a group.
    pub fn nested(self, nesting: u32) -> Self {
        Self { nesting, ..self }
    }

    /// Applies one edit. A blueprint without resources stays as it is.
    pub fn edited(mut self, edit: Edit) -> Self {
        use Edit::{Chain, Move, Remove, Rename, Replace, Retain, Update};
        let (Update(n) | Replace(n) | Retain(n) | Rename(n) | Remove(n) | Move(n) | Chain(n, _)) =
            edit;
        if let Chain(_, change) = edit
            && let Some(chain) = super::pick(self.chains_mut(), n)
        {
            chain.edit(change);
            return self;
        }
        let Some(part) = super::pick(&mut self.parts, n) else {
            return self;
        };
        let (name, [v, fixed, _]) = (part.name, &mut part.sources);
        let flip =
            |source: &mut Source| *source = Source::Number((*source == Source::Number(0)).into());
        match edit {
            Update(_) => flip(v),
            Replace(_) => flip(fixed),
            Retain(_) => part.is_retained ^= true,
            Move(_) if self.nesting >> (2 * name) & 3 == 0 => self.nesting |= 1 << (2 * name),
            Move(_) => self.nesting &= !(3 << (2 * name)),
            Chain(..) => {
                part.chain = Some(PartChain {
                    members: MemberType::ALL.into(),
                    is_concurrent: false,
                });
                self.nesting |= 1 << (2 * name);
            }
            Rename(_) => {
                part.name = (name + NAMES) % (2 * NAMES);
                let new = Some(part.name);
                (self.parts.iter_mut()).for_each(|other| {
                    other.map_references(|old| if old == name { new } else { Some(old) })
                });
            }
            Remove(_) => {
                self.parts.retain(|other| other.name != name);
                (self.parts.iter_mut())
                    .for_each(|other| other.map_references(|old| (old != name).then_some(old)));
            }
        }
        self
    }

    /// Checks that a complete stack has one object for each resource or member of a chain, with the
    /// type and the properties that the blueprint gives it. After a rollback, the stack may also
    /// list older objects.
    ///
    /// # Errors
    ///
    /// [`Unconverged`](super::FindingKind::Unconverged).
    pub fn check(&self, view: &View, stack: &StackId, cloud: &Cloud) -> Result<(), Finding> {
        check_converged(&self.design(), view, stack, cloud.objects())
    }

    fn chains_mut(&mut self) -> impl Iterator<Item = &mut PartChain> {
        let nested = (self.parts.iter_mut()).filter(|part| part.depth(self.nesting) > 0);
        nested.filter_map(|part| part.chain.as_mut())
    }
}

impl PartChain {
    fn edit(&mut self, edit: ChainEdit) {
        let (count, members) = (self.members.len(), &mut self.members);
        match edit {
            ChainEdit::Add if count < 4 => members.push(MemberType::A),
            ChainEdit::Remove if count > 1 => _ = members.remove(0),
            ChainEdit::Add | ChainEdit::Remove => {}
            ChainEdit::Reorder => members.rotate_left(1),
            ChainEdit::Retype => {
                if let Some(member) = members.get_mut(count / 2) {
                    *member = member.other();
                }
            }
            ChainEdit::ToggleConcurrent => self.is_concurrent ^= true,
        }
    }
}

impl Part {
    /// Renames each resource that this part refers to. Where `to` returns `None`, the reference is
    /// dropped.
    pub(super) fn map_references(&mut self, to: impl Fn(u8) -> Option<u8>) {
        self.after = self.after.and_then(&to);
        for source in &mut self.sources {
            let moved = match *source {
                Source::Number(_) => continue,
                Source::Id(name) => to(name).map(Source::Id),
                Source::Out(name) => to(name).map(Source::Out),
                Source::Relay(name) => to(name).map(Source::Relay),
            };
            *source = moved.unwrap_or(Source::Number(0));
        }
    }

    fn depth(&self, nesting: u32) -> u32 {
        nesting >> (2 * self.name) & 3
    }

    fn element(&self) -> Element {
        let read = |name, facet| Term::Read(name_text(name).into(), facet);
        let traits = Traits {
            key: self.key,
            is_unique: self.is_unique,
            is_other_type: self.is_other_type,
            ..Traits::default()
        };
        Element {
            inputs: self.sources.map(|source| match source {
                Source::Number(number) => Term::Number(number),
                Source::Id(name) => read(name, Facet::Id),
                Source::Out(name) => read(name, Facet::Out),
                Source::Relay(name) => read(name, Facet::Relay),
            }),
            after: self.after.map(|name| name_text(name).into()),
            policy: Policy::Written(match self.is_retained {
                true => DeletionPolicy::Retain,
                false => DeletionPolicy::Delete,
            }),
            has_secret: self.has_secret,
            ..Element::new(name_text(self.name), Shape::Object(traits))
        }
    }
}

/// Builds an owner that takes over an object's name, inputs and dependency.
fn owner_of(object: Element, shape: Shape) -> Element {
    let policy = Policy::Written(DeletionPolicy::Delete);
    Element {
        shape,
        policy,
        ..object
    }
}

/// A nested template that stands in for one resource.
fn holder_of(part: &Part) -> Shape {
    let name = name_text(part.name);
    template_of(part.element(), |facet| {
        Term::Read(name.as_str().into(), facet)
    })
}

/// A nested template with a group of one such holder.
fn group_of(part: &Part) -> Shape {
    let group = Shape::Group(Group {
        count: 1,
        member: Box::new(holder_of(part)),
        removals: Vec::new(),
        resets: false,
        rolling: None,
    });
    let group = Element {
        has_secret: part.has_secret,
        ..Element::new("group", group)
    };
    template_of(group, |facet| {
        Term::Inside("group".into(), "0".into(), facet)
    })
}

/// A nested template with a chain of copies of one resource, whose last member gives the outputs.
/// At depth 1 the members are objects, and the chain has their policy. Deeper, they are holders.
fn chain_of(part: &Part, chain: &PartChain, depth: u32) -> Shape {
    let types = [false, true].map(|is_swapped| {
        // With a key, every member would be the same object.
        let copy = Part {
            key: None,
            is_other_type: part.is_other_type != is_swapped,
            ..part.clone()
        };
        match depth {
            1 => copy.element().shape,
            _ => holder_of(&copy),
        }
    });
    let shape = Shape::Chain(Chain {
        types: Box::new(types),
        members: chain.members.iter().copied().map(Some).collect(),
        is_concurrent: chain.is_concurrent,
    });
    let mut element = Element::new("chain", shape);
    element.has_secret = part.has_secret;
    if depth == 1 {
        element.policy = part.element().policy;
    }
    let last = chain.members.len().saturating_sub(1).to_string();
    template_of(element, |facet| {
        Term::Inside("chain".into(), last.as_str().into(), facet)
    })
}

/// A template that passes its inputs to one element, and gives that element's facets.
fn template_of(element: Element, output: impl Fn(Facet) -> Term) -> Shape {
    let element = Element {
        inputs: Input::ALL.map(Term::Given),
        after: None,
        ..element
    };
    let template = TemplateModel {
        elements: vec![element],
        id: Some(output(Facet::Id)),
        out: output(Facet::Out),
        relay: output(Facet::Relay),
    };
    Shape::Nested(Nested {
        template,
        adviser: None,
    })
}

/// Prints each resource with the settings that differ from the default, as in
/// `[A, B(fixed=1 link=A retained)]`.
impl fmt::Debug for Blueprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut list = f.debug_list();
        for part in &self.parts {
            let sources = INPUTS
                .iter()
                .zip(part.sources)
                .map(|(key, source)| match source {
                    Source::Number(0) => None,
                    Source::Number(number) => Some(format!("{key}={number}")),
                    Source::Id(name) => Some(format!("{key}={}", name_text(name))),
                    Source::Out(name) => Some(format!("{key}={}.out", name_text(name))),
                    Source::Relay(name) => Some(format!("{key}={}.relay", name_text(name))),
                });
            let depth = part.depth(self.nesting);
            let chain = part.chain.as_ref().filter(|_| depth > 0);
            let letters = |chain: &PartChain| {
                String::from_iter(chain.members.iter().map(|member| member.letter()))
            };
            let named = [
                chain.map(|chain| format!("chain={}", letters(chain))),
                part.after.map(|name| format!("after={}", name_text(name))),
                part.key.map(|key| format!("key={key}")),
            ];
            let flags = [
                (part.is_unique, "unique"),
                (part.is_retained, "retained"),
                (part.is_other_type, "other-type"),
                (part.has_secret, "secret"),
                (chain.is_some_and(|chain| chain.is_concurrent), "concurrent"),
                (depth == 1 && chain.is_none(), "nested"),
                (depth > 1 && chain.is_none(), "in-group"),
                (depth > 1 && chain.is_some(), "of-templates"),
            ];
            let flags = flags.map(|(is_set, word)| is_set.then(|| word.into()));
            match Vec::from_iter(sources.chain(named).chain(flags).flatten()).join(" ") {
                notes if notes.is_empty() => list.entry(&format_args!("{}", name_text(part.name))),
                notes => list.entry(&format_args!("{}({notes})", name_text(part.name))),
            };
        }
        list.finish()
    }
}
