//! Checking a template and filling in its parameters.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};
use smol_str::SmolStr;

use super::error::malformed;
use super::expr::Node;
use super::order::{cycle, dependencies_first};
use super::scope::{Reference, Scope, Stop};
use super::value::{Shallow, leaves, text};
use super::{
    AttributesRead, Condition, Definition, DeletionPolicy, Expr, OutputSpec, ParameterSpec,
    ParameterType, Program, ResourceSpec, Section, Template, TemplateError, TemplateFault,
    TemplateSite, Traits,
};
use crate::stack::{StackId, StackLimits};

const PROJECT_ID: &str = "OS::project_id";

/// The stack that a template is bound for.
#[derive(Clone, Copy)]
pub(in crate::stack) struct Identity<'a> {
    pub(in crate::stack) id: StackId,
    pub(in crate::stack) name: &'a str,
}

/// A valid template in which only references to resources are still open.
#[derive(Default)]
pub(in crate::stack) struct Bound {
    pub(in crate::stack) description: SmolStr,
    pub(in crate::stack) parameters: BTreeMap<String, Value>,
    pub(in crate::stack) immutable: Vec<String>,
    /// Every string and number in the values of hidden parameters.
    pub(in crate::stack) secrets: BTreeSet<String>,
    /// The resources that exist, each after those that it requires.
    pub(in crate::stack) definitions: Vec<Definition>,
    /// Each output's name, description and value.
    pub(in crate::stack) outputs: Vec<(SmolStr, SmolStr, Program)>,
}

impl Template {
    /// Without a `stack`, only the graph is wanted, so a parameter may lack a value.
    pub(in crate::stack) fn bind(
        &self,
        given: &BTreeMap<String, Shallow>,
        stack: Option<Identity<'_>>,
        limits: StackLimits,
    ) -> Result<Bound, TemplateError> {
        let (count, limit) = (self.resources.len(), limits.resources);
        if count > limit {
            return Err(TemplateFault::TooManyResources { count, limit }.at(TemplateSite::Template));
        }
        let values = self.parameter_values(given, stack, limits.depth)?;
        let mut scope = Scope::new(&values, limits);
        self.decide_conditions(&mut scope)?;
        let (definitions, outputs) = self.define(&mut scope)?;

        let mut bound = Bound {
            description: self.description.as_str().into(),
            definitions,
            outputs,
            ..Bound::default()
        };
        for (name, value) in values {
            let (spec, value) = (self.parameters.get(&name), value.unwrap_or_default());
            if spec.is_some_and(ParameterSpec::is_hidden) {
                leaves(&value, |secret| bound.secrets.extend([secret.into()]));
            }
            if spec.is_some_and(ParameterSpec::is_immutable) {
                bound.immutable.push(name.clone());
            }
            bound.parameters.insert(name, value);
        }
        bound.secrets.remove("");
        Ok(bound)
    }

    fn parameter_values(
        &self,
        given: &BTreeMap<String, Shallow>,
        stack: Option<Identity<'_>>,
        depth: usize,
    ) -> Result<BTreeMap<String, Option<Value>>, TemplateError> {
        let site = |name: &str| TemplateSite::Parameter(name.into());
        let is_declared = |name: &str| name == PROJECT_ID || self.parameters.contains_key(name);
        if let Some(name) = given.keys().find(|name| !is_declared(name)) {
            return Err(TemplateFault::Undeclared.at(site(name)));
        }
        let project = ParameterSpec::new(ParameterType::String).default("");
        let mut values = BTreeMap::from([
            (
                "OS::stack_id".into(),
                stack.map(|s| s.id.to_string().into()),
            ),
            ("OS::stack_name".into(), stack.map(|s| s.name.into())),
        ]);
        for (name, spec) in std::iter::once((PROJECT_ID, &project)).chain(self.parameters()) {
            let value = (given.get(name)).filter(|value| value.within(0) != Some(&Value::Null));
            let value = match value.or(spec.default.as_ref()) {
                Some(value) => spec.accept(value, depth).map(Some),
                None if stack.is_some() => Err(TemplateFault::NoValue),
                None => Ok(None),
            };
            values.insert(name.into(), value.map_err(|fault| fault.at(site(name)))?);
        }
        Ok(values)
    }

    /// Decides each named condition once, after those that it names.
    fn decide_conditions<'a>(&'a self, scope: &mut Scope<'a>) -> Result<(), TemplateError> {
        let site = |name: &str| TemplateSite::Condition(name.into());
        let (names, conditions): (Vec<&str>, Vec<&Condition>) = (self.conditions.iter())
            .map(|(name, condition)| (name.as_str(), condition))
            .unzip();
        let requires = (names.iter().zip(&conditions))
            .map(|(name, condition)| named_in(condition, &names).map_err(|f| f.at(site(name))))
            .collect::<Result<Vec<_>, _>>()?;
        let order = dependencies_first(&requires).map_err(|members| {
            let (first, fault) = cycle(&members, &names);
            fault.at(site(&first))
        })?;
        for (name, condition) in order
            .iter()
            .filter_map(|at| names.get(*at).zip(conditions.get(*at)))
        {
            // A parameter without a value matters only if the condition is used.
            match scope.holds(&condition.0.node) {
                Err(Stop::Fault(fault)) => return Err(fault.at(site(name))),
                decided => scope.conditions.insert(name, decided),
            };
        }
        Ok(())
    }

    /// Lists in `scope` which resources exist, and gives those.
    fn enabled<'a>(
        &'a self,
        scope: &mut Scope<'a>,
    ) -> Result<Vec<(&'a str, &'a ResourceSpec)>, TemplateError> {
        let mut enabled = Vec::new();
        for (name, spec) in &self.resources {
            let exists = if name.is_empty() || name.contains('/') {
                Err(TemplateFault::InvalidName.into())
            } else if self.parameters.contains_key(name) {
                Err(TemplateFault::NameShared.into())
            } else {
                exists(spec.condition.as_ref(), scope)
            };
            let exists = exists.map_err(|stop| stop.at(TemplateSite::Resource(name.clone())))?;
            (scope.resources).insert(name, exists.then_some(enabled.len()));
            enabled.extend(exists.then_some((name.as_str(), spec)));
        }
        Ok(enabled)
    }

    #[expect(clippy::type_complexity, reason = "two fields of `Bound`")]
    fn define<'a>(
        &'a self,
        scope: &mut Scope<'a>,
    ) -> Result<(Vec<Definition>, Vec<(SmolStr, SmolStr, Program)>), TemplateError> {
        let enabled = self.enabled(scope)?;
        let names: Vec<&str> = enabled.iter().map(|(name, _)| *name).collect();
        let mut reads = vec![AttributesRead::default(); names.len()];
        let (mut definitions, mut requires, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
        for (name, spec) in enabled {
            let site = || TemplateSite::Resource(name.into());
            definitions.push(definition(name, spec, scope).map_err(|stop| stop.at(site()))?);
            requires.push(take_references(scope, &mut reads));
        }
        for (name, spec) in &self.outputs {
            let site = || TemplateSite::Output(name.clone());
            let program = output(spec, scope).map_err(|stop| stop.at(site()))?;
            outputs.push((name.into(), spec.description.as_str().into(), program));
            take_references(scope, &mut reads);
        }
        let order = dependencies_first(&requires).map_err(|members| {
            let (first, fault) = cycle(&members, &names);
            fault.at(TemplateSite::Resource(first))
        })?;
        Ok((link(definitions, &requires, reads, &order), outputs))
    }
}

/// The places in `names` of the conditions that one names, having checked all of it.
fn named_in(condition: &Condition, names: &[&str]) -> Result<Vec<usize>, TemplateFault> {
    let mut found = Vec::new();
    condition.0.node.walk(&mut |node| match node {
        Node::Named(name) => {
            let unknown = |_| TemplateFault::UnknownCondition { name: name.clone() };
            found.push(names.binary_search(&name.as_str()).map_err(unknown));
        }
        Node::Resource(_) | Node::Attribute(_) => {
            let is_id = matches!(node, Node::Resource(_));
            let function = if is_id { "get_resource" } else { "get_attr" }.into();
            found.push(Err(TemplateFault::FunctionInCondition { function }));
        }
        Node::Fault(fault) => found.push(Err(TemplateFault::clone(fault))),
        _ => {}
    });
    found.into_iter().collect()
}

fn exists(condition: Option<&Condition>, scope: &mut Scope<'_>) -> Result<bool, Stop> {
    condition.map_or(Ok(true), |condition| scope.holds(&condition.0.node))
}

/// Leaves all that the resource depends on in the scope's references.
fn definition(name: &str, spec: &ResourceSpec, scope: &mut Scope<'_>) -> Result<Definition, Stop> {
    if spec.resource_type.is_empty() {
        return Err(TemplateFault::MissingKey { key: "type" }.into());
    }
    let mut definition = Definition {
        name: name.into(),
        resource_type: spec.resource_type.as_str().into(),
        description: spec.description.as_str().into(),
        properties: section(&spec.properties, "properties", scope)?,
        metadata: section(&spec.metadata, "metadata", scope)?,
        traits: traits(spec, scope)?,
        external_id: None,
        requires: Vec::new(),
        required_by: Vec::new(),
        attributes_read: AttributesRead::default(),
    };
    for name in &spec.depends_on {
        let unknown = || TemplateFault::UnknownResource { name: name.clone() };
        let place = scope.resources.get(name.as_str()).ok_or_else(unknown)?;
        scope.references.extend(place.map(Reference::PhysicalId));
    }
    let external_id = match setting(spec.external_id.as_ref(), "external_id", scope)? {
        Some(Value::Null) => return Ok(definition),
        Some(id) => (text(&id).filter(|id| !id.is_empty()).map(SmolStr::from))
            .ok_or(malformed("external_id", "a string that is not empty"))?,
        None => SmolStr::default(),
    };
    if !spec.depends_on.is_empty() {
        return Err(TemplateFault::ExternalWithDependencies.into());
    }
    scope.references.clear();
    definition.properties = Section::Entries(Vec::new());
    definition.metadata = Section::Entries(Vec::new());
    definition.traits.deletion_policy = DeletionPolicy::Retain;
    definition.external_id = Some(external_id);
    Ok(definition)
}

fn section(expr: &Expr, what: &'static str, scope: &mut Scope<'_>) -> Result<Section, Stop> {
    let depth = scope.limits.depth;
    let mut programs = Vec::new();
    if let Node::Map(entries) = &expr.node {
        programs.reserve_exact(entries.len());
        for (name, node) in entries {
            programs.extend((scope.compile(node, depth)?).map(|program| (name.into(), program)));
        }
    } else if let Some(program) = scope.compile(&expr.node, depth + 1)? {
        match program.last_data() {
            Some(Value::Null) => {}
            Some(Value::Object(_)) | None => return Ok(Section::Whole(program)),
            Some(_) => return Err(malformed(what, "a map").into()),
        }
    }
    Ok(Section::Entries(programs))
}

fn traits(spec: &ResourceSpec, scope: &mut Scope<'_>) -> Result<Traits, Stop> {
    let policy = setting(spec.deletion_policy.as_ref(), "deletion_policy", scope)?;
    let deletion_policy = match policy.as_ref().filter(|p| !p.is_null()).map(Value::as_str) {
        None | Some(Some("Delete" | "delete")) => DeletionPolicy::Delete,
        Some(Some("Retain" | "retain")) => DeletionPolicy::Retain,
        Some(Some("Snapshot" | "snapshot")) => DeletionPolicy::Snapshot,
        Some(_) => return Err(malformed("deletion_policy", "Delete, Retain or Snapshot").into()),
    };
    let update_policy = match setting(Some(&spec.update_policy), "update_policy", scope)? {
        None | Some(Value::Null) => Map::new(),
        Some(Value::Object(entries)) => entries,
        Some(_) => return Err(malformed("update_policy", "a map").into()),
    };
    let condition = spec.condition.as_ref();
    Ok(Traits {
        depends_on: spec.depends_on.iter().map(SmolStr::from).collect(),
        condition: condition.and_then(|condition| serde_json::to_string(&condition.0.node).ok()),
        deletion_policy,
        update_policy,
    })
}

/// A constant that the graph can do without: `None` if it needs a parameter that has no value.
fn setting(
    expr: Option<&Expr>,
    what: &'static str,
    scope: &mut Scope<'_>,
) -> Result<Option<Value>, Stop> {
    let Some(Expr { node, .. }) = expr else {
        return Ok(Some(Value::Null));
    };
    match scope.constant(node, what) {
        // This stops again if the parameter decides a condition, which the graph does need.
        Err(Stop::Unset(_)) => scope.compile(node, scope.limits.depth + 1).map(|_| None),
        value => value.map(Some),
    }
}

fn output(spec: &OutputSpec, scope: &mut Scope<'_>) -> Result<Program, Stop> {
    if !exists(spec.condition.as_ref(), scope)? {
        return Ok(Program::default());
    }
    let program = scope.compile(&spec.value.node, scope.limits.depth)?;
    Ok(program.unwrap_or_default())
}

/// Notes which attributes were read, and gives the places referred to, in order and once each.
fn take_references(scope: &mut Scope<'_>, reads: &mut [AttributesRead]) -> Vec<usize> {
    let places = scope.references.drain(..).map(|reference| match reference {
        Reference::PhysicalId(place) => place,
        Reference::Attribute(place, name) => {
            if let Some(read) = reads.get_mut(place) {
                read.add(name);
            }
            place
        }
    });
    let mut places: Vec<usize> = places.collect();
    places.sort_unstable();
    places.dedup();
    places
}

/// Tells each definition its neighbours and what is read of it, and puts them in `order`.
fn link(
    mut definitions: Vec<Definition>,
    requires: &[Vec<usize>],
    reads: Vec<AttributesRead>,
    order: &[usize],
) -> Vec<Definition> {
    let names: Vec<SmolStr> = definitions.iter().map(|d| d.name.clone()).collect();
    for (name, places) in names.iter().zip(requires) {
        for place in places {
            if let Some(required) = definitions.get_mut(*place) {
                required.required_by.push(name.clone());
            }
        }
    }
    let linked = definitions.into_iter().zip(requires).zip(reads);
    let linked = linked.map(|((mut definition, places), read)| {
        definition.requires = places
            .iter()
            .filter_map(|at| names.get(*at))
            .cloned()
            .collect();
        definition.required_by.shrink_to_fit();
        definition.attributes_read = read;
        Some(definition)
    });
    let mut linked: Vec<Option<Definition>> = linked.collect();
    (order.iter().filter_map(|at| linked.get_mut(*at)?.take())).collect()
}
