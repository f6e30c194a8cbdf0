//! Evaluates a design against a stack's listing, to find what each object should hold and what it
//! uses.

use std::collections::BTreeSet;

use serde_json::Value;
use smol_str::{SmolStr, ToSmolStr};

use super::expected::{Evaluation, ExpectedChain, ExpectedGroup, ExpectedObject};
use super::listing::{Listed, Listing, Role};
use super::object::{Ids, Object};
use super::removals::Rosters;
use super::traversal::Traversal;
use crate::DeletionPolicy;
use crate::testing::design::{
    Chain, Design, Element, Facet, Group, MemberType, Nested, Policy, Removal,
};
use crate::testing::design::{Shape, Switch, TemplateModel, Term, Traits, file_name, path_in};

/// A value, with the objects that it came from.
#[derive(Clone, Debug, Default)]
struct Sourced {
    value: Option<Value>,
    sources: Ids,
}

/// What a resource gives to its siblings.
#[derive(Debug, Default)]
struct Outputs {
    id: Sourced,
    out: Sourced,
    relay: Sourced,
    inside: Vec<(SmolStr, Outputs)>,
    /// The resource's own object, or all objects inside an owner.
    objects: Ids,
    /// The objects in `objects`, and all that they wait for.
    closure: Ids,
    is_done: bool,
}

/// What a resource gets from its template and its owners.
#[derive(Clone, Default)]
struct Context {
    inputs: [Sourced; 3],
    named: Ids,
    waits_for: Ids,
    advice: DeletionPolicy,
    is_ready: bool,
    is_wanted: bool,
}

pub(crate) struct Evaluator<'a> {
    pub(crate) listing: &'a Listing,
    /// Looks up an object, if the model can rely on its properties.
    pub(crate) trusted: &'a dyn Fn(&str) -> Option<&'a Object>,
    pub(crate) rosters: &'a mut Rosters,
    pub(crate) traversal: Traversal,
    pub(crate) evaluation: Evaluation,
}

impl Evaluator<'_> {
    pub(crate) fn evaluate(mut self, design: &Design) -> Evaluation {
        let root = Context {
            is_ready: true,
            is_wanted: true,
            ..Context::default()
        };
        self.template(&design.root, "", &root);
        self.evaluation
    }

    fn template(
        &mut self,
        template: &TemplateModel,
        owner: &str,
        outer: &Context,
    ) -> Vec<(SmolStr, Outputs)> {
        let mut done = Vec::new();
        for element in (template.elements.iter()).filter(|element| element.switch != Switch::Off) {
            let context = outer.for_element(element, &done);
            let policy = match element.policy {
                Policy::Written(policy) => policy,
                Policy::Advised => outer.advice,
            };
            let path = path_in(owner, &element.name);
            let mut given = match element.switch {
                Switch::On => self.shape(template, &element.shape, path, policy, &context),
                _ => Outputs::of(Sourced::constant(Value::Null)),
            };
            given.is_done &= context.is_ready;
            given.closure.extend(context.waits_for);
            done.push((element.name.clone(), given));
        }
        done
    }

    fn shape(
        &mut self,
        template: &TemplateModel,
        shape: &Shape,
        path: SmolStr,
        policy: DeletionPolicy,
        context: &Context,
    ) -> Outputs {
        let role = match shape {
            Shape::Object(traits) => return self.object(*traits, path, policy, context),
            Shape::Value => {
                return Outputs::of(context.inputs.first().cloned().unwrap_or_default());
            }
            Shape::Nested(_) => Role::Template,
            Shape::Group(_) => Role::Group,
            Shape::Chain(_) => Role::Chain,
        };
        let record = self.listing.owner_at(&path, role);
        match record {
            Some(record) if context.is_wanted => {
                self.evaluation.owners.insert(record.id, policy);
            }
            Some(_) => {}
            None => self.note_unserved(&path, context),
        }
        match (shape, record) {
            (Shape::Nested(nested), Some(record)) => self.nested(template, nested, record, context),
            (Shape::Group(group), Some(record)) => self.group(template, group, record, context),
            (Shape::Chain(chain), Some(record)) => self.chain(template, chain, record, context),
            _ => Outputs::default(),
        }
    }

    fn note_unserved(&mut self, path: &SmolStr, context: &Context) {
        if context.is_wanted {
            self.evaluation
                .first_unserved
                .get_or_insert_with(|| path.clone());
        }
    }

    fn object(
        &mut self,
        traits: Traits,
        path: SmolStr,
        policy: DeletionPolicy,
        context: &Context,
    ) -> Outputs {
        let record = self.listing.serving(&path);
        let served_by = record.and_then(|record| Some((record.id, record.object.clone()?)));
        let mut given = Outputs::default();
        if let Some((_, id)) = &served_by {
            let (object, own) = ((self.trusted)(id), Ids::from([id.clone()]));
            let property = |key| Sourced {
                value: object.map(|object| object.properties.get(key).cloned().unwrap_or_default()),
                sources: own.clone(),
            };
            (given.out, given.relay) = (property("v"), property("link"));
            (given.id.value, given.id.sources) = (Some(id.as_str().into()), own.clone());
            (given.objects, given.closure, given.is_done) = (own.clone(), own, true);
        } else {
            self.note_unserved(&path, context);
        }
        let sources = context.inputs.iter().flat_map(|sourced| &sourced.sources);
        let reads = Ids::from_iter(sources.cloned());
        let expected = ExpectedObject {
            served_by,
            is_wanted: context.is_wanted,
            is_ready: context.is_ready,
            traits,
            policy,
            values: context
                .inputs
                .each_ref()
                .map(|sourced| sourced.value.clone()),
            uses: &reads | &context.named,
            reads,
            waits_for: context.waits_for.clone(),
        };
        self.evaluation.expected_objects.insert(path, expected);
        given
    }

    fn nested(
        &mut self,
        outer: &TemplateModel,
        nested: &Nested,
        owner: &Listed,
        given: &Context,
    ) -> Outputs {
        let advice = nested.adviser.as_ref().map(|name| outer.advice_of(name));
        let context = Context {
            advice: advice.unwrap_or_default(),
            ..given.clone()
        };
        let inside = self.template(&nested.template, &owner.path, &context);
        let own_id = || Sourced {
            value: owner.nested_stack.map(|id| id.to_string().into()),
            sources: Ids::new(),
        };
        let output = |term| context.term(term, &inside);
        Outputs {
            id: nested.template.id.as_ref().map_or_else(own_id, output),
            out: output(&nested.template.out),
            relay: output(&nested.template.relay),
            ..Outputs::containing(inside)
        }
    }

    fn group(
        &mut self,
        template: &TemplateModel,
        group: &Group,
        owner: &Listed,
        context: &Context,
    ) -> Outputs {
        let listed = (self.listing.records.iter()).filter(|record| record.owner == Some(owner.id));
        let current = listed.clone().filter(|record| record.is_current);
        let current = BTreeSet::from_iter(current.map(Listed::name));
        let roster = self
            .rosters
            .propose(owner.id, template, group, self.traversal);
        let names = roster.members(group.count, &current);
        let mut member = |name: &str, context: &Context| {
            let path = path_in(&owner.path, name);
            self.shape(
                template,
                &group.member,
                path,
                DeletionPolicy::Delete,
                context,
            )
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
        let id_of = |given: &Outputs| given.id.value.as_ref()?.as_str().map(ToSmolStr::to_smolstr);
        self.evaluation.groups.push(ExpectedGroup {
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
        Outputs::of_members(inside)
    }

    fn chain(
        &mut self,
        template: &TemplateModel,
        chain: &Chain,
        owner: &Listed,
        outer: &Context,
    ) -> Outputs {
        let (mut inside, mut members) = (Vec::new(), Vec::new());
        let mut context = outer.clone();
        (self.evaluation.swapped_members).extend(swapped_members(chain, &owner.path, self.listing));
        for (index, member) in chain.members.iter().enumerate() {
            let name = index.to_smolstr();
            let path = path_in(&owner.path, &name);
            let given = match member.map(|member| chain.shape(member)) {
                Some(shape) => self.shape(
                    template,
                    shape,
                    path.clone(),
                    DeletionPolicy::Delete,
                    &context,
                ),
                // The engine makes up the id of an `OS::Heat::None`, so the model cannot know it.
                None => Outputs {
                    id: Sourced::default(),
                    ..Outputs::of(Sourced::constant(Value::Null))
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
            self.evaluation.chains.push(ExpectedChain {
                path: owner.path.clone(),
                members,
                is_concurrent: chain.is_concurrent,
            });
        }
        Outputs::of_members(inside)
    }
}

impl Context {
    /// Derives an element's context from this one, which is the context of the element's template.
    fn for_element(&self, element: &Element, done: &[(SmolStr, Outputs)]) -> Self {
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

    fn term(&self, term: &Term, done: &[(SmolStr, Outputs)]) -> Sourced {
        let sourced = match term {
            Term::Number(number) => return Sourced::constant((*number).into()),
            Term::Given(input) => Some(input.of(&self.inputs)),
            Term::Read(name, facet) => find(done, name).map(|given| given.facet(*facet)),
            Term::Inside(owner, name, facet) => {
                let inner = find(done, owner).and_then(|given| find(&given.inside, name));
                inner.map(|given| given.facet(*facet))
            }
        };
        sourced.cloned().unwrap_or_default()
    }
}

impl Outputs {
    /// The outputs of a resource without objects, which gives one value as its id and as both
    /// attributes.
    fn of(sourced: Sourced) -> Self {
        Self {
            id: sourced.clone(),
            out: sourced.clone(),
            relay: sourced,
            is_done: true,
            ..Self::default()
        }
    }

    /// The outputs of a group or a chain. Each is a list with an item for each member.
    fn of_members(inside: Vec<(SmolStr, Outputs)>) -> Self {
        let each = |facet| {
            let items = inside.iter().map(move |(_, given)| given.facet(facet));
            Sourced {
                value: items.clone().map(|sourced| sourced.value.clone()).collect(),
                sources: items
                    .flat_map(|sourced| sourced.sources.iter().cloned())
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

    fn containing(inside: Vec<(SmolStr, Outputs)>) -> Self {
        let each = inside.iter().map(|(_, given)| given);
        Self {
            objects: (each.clone().flat_map(|given| &given.objects).cloned()).collect(),
            closure: (each.clone().flat_map(|given| &given.closure).cloned()).collect(),
            is_done: each.clone().all(|given| given.is_done),
            inside,
            ..Self::default()
        }
    }

    fn facet(&self, facet: Facet) -> &Sourced {
        match facet {
            Facet::Id => &self.id,
            Facet::Out => &self.out,
            Facet::Relay => &self.relay,
        }
    }
}

impl Sourced {
    fn constant(value: Value) -> Self {
        Self {
            value: Some(value),
            sources: Ids::new(),
        }
    }
}

fn find<'a>(done: &'a [(SmolStr, Outputs)], name: &str) -> Option<&'a Outputs> {
    let found = done.iter().find(|(own, _)| own == name);
    found.map(|(_, given)| given)
}

/// The paths of the members of the chain at `path` that get its other template, or that lose their
/// own while it is listed for another member.
fn swapped_members(chain: &Chain, path: &str, listing: &Listing) -> Vec<SmolStr> {
    let file_of = |member: &Option<MemberType>| {
        let member = member.filter(|member| chain.shape(*member).nested().is_some())?;
        Some(format!("-{}", file_name(member.letter())))
    };
    let files = Vec::from_iter(chain.members.iter().map(file_of));
    let owners = (listing.records.iter()).filter(|record| record.role == Role::Template);
    let swapped = owners.filter(|record| {
        let has = |file: &String| record.resource_type.ends_with(file);
        record
            .index_in(path)
            .is_some_and(|index| match files.get(index) {
                Some(Some(file)) => !has(file),
                _ => files.iter().flatten().any(has),
            })
    });
    swapped.map(|record| record.path.clone()).collect()
}
