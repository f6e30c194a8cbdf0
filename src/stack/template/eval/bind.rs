//! Checking a template and filling in its parameters.

use std::collections::BTreeMap;

use serde_json::Value;
use smol_str::SmolStr;

use super::Secrecy;
use super::condition::ConditionText;
use super::definition::{AttributesRead, Definition, PropertyMap, Traits};
use super::evaluator::{Evaluator, Parameter, Reference, Stopped};
use super::order::{cycle, dependencies_first};
use super::program::Program;
use crate::stack::data::{Data, DataMap};
use crate::stack::template::declare::ExprNode;
use crate::stack::template::error::malformed;
use crate::stack::template::footprint::{self, Budget};
use crate::stack::template::{
    Condition, DeletionPolicy, Expr, OutputSpec, ParameterSpec, ParameterType, ResourceSpec,
    Shallow, Template, TemplateError, TemplateFault, TemplateSite,
};
use crate::stack::{StackId, StackLimits};

const PROJECT_ID: &str = "OS::project_id";

/// The stack that a template is bound for.
#[derive(Clone, Copy)]
pub(crate) struct Identity<'a> {
    pub(crate) id: StackId,
    pub(crate) name: &'a str,
}

/// A valid template in which only references to resources are still open.
pub(crate) struct Bound {
    pub(crate) description: SmolStr,
    pub(crate) parameters: DataMap,
    pub(crate) immutable: Vec<SmolStr>,
    pub(crate) hidden: Vec<SmolStr>,
    /// The resources that exist, by name.
    pub(crate) definitions: Vec<Definition>,
    /// Each output's name, description and value.
    pub(crate) outputs: Vec<(SmolStr, SmolStr, Program)>,
}

impl Template {
    /// Without a `stack`, only the graph is wanted, so a parameter may lack a value.
    pub(crate) fn bind(
        &self,
        given: &BTreeMap<String, Shallow>,
        stack: Option<Identity<'_>>,
        limits: StackLimits,
    ) -> Result<Bound, TemplateError> {
        let (count, limit) = (self.resources.len(), limits.resources);
        if count > limit {
            return Err(TemplateFault::TooManyResources { count, limit }.at(TemplateSite::Template));
        }
        let mut budget = Budget::new(limits.template_bytes);
        let described = budget.spend(footprint::label(&self.description));
        described.map_err(|fault| fault.at(TemplateSite::Template))?;
        let values = self.parameter_values(given, stack, limits.depth, &mut budget)?;
        let mut evaluator = Evaluator::new(&values, limits, budget);
        self.decide_conditions(&mut evaluator)?;
        let (definitions, outputs) = self.define(&mut evaluator)?;

        let those = |has: fn(&ParameterSpec) -> bool| {
            let chosen = self.parameters().filter(|(_, spec)| has(spec));
            chosen.map(|(name, _)| name.into()).collect()
        };
        let values =
            (values.into_iter()).map(|(name, p)| (name.into(), p.value.unwrap_or_default()));
        Ok(Bound {
            description: self.description.as_str().into(),
            parameters: DataMap::new(Data::map(values)),
            immutable: those(ParameterSpec::is_immutable),
            hidden: those(ParameterSpec::is_hidden),
            definitions,
            outputs,
        })
    }

    fn parameter_values(
        &self,
        given: &BTreeMap<String, Shallow>,
        stack: Option<Identity<'_>>,
        depth: usize,
        budget: &mut Budget,
    ) -> Result<BTreeMap<&str, Parameter>, TemplateError> {
        let site = |name: &str| TemplateSite::Parameter(name.into());
        let is_declared = |name: &str| name == PROJECT_ID || self.parameters.contains_key(name);
        if let Some(name) = given.keys().find(|name| !is_declared(name)) {
            return Err(TemplateFault::Undeclared.at(site(name)));
        }
        let predefined = |text: Option<String>| Parameter {
            value: text.map(Data::text),
            is_hidden: false,
        };
        let mut values = BTreeMap::from([
            ("OS::stack_id", predefined(stack.map(|s| s.id.to_string()))),
            ("OS::stack_name", predefined(stack.map(|s| s.name.into()))),
        ]);
        let mut add = |name, spec: &ParameterSpec| {
            let value = (given.get(name)).filter(|value| value.within(0) != Some(&Value::Null));
            let value = match value.or(spec.default.as_ref()) {
                Some(value) => (spec.accept(value, depth)).and_then(|value| {
                    budget
                        .spend_on(&value)
                        .map(|()| Some(Data::from_json(&value)))
                }),
                None if stack.is_some() => Err(TemplateFault::NoValue),
                None => Ok(None),
            };
            let (value, is_hidden) = (value.map_err(|f| f.at(site(name)))?, spec.is_hidden());
            values.insert(name, Parameter { value, is_hidden });
            Ok(())
        };
        add(
            PROJECT_ID,
            &ParameterSpec::new(ParameterType::String).default(""),
        )?;
        self.parameters()
            .try_for_each(|(name, spec)| add(name, spec))?;
        Ok(values)
    }

    /// Decides each named condition once, after those that it names.
    fn decide_conditions<'a>(&'a self, evaluator: &mut Evaluator<'a>) -> Result<(), TemplateError> {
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
            match evaluator.holds(&condition.0.node) {
                Err(Stopped::Fault(fault)) => return Err(fault.at(site(name))),
                decided => evaluator.conditions.insert(name, decided),
            };
        }
        Ok(())
    }

    /// Lists in `evaluator` which resources exist, and gives those.
    fn enabled<'a>(
        &'a self,
        evaluator: &mut Evaluator<'a>,
    ) -> Result<Vec<(&'a str, &'a ResourceSpec)>, TemplateError> {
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
            let exists = exists.map_err(|stop| stop.at(TemplateSite::Resource(name.clone())))?;
            (evaluator.resources).insert(name, exists.then_some(enabled.len()));
            enabled.extend(exists.then_some((name.as_str(), spec)));
        }
        Ok(enabled)
    }

    #[expect(clippy::type_complexity, reason = "two fields of `Bound`")]
    fn define<'a>(
        &'a self,
        evaluator: &mut Evaluator<'a>,
    ) -> Result<(Vec<Definition>, Vec<(SmolStr, SmolStr, Program)>), TemplateError> {
        let enabled = self.enabled(evaluator)?;
        let names: Vec<&str> = enabled.iter().map(|(name, _)| *name).collect();
        let mut reads = vec![AttributesRead::default(); names.len()];
        let mut definitions = Vec::with_capacity(names.len());
        let mut requires = Vec::with_capacity(names.len());
        for (name, spec) in enabled {
            let site = || TemplateSite::Resource(name.into());
            let mut defined = definition(name, spec, evaluator).map_err(|stop| stop.at(site()))?;
            let places = take_references(evaluator, &mut reads);
            let name_at = |place: &usize| names.get(*place).copied().unwrap_or_default().into();
            defined.requires = places.iter().map(name_at).collect();
            definitions.push(defined);
            requires.push(places);
        }
        let mut outputs = Vec::new();
        for (name, spec) in &self.outputs {
            let site = || TemplateSite::Output(name.clone());
            let program = output(spec, evaluator).map_err(|stop| stop.at(site()))?;
            outputs.push((name.into(), spec.description.as_str().into(), program));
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

/// The places in `names` of the conditions that one names, having checked all of it.
fn named_in(condition: &Condition, names: &[&str]) -> Result<Vec<usize>, TemplateFault> {
    let mut found = Vec::new();
    condition.0.node.walk(&mut |node| match node {
        ExprNode::Named(name) => {
            let unknown = |_| TemplateFault::UnknownCondition { name: name.clone() };
            found.push(names.binary_search(&name.as_str()).map_err(unknown));
        }
        ExprNode::Resource(_) | ExprNode::Attribute(_) => {
            let is_id = matches!(node, ExprNode::Resource(_));
            let function = if is_id { "get_resource" } else { "get_attr" }.into();
            found.push(Err(TemplateFault::FunctionInCondition { function }));
        }
        ExprNode::Fault(fault) => found.push(Err(TemplateFault::clone(fault))),
        _ => {}
    });
    found.into_iter().collect()
}

fn exists(condition: Option<&Condition>, evaluator: &mut Evaluator<'_>) -> Result<bool, Stopped> {
    condition.map_or(Ok(true), |condition| evaluator.holds(&condition.0.node))
}

/// Leaves all that the resource depends on in the evaluator's references.
fn definition(
    name: &str,
    spec: &ResourceSpec,
    evaluator: &mut Evaluator<'_>,
) -> Result<Definition, Stopped> {
    if spec.resource_type.is_empty() {
        return Err(TemplateFault::MissingKey { key: "type" }.into());
    }
    for label in [name, &spec.resource_type, &spec.description] {
        evaluator.budget.spend(footprint::label(label))?;
    }
    evaluator.secrecy = Secrecy::None;
    let mut definition = Definition {
        name: name.into(),
        resource_type: spec.resource_type.as_str().into(),
        description: spec.description.as_str().into(),
        properties: section(&spec.properties, "properties", evaluator)?,
        metadata: section(&spec.metadata, "metadata", evaluator)?,
        traits: traits(spec, evaluator)?,
        external_id: None,
        requires: Vec::new(),
        attributes_read: AttributesRead::default(),
        secrecy: Secrecy::None,
    };
    for name in &spec.depends_on {
        evaluator
            .budget
            .spend(footprint::DEPENDENCY + footprint::label(name))?;
        let unknown = || TemplateFault::UnknownResource { name: name.clone() };
        let place = evaluator.resources.get(name.as_str()).ok_or_else(unknown)?;
        evaluator
            .references
            .extend(place.map(Reference::PhysicalId));
    }
    let external_id = setting(spec.external_id.as_ref(), "external_id", evaluator)?;
    definition.secrecy = evaluator.secrecy;
    let external_id = match external_id {
        Some(Data::Null) => return Ok(definition),
        Some(id) => (id.as_text().filter(|id| !id.is_empty()).map(SmolStr::from))
            .ok_or(malformed("external_id", "a string that is not empty"))?,
        None => SmolStr::default(),
    };
    if !spec.depends_on.is_empty() {
        return Err(TemplateFault::ExternalWithDependencies.into());
    }
    evaluator.budget.spend(footprint::label(&external_id))?;
    evaluator.references.clear();
    definition.properties = PropertyMap::default();
    definition.metadata = PropertyMap::default();
    definition.traits.deletion_policy = DeletionPolicy::Retain;
    definition.external_id = Some(external_id);
    Ok(definition)
}

fn section(
    expr: &Expr,
    what: &'static str,
    evaluator: &mut Evaluator<'_>,
) -> Result<PropertyMap, Stopped> {
    let depth = evaluator.limits.depth;
    let mut programs = Vec::new();
    if let ExprNode::Map(entries) = &expr.node {
        programs.reserve_exact(entries.len());
        for (name, node) in entries {
            evaluator
                .budget
                .spend(footprint::VALUE + footprint::label(name))?;
            programs
                .extend((evaluator.compile(node, depth)?).map(|program| (name.into(), program)));
        }
    } else if let Some(program) = evaluator.compile(&expr.node, depth + 1)? {
        match program.last_data().map(Data::plain) {
            Some(Data::Null) => {}
            Some(Data::Map(_)) | None => return Ok(PropertyMap::Whole(program)),
            Some(_) => return Err(malformed(what, "a map").into()),
        }
    }
    Ok(PropertyMap::Entries(programs))
}

fn traits(spec: &ResourceSpec, evaluator: &mut Evaluator<'_>) -> Result<Traits, Stopped> {
    let policy = setting(spec.deletion_policy.as_ref(), "deletion_policy", evaluator)?;
    let policy = policy.as_ref().filter(|policy| **policy != Data::Null);
    let deletion_policy = match policy.map(Data::as_text).as_ref().map(Option::as_deref) {
        None | Some(Some("Delete" | "delete")) => DeletionPolicy::Delete,
        Some(Some("Retain" | "retain")) => DeletionPolicy::Retain,
        Some(Some("Snapshot" | "snapshot")) => DeletionPolicy::Snapshot,
        Some(_) => return Err(malformed("deletion_policy", "Delete, Retain or Snapshot").into()),
    };
    let update_policy = match setting(spec.update_policy.as_ref(), "update_policy", evaluator)? {
        None | Some(Data::Null) => DataMap::default(),
        Some(map) if map.entries().is_some() => DataMap::new(map),
        Some(_) => return Err(malformed("update_policy", "a map").into()),
    };
    let condition = (spec.condition.as_ref()).and_then(|c| serde_json::to_string(&c.0.node).ok());
    evaluator
        .budget
        .spend(condition.as_deref().map_or(0, footprint::label))?;
    Ok(Traits {
        depends_on: spec.depends_on.iter().map(SmolStr::from).collect(),
        condition: condition.map(|text| ConditionText(text.into())),
        deletion_policy,
        update_policy,
    })
}

/// A constant that the graph can do without: `None` if it needs a parameter that has no value.
fn setting(
    expr: Option<&Expr>,
    what: &'static str,
    evaluator: &mut Evaluator<'_>,
) -> Result<Option<Data>, Stopped> {
    let Some(Expr { node, .. }) = expr else {
        return Ok(Some(Data::Null));
    };
    match evaluator.constant(node, what) {
        // This stops again if the parameter decides a condition, which the graph does need.
        Err(Stopped::Unset(_)) => evaluator
            .compile(node, evaluator.limits.depth + 1)
            .map(|_| None),
        value => value.map(Some),
    }
}

fn output(spec: &OutputSpec, evaluator: &mut Evaluator<'_>) -> Result<Program, Stopped> {
    evaluator
        .budget
        .spend(footprint::label(&spec.description))?;
    if !exists(spec.condition.as_ref(), evaluator)? {
        return Ok(Program::default());
    }
    let program = evaluator.compile(&spec.value.node, evaluator.limits.depth)?;
    Ok(program.unwrap_or_default())
}

/// Notes which attributes were read, and gives the places referred to, in order and once each.
fn take_references(evaluator: &mut Evaluator<'_>, reads: &mut [AttributesRead]) -> Vec<usize> {
    let places = evaluator
        .references
        .drain(..)
        .map(|reference| match reference {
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
