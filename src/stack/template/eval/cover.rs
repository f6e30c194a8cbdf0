//! What a template says about objects that exist, whether or not it still has their resources.

use std::collections::BTreeSet;

use smol_str::SmolStr;

use super::bind::{former_objects_policy, section};
use super::definition::{Definition, Kind, Served};
use super::evaluator::{Calls, Evaluator, Stopped};
use super::owned::path_in;
use super::scope::Scope;
use crate::stack::data::Data;
use crate::stack::template::footprint::Budget;
use crate::stack::template::{ResourceSpec, Template, TemplateError, TemplateSite};

/// A resource as it would be if it were switched on, with just what deletion policies depend on: its
/// own policy, and the properties of an owner or a value. A policy that is invalid counts as `Delete`,
/// and the definition is uncertain while its policy is not known.
pub(crate) type Cover = Definition;

impl Template {
    /// The covers of the `stored` names that have a policy or had a nested stack, and of the values
    /// that those may read, sorted by path. `given` is a map of the parameters' values.
    pub(crate) fn covers(
        &self,
        given: &Data,
        scope: &Scope<'_>,
        stored: &BTreeSet<SmolStr>,
        budget: &mut Budget,
    ) -> Result<Vec<Cover>, TemplateError> {
        let had_contents = |name: &str| scope.history.former_type(name).is_some();
        let is_wanted = |name: &str, spec: &ResourceSpec| {
            let has_policy = spec.deletion_policy.is_some() || spec.external_id.is_some();
            stored.contains(name) && (has_policy || had_contents(name))
        };
        if !(self.resources.iter()).any(|(name, spec)| is_wanted(name, spec)) {
            return Ok(Vec::new());
        }
        let values = self.parameter_values(given, scope, budget)?;
        let mut evaluator = Evaluator::new(scope, &values, *budget);
        // A condition that cannot be decided makes invalid only the policies that use it.
        let _ = self.decide_conditions(&mut evaluator);
        (evaluator.resources).extend(self.resources.keys().map(|name| (name.as_str(), Some(0))));
        let mut covers = Vec::new();
        for (name, spec) in &self.resources {
            let served = (scope.serve(name, &spec.resource_type).ok())
                .filter(|served| served.kind == Kind::Value || had_contents(name))
                .unwrap_or_else(|| Served::by_host(""));
            if served.kind == Kind::Value || is_wanted(name, spec) {
                let cover = Cover::new(path_in(scope.path(), name), &spec.resource_type, served);
                let cover = filled_in(cover, spec, &mut evaluator);
                covers.push(cover.map_err(|stop| stop.at(TemplateSite::Resource(name.clone())))?);
            }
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
