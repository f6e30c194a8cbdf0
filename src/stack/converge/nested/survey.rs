//! Checking a whole tree as its request is accepted, as far as that can be done before any resource
//! is read. What a nested template retains is protected from that moment, as in the root.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use crate::Error;
use crate::stack::converge::nested::expansion::Expander;
use crate::stack::converge::traversal::Traversal;
use crate::stack::converge::update::node::Resolved;
use crate::stack::data::Data;
use crate::stack::model::rows::owned_by;
use crate::stack::model::template::member::Member;
use crate::stack::template::owned::owner_of;
use crate::stack::template::{
    Budget, Definition, Identity, Kind, Resolver, Secrecy, Target, post_order, value_attributes,
};
use crate::stack::{Resource, ResourceValues, StackLimits, TemplateFault, TemplateSite};

struct Survey {
    budget: Budget,
    resources: usize,
    is_complete: bool,
    /// The attributes of the values so far, as far as they are known.
    values: BTreeMap<SmolStr, (Data, Secrecy)>,
}

impl Traversal<'_, '_> {
    /// Tells whether it could count every resource.
    pub(in crate::stack::converge) fn survey(&mut self, budget: Budget) -> Result<bool, Error> {
        let mut survey = Survey {
            budget,
            resources: 0,
            is_complete: true,
            values: BTreeMap::new(),
        };
        let mut served = Vec::new();
        for member in owned_by::<Member, _, _>(self.tx, &self.stack.id)
            .filter(|it| owner_of(it.name()).is_none())
        {
            survey.resources += 1;
            served
                .extend((member.definition.kind != Kind::Host).then(|| member.definition.clone()));
        }
        self.look_into_all(served.iter().map(|it| &**it).collect(), "", &mut survey)?;
        Ok(survey.is_complete)
    }

    /// Those that the engine serves in one stack, sorted by name. `file` is the one that declares them.
    fn look_into_all(
        &mut self,
        served: Vec<&Definition>,
        file: &str,
        survey: &mut Survey,
    ) -> Result<(), Error> {
        let places = |it: &&Definition| {
            Vec::from_iter(
                it.requires
                    .iter()
                    .filter_map(|name| served.binary_search_by(|it| it.name.cmp(name)).ok()),
            )
        };
        let order = post_order(&Vec::from_iter(served.iter().map(places)));
        for definition in order.into_iter().filter_map(|at| served.get(at)) {
            if !definition.is_uncertain {
                self.look_into(definition, file, survey)?;
            } else if Resource::named(self.tx, self.stack.id, &definition.name)
                .next()
                .is_some()
            {
                // Its faults may never matter, and it may nest for ever, but its objects need protection.
                let counted = survey.resources;
                without_refusals(self.look_into(definition, file, survey))?;
                survey.resources = counted;
            }
        }
        Ok(())
    }

    fn look_into(
        &mut self,
        definition: &Definition,
        file: &str,
        survey: &mut Survey,
    ) -> Result<(), Error> {
        if definition.kind == Kind::None {
            return Ok(());
        }
        let (view, limits) = (&*self.tx, self.tx.setting::<StackLimits>());
        let refuse = |fault: TemplateFault| fault.in_resource(&definition.name, file);
        let mut resolver = Resolver::new(limits, |name: &SmolStr| {
            let (attributes, secrecy) = survey.values.get(name)?;
            Some(Target {
                kind: Kind::Value,
                physical_id: None,
                attributes: Some(attributes),
                failures: &[],
                secrecy: *secrecy,
            })
        })
        .lenient();
        resolver.budget = survey.budget;
        let resolved = Resolved::new(definition, &mut resolver);
        survey.budget = resolver.budget;
        let resolved = resolved.map_err(|error| refuse(TemplateFault::Unresolvable(error)))?;
        let Some(nesting) = &definition.nesting else {
            let attributes =
                value_attributes(resolved.inputs.properties.data(), &mut survey.budget);
            survey.values.insert(
                definition.name.clone(),
                (attributes.map_err(refuse)?.sorted(), resolved.secrecy),
            );
            return Ok(());
        };
        let serving = Member::of(view, self.stack.id, &definition.name).and_then(|it| it.serving);
        let opened = serving.filter(|id| {
            view.peek::<ResourceValues>(id)
                .is_some_and(|it| it.kind == definition.kind)
        });
        let expander = Expander {
            view,
            stack: &self.stack,
            is_rollback: false,
            definition,
            resolved: &resolved,
            record: opened
                .and_then(|id| view.peek::<Resource>(&id))
                .map(|it| &**it),
            identity: Identity::UNKNOWN,
        };
        let expansion = expander.expand(&mut survey.budget)?;
        survey.is_complete &= !expansion.is_partial;
        survey.resources += expansion
            .bound
            .definitions
            .iter()
            .filter(|it| !it.is_uncertain)
            .count();
        if survey.resources > limits.resources {
            let fault = TemplateFault::TooManyResources {
                count: survey.resources,
                limit: limits.resources,
            };
            return Err(fault.at(TemplateSite::Template).into());
        }
        self.protect_absent(&expansion.bound.absent)?;
        for inner in &expansion.bound.definitions {
            self.protect(inner)?;
            survey.is_complete &= !inner.is_uncertain;
        }
        let served = expansion
            .bound
            .definitions
            .iter()
            .filter(|it| it.kind != Kind::Host);
        self.look_into_all(served.collect(), &nesting.file, survey)
    }
}

pub(in crate::stack::converge) fn without_refusals<T>(
    result: Result<T, Error>,
) -> Result<(), Error> {
    match result {
        Ok(_) | Err(Error::Template(_)) => Ok(()),
        Err(error) => Err(error),
    }
}
