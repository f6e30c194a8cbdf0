//! Checking a template and filling in its parameters.

use smol_str::SmolStr;

use super::define::{definition, exists, former_object_policy, output};
use super::evaluator::{CallMode, Evaluator, Reference};
use crate::stack::data::{Data, DataMap};
use crate::stack::template::eval::definition::{
    AttributesRead, BoundOutput, Definition, Secrecy, Served,
};
use crate::stack::template::eval::owned::path_in;
use crate::stack::template::eval::program::Program;
use crate::stack::template::eval::scope::{Purpose, Scope};

use crate::stack::template::footprint::{self, Budget};
use crate::stack::template::order::{cycle, dependencies_first};
use crate::stack::template::{
    DeletionPolicy, ParameterSpec, ResourceSpec, Template, TemplateError, TemplateFault,
    TemplateSite,
};

/// A valid template with its parameters filled in. Only references to resources are still
/// unresolved.
#[derive(Default)]
pub(crate) struct Bound {
    pub(crate) description: SmolStr,
    pub(crate) parameters: DataMap,
    pub(crate) immutable: Vec<SmolStr>,
    pub(crate) hidden: Vec<SmolStr>,
    /// The resources that exist, sorted by name.
    pub(crate) definitions: Vec<Definition>,
    /// The root template's disabled resources that have a `Retain` or `Snapshot` policy, which
    /// still protects any object that they had.
    pub(crate) absent: Vec<(SmolStr, DeletionPolicy)>,
    /// The outputs, sorted by name.
    pub(crate) outputs: Vec<BoundOutput>,
}

/// A resource whose condition is true or not known yet.
struct Enabled<'a> {
    name: &'a str,
    spec: &'a ResourceSpec,
    is_uncertain: bool,
}

impl Template {
    /// Checks the template and fills in its parameters. `given` maps parameter names to values.
    pub(crate) fn bind(
        &self,
        given: &Data,
        scope: &Scope<'_>,
        budget: &mut Budget,
    ) -> Result<Bound, TemplateError> {
        let (count, limit) = (self.resources.len(), scope.limits.resources);
        if count > limit {
            return Err(TemplateFault::TooManyResources { count, limit }.at(TemplateSite::Template));
        }
        let parts = count + self.conditions.len() + self.outputs.len();
        let described =
            budget.spend(footprint::label(&self.description) + parts * footprint::VALUE);
        described.map_err(|exhausted| TemplateFault::from(exhausted).at(TemplateSite::Template))?;
        let values = self.parameter_values(given, scope, budget)?;
        let mut evaluator = Evaluator::new(self, scope, &values, *budget);
        let defined = self.define(&mut evaluator);
        let defined = defined.and_then(|defined| Ok((defined, self.absent(&mut evaluator)?)));
        *budget = evaluator.budget;
        let ((definitions, outputs), absent) = defined?;

        let names_where = |has: fn(&ParameterSpec) -> bool| {
            let chosen = self.parameters().filter(|(_, spec)| has(spec));
            chosen.map(|(name, _)| name.into()).collect()
        };
        let values =
            (values.into_iter()).map(|(name, parameter)| (name.into(), parameter.value.sorted()));
        Ok(Bound {
            description: self.description.as_str().into(),
            parameters: DataMap::new(Data::map(values)),
            immutable: names_where(ParameterSpec::is_immutable),
            hidden: names_where(ParameterSpec::is_hidden),
            definitions,
            absent,
            outputs,
        })
    }

    /// Decides each resource's condition, records the results in `evaluator`, and returns the
    /// enabled resources.
    fn enabled<'a>(
        &'a self,
        evaluator: &mut Evaluator<'a>,
    ) -> Result<Vec<Enabled<'a>>, TemplateError> {
        let mut enabled = Vec::with_capacity(self.resources.len());
        evaluator.resources.reserve(self.resources.len());
        for (name, spec) in &self.resources {
            let exists = if name.is_empty() || name.contains('/') {
                Err(TemplateFault::InvalidName.into())
            } else if self.parameters.contains_key(name) {
                Err(TemplateFault::NameShared.into())
            } else {
                exists(spec.condition.as_ref(), evaluator)
            };
            let site = || TemplateSite::Resource(name.clone());
            let exists = exists.map_err(|stop| stop.at(site()))?;
            (evaluator.resources).insert(name, (exists != Some(false)).then_some(enabled.len()));
            if exists != Some(false) {
                let served = evaluator.scope.serve(name, &spec.resource_type);
                let served = if exists.is_none() {
                    served.or_else(|_| Ok(Served::by_host("")))
                } else {
                    served
                };
                evaluator
                    .served
                    .push(served.map_err(|fault| fault.at(site()))?);
                enabled.push(Enabled {
                    name,
                    spec,
                    is_uncertain: exists.is_none(),
                });
            }
        }
        Ok(enabled)
    }

    fn absent(
        &self,
        evaluator: &mut Evaluator<'_>,
    ) -> Result<Vec<(SmolStr, DeletionPolicy)>, TemplateError> {
        evaluator.calls = CallMode::Refused;
        let mut protected = Vec::new();
        for (name, spec) in &self.resources {
            let is_absent = evaluator.resources.get(name.as_str()) == Some(&None);
            if !is_absent || evaluator.scope.owner.is_some() {
                continue;
            }
            match former_object_policy(spec, evaluator) {
                Err(stop) if stop.is_exhausted() => {
                    return Err(stop.at(TemplateSite::Resource(name.clone())));
                }
                // Errors in a disabled resource are ignored.
                Err(_) | Ok(None | Some(DeletionPolicy::Delete)) => {}
                Ok(Some(policy)) => protected.push((name.into(), policy)),
            }
        }
        Ok(protected)
    }

    fn define<'a>(
        &'a self,
        evaluator: &mut Evaluator<'a>,
    ) -> Result<(Vec<Definition>, Vec<BoundOutput>), TemplateError> {
        let (enabled, scope) = (self.enabled(evaluator)?, evaluator.scope);
        let names: Vec<&str> = enabled.iter().map(|resource| resource.name).collect();
        let mut reads = vec![AttributesRead::default(); names.len()];
        let mut definitions = Vec::with_capacity(names.len());
        let mut requires = Vec::with_capacity(names.len());
        for (
            Enabled {
                name,
                spec,
                is_uncertain,
            },
            served,
        ) in enabled.into_iter().zip(evaluator.served.clone())
        {
            let path = path_in(scope.path(), name);
            let mut defined = match definition(
                Definition::new(path.clone(), &spec.resource_type, served),
                spec,
                evaluator,
            ) {
                Err(_) if is_uncertain => Definition::unknown(path),
                defined => defined.map_err(|stop| stop.at(TemplateSite::Resource(name.into())))?,
            };
            let mut indexes = take_references(evaluator, &mut reads);
            // Ignore the edges of a resource that may not exist, since a cycle through it may not
            // be real.
            indexes.retain(|_| !is_uncertain);
            let path_at = |index: &usize| {
                path_in(scope.path(), names.get(*index).copied().unwrap_or_default())
            };
            defined.requires = indexes.iter().map(path_at).collect();
            defined.is_uncertain |= is_uncertain;
            definitions.push(defined);
            requires.push(indexes);
        }
        let mut outputs = Vec::new();
        (evaluator.keeps_order, evaluator.is_switched_off) = (false, false);
        evaluator.calls = match scope.purpose {
            Purpose::Graph => CallMode::Skipped,
            _ => CallMode::Deferred,
        };
        for (name, spec) in &self.outputs {
            evaluator.secrecy = Secrecy::None;
            let value =
                output(spec, evaluator).or_else(|stop| match stop.fault_of_one_value() {
                    Some(fault) => Ok(Program::failing(fault)),
                    None => Err(stop.at(TemplateSite::Output(name.clone()))),
                })?;
            let (name, description) = (name.into(), spec.description.as_str().into());
            outputs.push(BoundOutput {
                name,
                description,
                value,
                secrecy: evaluator.secrecy,
            });
            take_references(evaluator, &mut reads);
        }
        dependencies_first(&requires).map_err(|members| {
            let (first, fault) = cycle(&members, &names);
            fault.at(TemplateSite::Resource(first))
        })?;
        for (definition, read) in definitions.iter_mut().zip(reads) {
            definition.attributes_read = read;
        }
        Ok((definitions, outputs))
    }
}

/// Drains the evaluator's references, and records in `reads` which attributes they read. Returns
/// the indexes of their targets, sorted and without duplicates.
fn take_references(evaluator: &mut Evaluator<'_>, reads: &mut [AttributesRead]) -> Vec<usize> {
    let indexes = evaluator
        .references
        .drain(..)
        .map(|reference| match reference {
            Reference::PhysicalId(index) => index,
            Reference::Attribute(index, name) => {
                if let Some(read) = reads.get_mut(index) {
                    read.add(name);
                }
                index
            }
        });
    let mut indexes: Vec<usize> = indexes.collect();
    indexes.sort_unstable();
    indexes.dedup();
    indexes
}
