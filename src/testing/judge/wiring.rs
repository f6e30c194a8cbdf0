//! Evaluates a design against a stack's listing, to find what each object should hold and what it
//! uses.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use smol_str::{SmolStr, ToSmolStr};

use super::listing::{Listed, Listing, Role};
use super::removals::Rosters;
use super::{Ids, Traversal};
use crate::testing::Object;
use crate::testing::design::{Chain, Design, Element, Facet, Group, INPUTS, Nested, Policy};
use crate::testing::design::{Removal, Rolling, Shape, Sheet, Switch, Term, Traits, path_in};
use crate::{DeletionPolicy, ResourceId};

/// What a design expects of a stack, given the objects that the stack has so far.
#[derive(Clone, Debug, Default)]
pub(super) struct Wiring {
    /// Each object that the design asks for, by path.
    pub(super) places: BTreeMap<SmolStr, Place>,
    /// The record and the policy of each owner that the design asks for.
    pub(super) owners: BTreeMap<ResourceId, DeletionPolicy>,
    pub(super) groups: Vec<Lineup>,
    pub(super) chains: Vec<ChainProgress>,
    /// The first path that no object serves yet. `None` means that the template may be reached.
    pub(super) gap: Option<SmolStr>,
}

/// One object of a design.
#[derive(Clone, Debug)]
pub(super) struct Place {
    /// The record and the object that serve this path.
    pub(super) served_by: Option<(ResourceId, SmolStr)>,
    /// False inside a listed member that the group no longer seems to want.
    pub(super) is_wanted: bool,
    /// Whether all of the object's dependencies are served.
    pub(super) is_ready: bool,
    pub(super) traits: Traits,
    pub(super) policy: DeletionPolicy,
    /// The object's inputs. An input is `None` if the model cannot know it.
    pub(super) values: [Option<Value>; 3],
    /// The objects that the inputs came from.
    pub(super) reads: Ids,
    /// The objects in `reads`, those that this object or its owners name in `depends_on`, and those
    /// of the previous member of a sequential chain.
    pub(super) uses: Ids,
    /// Every object that this one waits for, directly or not. The engine may count any of them as
    /// used.
    pub(super) waits_for: Ids,
}

/// The members of one group.
#[derive(Clone, Debug)]
pub(super) struct Lineup {
    pub(super) record: ResourceId,
    pub(super) path: SmolStr,
    pub(super) is_wanted: bool,
    /// Each member's name, with its id if it has one yet.
    pub(super) members: BTreeMap<SmolStr, Option<SmolStr>>,
    pub(super) rolling: Option<Rolling>,
    /// Whether the removal list reads an attribute. If so, a preview may be unable to name the
    /// members.
    pub(super) reads_list: bool,
}

/// The members of one chain that the design asks for.
#[derive(Clone, Debug)]
pub(super) struct ChainProgress {
    pub(super) path: SmolStr,
    /// Each member's path, in order, with whether every object in the member is in place.
    pub(super) members: Vec<(SmolStr, bool)>,
    pub(super) is_concurrent: bool,
}

impl Wiring {
    pub(super) fn serves(&self, id: &str) -> bool {
        self.served().any(|(_, _, object)| object == id)
    }

    /// The wanted places that are served, each with its record and its object.
    pub(super) fn served(&self) -> impl Iterator<Item = (&Place, &ResourceId, &SmolStr)> {
        let wanted = self.places.values().filter(|place| place.is_wanted);
        wanted.filter_map(|place| {
            let (record, object) = place.served_by.as_ref()?;
            Some((place, record, object))
        })
    }
}

impl Place {
    /// Describes how an object differs from the design. Returns `None` if the object matches.
    pub(super) fn mismatch(&self, object: &Object) -> Option<String> {
        let (found, expected) = (&object.resource_type, self.traits.resource_type());
        if found != expected {
            return Some(format!("the type is {found}, and should be {expected}"));
        }
        INPUTS.iter().zip(&self.values).find_map(|(key, expected)| {
            let found = object.properties.get(*key).unwrap_or(&Value::Null);
            let expected = expected.as_ref().filter(|expected| *expected != found)?;
            Some(format!("{key} is {found}, and should be {expected}"))
        })
    }
}

/// A value, with the objects that it came from.
#[derive(Clone, Debug, Default)]
struct Flow {
    value: Option<Value>,
    sources: Ids,
}

/// What a resource gives to its siblings.
#[derive(Debug, Default)]
struct Yield {
    id: Flow,
    out: Flow,
    relay: Flow,
    inside: Vec<(SmolStr, Yield)>,
    /// The resource's own object, or all objects inside an owner.
    objects: Ids,
    /// The objects in `objects`, and all that they wait for.
    closure: Ids,
    is_done: bool,
}

/// What a resource gets from its template and its owners.
#[derive(Clone, Default)]
struct Context {
    inputs: [Flow; 3],
    named: Ids,
    waits_for: Ids,
    advice: DeletionPolicy,
    is_ready: bool,
    is_wanted: bool,
}

pub(super) struct Evaluator<'a> {
    pub(super) listing: &'a Listing,
    /// Looks up an object, if the model can rely on its properties.
    pub(super) trusted: &'a dyn Fn(&str) -> Option<&'a Object>,
    pub(super) rosters: &'a mut Rosters,
    pub(super) traversal: Traversal,
    pub(super) wiring: Wiring,
}

impl Evaluator<'_> {
    pub(super) fn evaluate(mut self, design: &Design) -> Wiring {
        let root = Context {
            is_ready: true,
            is_wanted: true,
            ..Context::default()
        };
        self.sheet(&design.root, "", &root);
        self.wiring
    }

    fn sheet(&mut self, sheet: &Sheet, owner: &str, outer: &Context) -> Vec<(SmolStr, Yield)> {
        let mut done = Vec::new();
        for element in (sheet.elements.iter()).filter(|element| element.switch != Switch::Off) {
            let context = outer.of(element, &done);
            let policy = match element.policy {
                Policy::Written(policy) => policy,
                Policy::Advised => outer.advice,
            };
            let path = path_in(owner, &element.name);
            let mut given = match element.switch {
                Switch::On => self.shape(sheet, &element.shape, path, policy, &context),
                _ => Yield::of(Flow::constant(Value::Null)),
            };
            given.is_done &= context.is_ready;
            given.closure.extend(context.waits_for);
            done.push((element.name.clone(), given));
        }
        done
    }

    fn shape(
        &mut self,
        sheet: &Sheet,
        shape: &Shape,
        path: SmolStr,
        policy: DeletionPolicy,
        context: &Context,
    ) -> Yield {
        let role = match shape {
            Shape::Object(traits) => return self.object(*traits, path, policy, context),
            Shape::Value => return Yield::of(context.inputs.first().cloned().unwrap_or_default()),
            Shape::Nested(_) => Role::Template,
            Shape::Group(_) => Role::Group,
            Shape::Chain(_) => Role::Chain,
        };
        let record = self.listing.owner_at(&path, role);
        match record {
            Some(record) if context.is_wanted => drop(self.wiring.owners.insert(record.id, policy)),
            Some(_) => {}
            None => self.note_gap(&path, context),
        }
        match (shape, record) {
            (Shape::Nested(nested), Some(record)) => self.nested(sheet, nested, record, context),
            (Shape::Group(group), Some(record)) => self.group(sheet, group, record, context),
            (Shape::Chain(chain), Some(record)) => self.chain(sheet, chain, record, context),
            _ => Yield::default(),
        }
    }

    fn note_gap(&mut self, path: &SmolStr, context: &Context) {
        if context.is_wanted {
            self.wiring.gap.get_or_insert_with(|| path.clone());
        }
    }

    fn object(
        &mut self,
        traits: Traits,
        path: SmolStr,
        policy: DeletionPolicy,
        context: &Context,
    ) -> Yield {
        let record = self.listing.serving(&path);
        let served_by = record.and_then(|record| Some((record.id, record.object.clone()?)));
        let mut given = Yield::default();
        if let Some((_, id)) = &served_by {
            let (object, own) = ((self.trusted)(id), Ids::from([id.clone()]));
            let property = |key| Flow {
                value: object.map(|object| object.properties.get(key).cloned().unwrap_or_default()),
                sources: own.clone(),
            };
            (given.out, given.relay) = (property("v"), property("link"));
            (given.id.value, given.id.sources) = (Some(id.as_str().into()), own.clone());
            (given.objects, given.closure, given.is_done) = (own.clone(), own, true);
        } else {
            self.note_gap(&path, context);
        }
        let sources = context.inputs.iter().flat_map(|flow| &flow.sources);
        let reads = Ids::from_iter(sources.cloned());
        let place = Place {
            served_by,
            is_wanted: context.is_wanted,
            is_ready: context.is_ready,
            traits,
            policy,
            values: context.inputs.each_ref().map(|flow| flow.value.clone()),
            uses: &reads | &context.named,
            reads,
            waits_for: context.waits_for.clone(),
        };
        self.wiring.places.insert(path, place);
        given
    }

    fn nested(&mut self, outer: &Sheet, nested: &Nested, owner: &Listed, given: &Context) -> Yield {
        let advice = nested.adviser.as_ref().map(|name| outer.advice_of(name));
        let context = Context {
            advice: advice.unwrap_or_default(),
            ..given.clone()
        };
        let inside = self.sheet(&nested.sheet, &owner.path, &context);
        let own_id = || Flow {
            value: owner.nested_stack.map(|id| id.to_string().into()),
            sources: Ids::new(),
        };
        let output = |term| context.term(term, &inside);
        Yield {
            id: nested.sheet.id.as_ref().map_or_else(own_id, output),
            out: output(&nested.sheet.out),
            relay: output(&nested.sheet.relay),
            ..Yield::containing(inside)
        }
    }

    fn group(&mut self, sheet: &Sheet, group: &Group, owner: &Listed, context: &Context) -> Yield {
        let listed = (self.listing.records.iter()).filter(|record| record.owner == Some(owner.id));
        let current = listed.clone().filter(|record| record.is_current);
        let current = BTreeSet::from_iter(current.map(Listed::name));
        let roster = self.rosters.propose(owner.id, sheet, group, self.traversal);
        let names = roster.members(group.count, &current);
        let mut member = |name: &str, context: &Context| {
            let path = path_in(&owner.path, name);
            self.shape(sheet, &group.member, path, DeletionPolicy::Delete, context)
        };
        let inside =
            Vec::from_iter((names.iter()).map(|name| (name.clone(), member(name, context))));
        for other in listed.filter(|record| names.iter().all(|name| name != record.name())) {
            let unwanted = Context {
                is_wanted: false,
                ..context.clone()
            };
            member(other.name(), &unwanted);
        }
        let id_of = |given: &Yield| given.id.value.as_ref()?.as_str().map(ToSmolStr::to_smolstr);
        self.wiring.groups.push(Lineup {
            record: owner.id,
            path: owner.path.clone(),
            is_wanted: context.is_wanted,
            members: (inside
                .iter()
                .map(|(name, given)| (name.clone(), id_of(given))))
            .collect(),
            rolling: group.rolling,
            reads_list: (group.removals.iter()).any(|removal| matches!(removal, Removal::OutOf(_))),
        });
        Yield::of_members(inside)
    }

    fn chain(&mut self, sheet: &Sheet, chain: &Chain, owner: &Listed, outer: &Context) -> Yield {
        let (mut inside, mut members) = (Vec::new(), Vec::new());
        let mut context = outer.clone();
        for (index, member) in chain.members.iter().enumerate() {
            let name = index.to_smolstr();
            let path = path_in(&owner.path, &name);
            let given = match member.map(|member| chain.shape(member)) {
                Some(shape) => {
                    self.shape(sheet, shape, path.clone(), DeletionPolicy::Delete, &context)
                }
                // The engine makes up the id of an `OS::Heat::None`, so the model cannot know it.
                None => Yield {
                    id: Flow::default(),
                    ..Yield::of(Flow::constant(Value::Null))
                },
            };
            if !chain.is_concurrent {
                // A member without objects does not break the order of those around it.
                if !given.objects.is_empty() {
                    context.named = &outer.named | &given.objects;
                }
                context.waits_for.extend(given.closure.iter().cloned());
                context.is_ready &= given.is_done;
            }
            members.push((path, given.is_done));
            inside.push((name, given));
        }
        if outer.is_wanted {
            self.wiring.chains.push(ChainProgress {
                path: owner.path.clone(),
                members,
                is_concurrent: chain.is_concurrent,
            });
        }
        Yield::of_members(inside)
    }
}

impl Context {
    /// Derives an element's context from this one, which is the context of the element's template.
    fn of(&self, element: &Element, done: &[(SmolStr, Yield)]) -> Self {
        let mut context = Self {
            inputs: element.inputs.each_ref().map(|term| self.term(term, done)),
            named: self.named.clone(),
            waits_for: self.waits_for.clone(),
            ..*self
        };
        let named = element.after.iter().filter_map(|name| find(done, name));
        (context.named).extend(named.flat_map(|given| given.objects.iter().cloned()));
        for dependency in element.dependencies().filter_map(|name| find(done, name)) {
            context.waits_for.extend(dependency.closure.iter().cloned());
            context.is_ready &= dependency.is_done;
        }
        context
    }

    fn term(&self, term: &Term, done: &[(SmolStr, Yield)]) -> Flow {
        let flow = match term {
            Term::Number(number) => return Flow::constant((*number).into()),
            Term::Given(input) => Some(input.of(&self.inputs)),
            Term::Read(name, facet) => find(done, name).map(|given| given.facet(*facet)),
            Term::Inside(owner, name, facet) => {
                let inner = find(done, owner).and_then(|given| find(&given.inside, name));
                inner.map(|given| given.facet(*facet))
            }
        };
        flow.cloned().unwrap_or_default()
    }
}

impl Yield {
    /// The outputs of a resource without objects, which gives one value as its id and as both
    /// attributes.
    fn of(flow: Flow) -> Self {
        Self {
            id: flow.clone(),
            out: flow.clone(),
            relay: flow,
            is_done: true,
            ..Self::default()
        }
    }

    /// The outputs of a group or a chain. Each is a list with an item for each member.
    fn of_members(inside: Vec<(SmolStr, Yield)>) -> Self {
        let each = |facet| {
            let flows = inside.iter().map(move |(_, given)| given.facet(facet));
            Flow {
                value: flows.clone().map(|flow| flow.value.clone()).collect(),
                sources: flows
                    .flat_map(|flow| flow.sources.iter().cloned())
                    .collect(),
            }
        };
        Self {
            id: each(Facet::Id),
            out: each(Facet::Out),
            relay: each(Facet::Relay),
            ..Self::containing(inside)
        }
    }

    fn containing(inside: Vec<(SmolStr, Yield)>) -> Self {
        let each = inside.iter().map(|(_, given)| given);
        Self {
            objects: (each.clone().flat_map(|given| &given.objects).cloned()).collect(),
            closure: (each.clone().flat_map(|given| &given.closure).cloned()).collect(),
            is_done: each.clone().all(|given| given.is_done),
            inside,
            ..Self::default()
        }
    }

    fn facet(&self, facet: Facet) -> &Flow {
        match facet {
            Facet::Id => &self.id,
            Facet::Out => &self.out,
            Facet::Relay => &self.relay,
        }
    }
}

impl Flow {
    fn constant(value: Value) -> Self {
        Self {
            value: Some(value),
            sources: Ids::new(),
        }
    }
}

fn find<'a>(done: &'a [(SmolStr, Yield)], name: &str) -> Option<&'a Yield> {
    let found = done.iter().find(|(own, _)| own == name);
    found.map(|(_, given)| given)
}
