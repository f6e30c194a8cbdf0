//! What the update nodes of a whole tree would leave. Nested stacks are expanded as they are met, with
//! whatever is known of their parameters by then.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use super::diff::Foreseen;
use super::entry::{Effect, PreviewEntry};
use super::members::{Outlook, depends_on, foresee};
use crate::Error;
use crate::stack::converge::{Candidates, Resolved, Traversal, has_inputs};
use crate::stack::data::Data;
use crate::stack::model::held::IdSearch;
use crate::stack::model::rows::referred;
use crate::stack::model::template::member::Member;
use crate::stack::template::owned::owner_of;
use crate::stack::template::{
    Budget, Kind, PropertyMap, Resolver, Secrecy, Target, post_order, value_attributes,
};
use crate::stack::{
    Phase, Progress, ResolveError, Resource, ResourceId, ResourceValues, StackLimits,
};
use crate::store::{Row, View};

#[derive(Default)]
pub(super) struct Forecast {
    pub(super) entries: Vec<PreviewEntry>,
    /// The records that may serve their names instead of those in the entries.
    pub(super) reserves: Vec<ResourceId>,
    /// Each record whose physical id would be among the values of a resource, and that one's name.
    pub(super) held: Vec<(ResourceId, SmolStr)>,
    /// What references can read of the resources so far, where no action would change it.
    known: BTreeMap<SmolStr, Known>,
    search: IdSearch,
}

struct Known {
    kind: Kind,
    physical_id: Option<SmolStr>,
    attributes: Option<Data>,
    failures: Vec<(SmolStr, SmolStr)>,
    secrecy: Secrecy,
}

impl Forecast {
    pub(super) fn of(traversal: &mut Traversal<'_, '_>) -> Result<Self, Error> {
        let mut forecast = Self::default();
        forecast
            .add_stack(traversal, &SmolStr::default())
            .map(|()| forecast)
    }

    fn add_stack(
        &mut self,
        traversal: &mut Traversal<'_, '_>,
        owner: &SmolStr,
    ) -> Result<(), Error> {
        let members: Vec<_> = Member::of_one_stack(traversal.tx, traversal.stack.id, owner)
            .cloned()
            .collect();
        let places = |member: &Row<Member>| -> Vec<usize> {
            let names = member.definition.requires.iter();
            names
                .filter_map(|name| members.binary_search_by(|m| m.name().cmp(name)).ok())
                .collect()
        };
        let requires: Vec<_> = members.iter().map(places).collect();
        for member in post_order(&requires)
            .into_iter()
            .filter_map(|at| members.get(at))
        {
            let serving = member
                .serving
                .and_then(|id| traversal.tx.get::<Resource>(&id));
            let outlook = match self.resolve(traversal, member) {
                _ if member.definition.is_uncertain => self.undecided(
                    traversal.tx,
                    member,
                    Outlook::new(Effect::Unknown, serving.as_ref(), depends_on(owner)),
                ),
                Err(error) => self.undecided(
                    traversal.tx,
                    member,
                    Outlook::new(Effect::Fail, serving.as_ref(), error),
                ),
                Ok(foreseen) if member.definition.kind == Kind::Host => {
                    self.by_host(traversal, member, &foreseen)
                }
                Ok(foreseen) if member.definition.kind.is_owner() => {
                    self.by_owner(traversal, member, &foreseen)?
                }
                Ok(foreseen) => self.by_value(traversal, member, &foreseen),
            };
            let resource = outlook.record.as_ref().map(|record| record.id);
            if matches!(
                outlook.effect,
                Effect::Update | Effect::Unknown | Effect::Fail
            ) && member.definition.kind == Kind::Host
            {
                let candidates = Candidates::of(traversal.tx, &traversal.request, member);
                self.reserves
                    .extend(candidates.reserves().filter(|id| Some(*id) != resource));
            }
            let written = Some(member.definition.written_type()).filter(|it| !it.is_empty());
            let resource_type = written
                .or(serving.as_ref().map(|it| &it.resource_type))
                .cloned()
                .unwrap_or_default();
            self.entries.push(PreviewEntry {
                name: member.name().clone(),
                resource_type,
                resource,
                effect: outlook.effect,
                reason: outlook.reason,
            });
        }
        Ok(())
    }

    fn resolver<'a>(
        &'a self,
        traversal: &Traversal<'_, '_>,
    ) -> Resolver<impl Fn(&SmolStr) -> Option<Target<'a>> + use<'a>> {
        let mut resolver = Resolver::new(traversal.tx.setting(), |name: &SmolStr| {
            let Known {
                kind,
                physical_id,
                attributes,
                failures,
                secrecy,
            } = self.known.get(name)?;
            let (physical_id, attributes) = (physical_id.as_ref(), attributes.as_ref());
            Some(Target {
                kind: *kind,
                physical_id,
                attributes,
                failures,
                secrecy: *secrecy,
            })
        });
        resolver.budget.spent = traversal.request.tree.spent;
        resolver.lenient()
    }

    fn resolve(
        &self,
        traversal: &mut Traversal<'_, '_>,
        member: &Member,
    ) -> Result<Foreseen, ResolveError> {
        let mut resolver = self.resolver(traversal);
        let resolved = Resolved::new(&member.definition, &mut resolver);
        traversal.request.tree.spent = resolver.budget.spent;
        let (resolved, owner) = (resolved?, owner_of(member.name()));
        let is_known = resolved.inputs.properties.data().is_known()
            && resolved.inputs.metadata.data().is_known();
        Ok(Foreseen {
            awaited: resolver
                .awaited
                .or(owner.map(SmolStr::from))
                .filter(|_| !is_known),
            is_whole: matches!(member.definition.properties, PropertyMap::Whole(_))
                || (owner.is_some() && resolved.secrecy != Secrecy::None),
            may_omit: owner.is_some(),
            resolved,
        })
    }

    /// Nothing can be told of what is inside it, either.
    fn undecided(&mut self, view: &View, member: &Member, outlook: Outlook) -> Outlook {
        let inside = Resource::under(view, member.stack, member.name()).filter(|it| it.is_live());
        self.entries.extend(inside.map(|record| PreviewEntry {
            name: record.name.clone(),
            resource_type: record.resource_type.clone(),
            resource: Some(record.id),
            effect: Effect::Unknown,
            reason: depends_on(member.name()),
        }));
        outlook
    }

    fn by_host(
        &mut self,
        traversal: &Traversal<'_, '_>,
        member: &Member,
        foreseen: &Foreseen,
    ) -> Outlook {
        let (view, definition, inputs) = (
            &**traversal.tx,
            &member.definition,
            &foreseen.resolved.inputs,
        );
        let held = self.search.newly_held_in(view, member.stack, inputs);
        self.held
            .extend(held.into_iter().map(|id| (id, member.name().clone())));
        let candidates = Candidates::of(view, &traversal.request, member);
        let outlook = foresee(definition, &candidates, foreseen, |values| {
            has_inputs(view, &traversal.stack, values, inputs)
        });
        let values = outlook
            .record
            .as_ref()
            .and_then(|it| view.peek::<ResourceValues>(&it.id));
        match (outlook.effect, values) {
            (Effect::Keep, Some(values)) => {
                let attributes = (!values.lacks(&definition.attributes_read))
                    .then(|| values.attributes.data().clone());
                self.learn(
                    member,
                    values.physical_id.clone(),
                    attributes,
                    Vec::new(),
                    values.secrecy,
                );
            }
            (Effect::Adopt, _) => self.learn(
                member,
                definition.external_id.clone(),
                None,
                Vec::new(),
                foreseen.resolved.secrecy,
            ),
            _ => {}
        }
        outlook
    }

    fn by_value(
        &mut self,
        traversal: &Traversal<'_, '_>,
        member: &Member,
        foreseen: &Foreseen,
    ) -> Outlook {
        let view = &**traversal.tx;
        let candidates = Candidates::of(view, &traversal.request, member);
        let record = candidates.for_engine(None);
        let mut budget = Budget::new(view.setting::<StackLimits>().template_bytes);
        let attributes = match member.definition.kind {
            Kind::Value => {
                value_attributes(foreseen.resolved.inputs.properties.data(), &mut budget)
            }
            _ => Ok(Data::map([])),
        };
        let attributes = match attributes {
            Ok(attributes) => attributes.sorted(),
            Err(fault) => {
                return Outlook::new(Effect::Fail, record.or(candidates.unstarted()), fault);
            }
        };
        // A new one's id is none that anything has been given.
        let id = record.map_or(Some("new".into()), |it| it.physical_id.clone());
        self.learn(
            member,
            id,
            Some(attributes),
            Vec::new(),
            foreseen.resolved.secrecy,
        );
        match record {
            Some(record) => kept_or_updated(view, record, foreseen, None),
            None => made(candidates.to_replace(&[]), candidates.unstarted()),
        }
    }

    fn by_owner(
        &mut self,
        traversal: &mut Traversal<'_, '_>,
        member: &Member,
        foreseen: &Foreseen,
    ) -> Result<Outlook, Error> {
        let expanded = traversal.expand(member, &foreseen.resolved)?;
        let member = referred::<Member>(traversal.tx, &(member.stack, member.name().clone()))?;
        let expanded = match expanded {
            Ok(expanded) => expanded,
            Err(error) => {
                let record = member.serving.and_then(|id| traversal.tx.peek(&id));
                return Ok(self.undecided(
                    traversal.tx,
                    &member,
                    Outlook::new(Effect::Fail, record, error),
                ));
            }
        };
        let first = self.entries.len();
        self.add_stack(traversal, member.name())?;
        let (view, record) = (&**traversal.tx, &expanded.record);
        let contents = member.contents(view, &expanded.nested.outputs);
        let attributes = contents.attributes(&mut self.resolver(traversal));
        let values = (!expanded.is_partial).then_some(attributes.values);
        self.learn(
            &member,
            record.physical_id.clone(),
            values,
            attributes.failures,
            foreseen.resolved.secrecy.max(attributes.secrecy),
        );
        if record.state == Phase::INIT_COMPLETE {
            return Ok(made(
                record.replaces.and_then(|id| view.peek(&id)),
                Some(record),
            ));
        }
        let effects = self.entries.iter().skip(first).map(|entry| entry.effect);
        let has_leftovers = view
            .lookup(Resource::LIVE_BY_OWNER, &record.id)
            .any(|it| !it.is_serving(view));
        let inside = effects
            .filter(|it| *it != Effect::Keep)
            .max_by_key(|it| *it != Effect::Unknown);
        Ok(kept_or_updated(
            view,
            record,
            foreseen,
            has_leftovers.then_some(Effect::Update).or(inside),
        ))
    }

    fn learn(
        &mut self,
        member: &Member,
        physical_id: Option<SmolStr>,
        attributes: Option<Data>,
        failures: Vec<(SmolStr, SmolStr)>,
        secrecy: Secrecy,
    ) {
        let kind = member.definition.kind;
        self.known.insert(
            member.name().clone(),
            Known {
                kind,
                physical_id,
                attributes,
                failures,
                secrecy,
            },
        );
    }
}

fn made(replaced: Option<&Row<Resource>>, unstarted: Option<&Row<Resource>>) -> Outlook {
    match replaced.filter(|old| old.is_live()) {
        Some(old) if old.marked_for_replacement => {
            Outlook::new(Effect::Replace, Some(old), "it is marked for replacement")
        }
        Some(old) => Outlook::new(
            Effect::Replace,
            Some(old),
            "it has another type, index_var or owner",
        ),
        None => Outlook::new(Effect::Create, unstarted, ""),
    }
}

/// `inside` is the most certain of the changes in its nested stack.
fn kept_or_updated(
    view: &View,
    record: &Row<Resource>,
    foreseen: &Foreseen,
    inside: Option<Effect>,
) -> Outlook {
    let changes = view
        .peek::<ResourceValues>(&record.id)
        .map(|it| foreseen.changes(it))
        .unwrap_or_default();
    let (effect, why) = match (inside, &foreseen.awaited) {
        _ if !changes.is_empty() => (
            Effect::Update,
            format!("changes {}", Vec::from_iter(changes).join(", ")),
        ),
        _ if record.state.progress == Progress::Failed => {
            (Effect::Update, format!("it is {}", record.state))
        }
        (Some(Effect::Unknown) | None, Some(name)) => (Effect::Unknown, depends_on(name)),
        (Some(Effect::Unknown), None) => (Effect::Unknown, "its nested stack may change".into()),
        (Some(_), _) => (Effect::Update, "its nested stack changes".into()),
        (None, None) => (Effect::Keep, String::new()),
    };
    Outlook::new(effect, Some(record), why)
}
