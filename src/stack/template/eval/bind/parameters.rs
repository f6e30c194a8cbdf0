//! The values of a template's parameters.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use crate::stack::data::Data;
use crate::stack::template::eval::scope::{Purpose, Scope};
use crate::stack::template::footprint::{self, Budget};
use crate::stack::template::{ParameterSpec, Template, TemplateError, TemplateFault, TemplateSite};

pub(crate) const PROJECT_ID: &str = "OS::project_id";

pub(crate) struct Parameter {
    pub(crate) value: Data,
    pub(crate) is_hidden: bool,
}

impl Template {
    /// Computes every parameter's value from the map `given`. A null there selects the default. In
    /// a nested template, a null for a parameter without a default selects the type's empty value.
    pub(super) fn parameter_values(
        &self,
        given: &Data,
        scope: &Scope<'_>,
        budget: &mut Budget,
    ) -> Result<BTreeMap<&str, Parameter>, TemplateError> {
        let site = |name: &str| TemplateSite::Parameter(name.into());
        let is_strict = scope.purpose != Purpose::Policies;
        if let Some((name, _)) = given
            .written_entries()
            .find(|(name, _)| is_strict && !self.parameters.contains_key(name.as_str()))
        {
            // The names of an owner's properties may come from a secret.
            let is_secret = scope.owner.is_some_and(|owner| {
                owner
                    .definition
                    .nesting
                    .iter()
                    .any(|nesting| nesting.has_computed_names)
                    && owner.is_secret(name)
            });
            return Err(TemplateFault::Undeclared.at(site(if is_secret { "…" } else { name })));
        }
        let predefined = |value: &Data| Parameter {
            value: value.clone(),
            is_hidden: false,
        };
        let mut values = BTreeMap::from([
            ("OS::stack_id", predefined(&scope.identity.id)),
            ("OS::stack_name", predefined(&scope.identity.name)),
            (PROJECT_ID, predefined(&scope.library.project)),
        ]);
        for (name, spec) in self.parameters() {
            let given = if *given == Data::Unknown {
                Some(given)
            } else {
                given.get(name)
            };
            let value = match value_of(name, spec, given, scope, budget) {
                Ok(value) => value,
                Err(fault) if is_strict || matches!(fault, TemplateFault::TooMuchMemory { .. }) => {
                    return Err(fault.at(site(name)));
                }
                Err(_) => Data::Null,
            };
            let is_secret = given.is_some_and(|given| *given != Data::Null)
                && scope
                    .owner
                    .is_some_and(|owner| owner.is_secret(&SmolStr::from(name)));
            values.insert(
                name,
                Parameter {
                    value,
                    is_hidden: spec.is_hidden() || is_secret,
                },
            );
        }
        Ok(values)
    }
}

fn value_of(
    name: &str,
    spec: &ParameterSpec,
    given: Option<&Data>,
    scope: &Scope<'_>,
    budget: &mut Budget,
) -> Result<Data, TemplateFault> {
    let depth = scope.limits.depth;
    let (kind, is_nested) = (spec.parameter_type(), scope.owner.is_some());
    let default = spec.ordered_default()?;
    if let Some(default) = default.filter(|_| !is_nested) {
        // The root's defaults must meet the constraints even where they are not used.
        spec.accept(&kind.given_as_value(default, budget)?, depth, budget)?;
    }
    let value = match given.filter(|given| **given != Data::Null) {
        Some(property) if is_nested => Some(kind.property_as_value(property, budget)?),
        given => (given
            .or_else(|| scope.library.default_of(name, kind))
            .or(default))
        .map(|value| kind.given_as_value(value, budget))
        .transpose()?,
    };
    let value = match value {
        Some(value) => spec.accept(&value, depth, budget)?,
        None if is_nested && given.is_some() => spec.accept(&kind.empty_value(), depth, budget)?,
        None if scope.purpose == Purpose::Graph => Data::Unknown,
        None => return Err(TemplateFault::NoValue),
    };
    budget.spend(footprint::label(name) + footprint::shared(&value))?;
    if scope.owner.is_none() {
        budget.spend(value.size().bytes.saturating_mul(4))?;
    }
    Ok(value)
}
