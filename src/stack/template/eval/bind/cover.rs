//! Finds the deletion policies that a template gives to existing objects, even where it disables
//! their resources.

use std::collections::{BTreeMap, BTreeSet};

use smol_str::SmolStr;

use super::define::{former_object_policy, output, section};
use super::evaluator::{CallMode, Evaluator};
use super::stopped::Stopped;
use crate::stack::data::Data;
use crate::stack::template::eval::definition::{BoundOutput, Definition, Kind, Secrecy, Served};
use crate::stack::template::eval::owned::path_in;
use crate::stack::template::eval::program::Program;
use crate::stack::template::eval::scope::{History, Scope};
use crate::stack::template::footprint::Budget;
use crate::stack::template::{ResourceSpec, Template, TemplateError, TemplateSite};

/// A partial definition of a resource, evaluated as if it were enabled. It has only what deletion
/// policies depend on: the resource's own policy, and the properties of an owner or a value. An
/// invalid policy counts as `Delete`. The cover is marked uncertain while its policy is unknown.
pub(crate) type Cover = Definition;

/// The covers that one stack's template gives to that stack's stored resources.
#[derive(Default)]
pub(crate) struct Covers {
    /// The resources that have a policy or had a nested stack, and the `OS::Heat::Value` resources
    /// that they may read, sorted by path.
    pub(crate) resources: Vec<Cover>,
    /// The members of a chain that are leaving their templates, each with the template that it had.
    pub(crate) former: Vec<Cover>,
    /// The template that a chain lists for each member, by path. It has the new members too.
    pub(crate) listed: BTreeMap<SmolStr, SmolStr>,
    /// The outputs, sorted by name. Empty unless [`StoredNames::is_read`] is set.
    pub(crate) outputs: Vec<BoundOutput>,
    /// Whether the type of a member is not known yet, so that its former type stands in.
    pub(crate) has_guessed_types: bool,
}

/// The live records of one stack of a tree.
#[derive(Default)]
pub(crate) struct StoredNames {
    pub(crate) names: BTreeSet<SmolStr>,
    /// The type of each owner, by name.
    pub(crate) owners: BTreeMap<SmolStr, SmolStr>,
    /// Whether a policy may depend on the stack's outputs.
    pub(crate) is_read: bool,
    /// Whether the resources without a policy get a cover too.
    pub(crate) covers_all: bool,
}

impl History for StoredNames {
    fn former_type(&self, name: &str) -> Option<SmolStr> {
        self.owners.get(name).cloned()
    }
}

impl Template {
    /// The name of each resource, with its type before the registry maps it.
    pub(crate) fn written_types(&self) -> impl Iterator<Item = (SmolStr, SmolStr)> {
        (self.resources.iter())
            .map(|(name, spec)| (name.into(), spec.resource_type.as_str().into()))
    }

    /// Computes the covers for the `stored` resources. `given` maps parameter names to values.
    pub(crate) fn covers(
        &self,
        given: &Data,
        scope: &Scope<'_>,
        stored: &StoredNames,
        budget: &mut Budget,
    ) -> Result<Covers, TemplateError> {
        let had_contents = |name: &str| scope.history.former_type(name).is_some();
        let is_wanted = |name: &str, spec: &ResourceSpec| {
            let has_policy = spec.deletion_policy.is_some() || spec.external_id.is_some();
            stored.names.contains(name) && (has_policy || stored.covers_all || had_contents(name))
        };
        if !stored.is_read && !(self.resources.iter()).any(|(name, spec)| is_wanted(name, spec)) {
            return Ok(Covers::default());
        }
        let values = self.parameter_values(given, scope, budget)?;
        let mut evaluator = Evaluator::new(self, scope, &values, *budget);

        (evaluator.resources).extend(self.resources.keys().map(|name| (name.as_str(), Some(0))));
        let mut covers = Covers::default();
        for (name, spec) in &self.resources {
            let served = (scope.serve(name, &spec.resource_type).ok())
                .filter(|served| served.kind == Kind::Value || had_contents(name))
                .unwrap_or_else(|| Served::by_host(""));
            if served.kind == Kind::Value || is_wanted(name, spec) {
                let cover = Cover::new(path_in(scope.path(), name), &spec.resource_type, served);
                let cover = filled_in(cover, spec, &mut evaluator);
                covers
                    .resources
                    .push(cover.map_err(|stop| stop.at(TemplateSite::Resource(name.clone())))?);
            }
        }
        (evaluator.calls, evaluator.keeps_order) = (CallMode::Tolerated, false);
        for (name, spec) in self.outputs.iter().filter(|_| stored.is_read) {
            let value = match output(spec, &mut evaluator) {
                Err(stop) if stop.is_exhausted() => {
                    return Err(stop.at(TemplateSite::Output(name.clone())));
                }
                value => value.unwrap_or_else(|_| Program::constant(Data::Unknown)),
            };
            covers.outputs.push(BoundOutput {
                name: name.into(),
                description: SmolStr::default(),
                value,
                secrecy: Secrecy::None,
            });
        }
        *budget = evaluator.budget;
        Ok(covers)
    }
}

/// Fills in a cover's policy and properties. Fails only if the budget is exhausted.
fn filled_in(
    mut cover: Cover,
    spec: &ResourceSpec,
    evaluator: &mut Evaluator<'_>,
) -> Result<Cover, Stopped> {
    evaluator.calls = CallMode::Refused;
    match former_object_policy(spec, evaluator) {
        Ok(Some(policy)) => cover.traits.deletion_policy = policy,
        Ok(None) => cover.is_uncertain = true,
        Err(stop) if stop.is_exhausted() => return Err(stop),
        Err(_) => {}
    }
    if matches!(cover.kind, Kind::Host | Kind::None) {
        return Ok(cover);
    }
    (evaluator.calls, evaluator.keeps_order) = (CallMode::Tolerated, true);
    let sections = [
        (&spec.properties, &mut cover.properties),
        (&spec.metadata, &mut cover.metadata),
    ];
    for (written, compiled) in sections {
        match section(written, "properties", evaluator, &mut Vec::new()) {
            Ok(section) => *compiled = section,
            Err(stop) if stop.is_exhausted() => return Err(stop),
            Err(_) => {}
        }
    }
    let requires = BTreeSet::from_iter(cover.references().map(|(path, _)| path.clone()));
    cover.requires = requires.into_iter().collect();
    Ok(cover)
}
