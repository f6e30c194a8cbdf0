//! What a template says about objects that exist, whether or not it still has their resources.

use std::collections::{BTreeMap, BTreeSet};

use smol_str::SmolStr;

use super::bind::output;
use super::define::{former_objects_policy, section};
use super::definition::{BoundOutput, Definition, Kind, Secrecy, Served};
use super::evaluator::{Calls, Evaluator};
use super::owned::path_in;
use super::program::Program;
use super::scope::{History, Scope};
use super::stopped::Stopped;
use crate::stack::data::Data;
use crate::stack::template::footprint::Budget;
use crate::stack::template::{ResourceSpec, Template, TemplateError, TemplateSite};

/// A resource as it would be if it were switched on, with just what deletion policies depend on: its
/// own policy, and the properties of an owner or a value. A policy that is invalid counts as `Delete`,
/// and the definition is uncertain while its policy is not known.
pub(crate) type Cover = Definition;

/// What one stack of a tree would define for the names that it has stored.
#[derive(Default)]
pub(crate) struct Covers {
    /// The names that have a policy or had a nested stack, and the values that those may read, by path.
    pub(crate) resources: Vec<Cover>,
    /// By name, if they were asked for.
    pub(crate) outputs: Vec<BoundOutput>,
}

/// The live records of one stack of a tree.
#[derive(Default)]
pub(crate) struct Stored {
    pub(crate) names: BTreeSet<SmolStr>,
    /// The type of each name that is an owner.
    pub(crate) owners: BTreeMap<SmolStr, SmolStr>,
    /// Whether a policy may depend on the stack's outputs.
    pub(crate) is_read: bool,
}

impl History for Stored {
    fn former_type(&self, name: &str) -> Option<SmolStr> {
        self.owners.get(name).cloned()
    }
}

impl Template {
    /// The name of each resource, with its type before the registry.
    pub(crate) fn written_types(&self) -> impl Iterator<Item = (SmolStr, SmolStr)> {
        (self.resources.iter())
            .map(|(name, spec)| (name.into(), spec.resource_type.as_str().into()))
    }

    /// `given` is a map of the parameters' values.
    pub(crate) fn covers(
        &self,
        given: &Data,
        scope: &Scope<'_>,
        stored: &Stored,
        budget: &mut Budget,
    ) -> Result<Covers, TemplateError> {
        let had_contents = |name: &str| scope.history.former_type(name).is_some();
        let is_wanted = |name: &str, spec: &ResourceSpec| {
            let has_policy = spec.deletion_policy.is_some() || spec.external_id.is_some();
            stored.names.contains(name) && (has_policy || had_contents(name))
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
        (evaluator.calls, evaluator.keeps_order) = (Calls::Tolerated, false);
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

/// It fails only if the budget is exhausted.
fn filled_in(
    mut cover: Cover,
    spec: &ResourceSpec,
    evaluator: &mut Evaluator<'_>,
) -> Result<Cover, Stopped> {
    evaluator.calls = Calls::Refused;
    match former_objects_policy(spec, evaluator) {
        Ok(Some(policy)) => cover.traits.deletion_policy = policy,
        Ok(None) => cover.is_uncertain = true,
        Err(stop) if stop.is_exhausted() => return Err(stop),
        Err(_) => {}
    }
    if matches!(cover.kind, Kind::Host | Kind::None) {
        return Ok(cover);
    }
    (evaluator.calls, evaluator.keeps_order) = (Calls::Tolerated, true);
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
