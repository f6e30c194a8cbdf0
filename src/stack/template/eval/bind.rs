//! Checking a template and filling in its parameters.

use smol_str::SmolStr;

use super::condition::ConditionText;
use super::definition::{
    AttributesRead, BoundOutput, Definition, Kind, PropertyMap, Secrecy, Served, Traits,
};
use super::evaluator::{Calls, Evaluator, Reference, Stopped};

use super::owned::path_in;
use super::program::Program;
use super::scope::{Purpose, Scope};
use crate::stack::data::{Data, DataMap, MAX_DEPTH};
use crate::stack::template::declare::ExprNode;
use crate::stack::template::error::malformed;
use crate::stack::template::footprint::{self, Budget};
use crate::stack::template::order::{cycle, dependencies_first};
use crate::stack::template::{
    Condition, DeletionPolicy, Expr, OutputSpec, ParameterSpec, ResourceSpec, Template,
    TemplateError, TemplateFault, TemplateSite,
};

/// A valid template in which only references to resources are still open.
#[derive(Default)]
pub(crate) struct Bound {
    pub(crate) description: SmolStr,
    pub(crate) parameters: DataMap,
    pub(crate) immutable: Vec<SmolStr>,
    pub(crate) hidden: Vec<SmolStr>,
    /// The resources that exist, by name.
    pub(crate) definitions: Vec<Definition>,
    /// In the root, the names of those that do not, with any policy that protects an object which they had.
    pub(crate) absent: Vec<(SmolStr, DeletionPolicy)>,
    /// By name.
    pub(crate) outputs: Vec<BoundOutput>,
}

/// A resource that exists, or may.
struct Enabled<'a> {
    name: &'a str,
    spec: &'a ResourceSpec,
    is_uncertain: bool,
}

impl Template {
    /// `given` is a map of its parameters' values.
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
        described.map_err(|it| TemplateFault::from(it).at(TemplateSite::Template))?;
        let values = self.parameter_values(given, scope, budget)?;
        let mut evaluator = Evaluator::new(scope, &values, *budget);
        let defined = self
            .decide_conditions(&mut evaluator)
            .and_then(|()| Ok((self.define(&mut evaluator)?, self.absent(&mut evaluator)?)));
        *budget = evaluator.budget;
        let ((definitions, outputs), absent) = defined?;

        let those = |has: fn(&ParameterSpec) -> bool| {
            let chosen = self.parameters().filter(|(_, spec)| has(spec));
            chosen.map(|(name, _)| name.into()).collect()
        };
        let values = (values.into_iter()).map(|(name, it)| (name.into(), it.value.sorted()));
        Ok(Bound {
            description: self.description.as_str().into(),
            parameters: DataMap::new(Data::map(values)),
            immutable: those(ParameterSpec::is_immutable),
            hidden: those(ParameterSpec::is_hidden),
            definitions,
            absent,
            outputs,
        })
    }

    /// Decides each named condition once, after those that it names.
    pub(super) fn decide_conditions<'a>(
        &'a self,
        evaluator: &mut Evaluator<'a>,
    ) -> Result<(), TemplateError> {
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
                Err(Stopped::Fault(fault)) if evaluator.scope.purpose != Purpose::Policies => {
                    return Err(fault.at(site(name)));
                }
                decided => evaluator.conditions.insert(name, decided),
            };
        }
        Ok(())
    }

    /// Lists in `evaluator` which resources exist, and gives those.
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
        evaluator.calls = Calls::Refused;
        let mut protected = Vec::new();
        for (name, spec) in &self.resources {
            let is_absent = evaluator.resources.get(name.as_str()) == Some(&None);
            if !is_absent || evaluator.scope.owner.is_some() {
                continue;
            }
            match former_objects_policy(spec, evaluator) {
                Err(stop) if stop.is_exhausted() => {
                    return Err(stop.at(TemplateSite::Resource(name.clone())));
                }
                // What does not exist is not checked.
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
        let names: Vec<&str> = enabled.iter().map(|it| it.name).collect();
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
            let mut places = take_references(evaluator, &mut reads);
            // Those that close a cycle may never exist together.
            places.retain(|_| !is_uncertain);
            let path_at = |place: &usize| {
                path_in(scope.path(), names.get(*place).copied().unwrap_or_default())
            };
            defined.requires = places.iter().map(path_at).collect();
            defined.is_uncertain |= is_uncertain;
            definitions.push(defined);
            requires.push(places);
        }
        let mut outputs = Vec::new();
        evaluator.keeps_order = false;
        evaluator.calls = match scope.purpose {
            Purpose::Graph => Calls::Skipped,
            _ => scope.owner.map_or(Calls::Refused, |_| Calls::Deferred),
        };
        for (name, spec) in &self.outputs {
            evaluator.secrecy = Secrecy::None;
            let value = output(spec, evaluator)
                .map_err(|stop| stop.at(TemplateSite::Output(name.clone())))?;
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

/// `None` if a check or a preview cannot tell yet.
fn exists(
    condition: Option<&Condition>,
    evaluator: &mut Evaluator<'_>,
) -> Result<Option<bool>, Stopped> {
    match condition.map_or(Ok(true), |condition| evaluator.holds(&condition.0.node)) {
        Err(Stopped::Unset(_)) if evaluator.scope.purpose == Purpose::Foresight => Ok(None),
        holds => holds.map(Some),
    }
}

/// Leaves all that the resource depends on in the evaluator's references.
fn definition(
    mut definition: Definition,
    spec: &ResourceSpec,
    evaluator: &mut Evaluator<'_>,
) -> Result<Definition, Stopped> {
    if spec.resource_type.is_empty() {
        return Err(TemplateFault::MissingKey { key: "type" }.into());
    }
    for label in [&*definition.name, &spec.resource_type, &spec.description] {
        evaluator.budget.spend(footprint::label(label))?;
    }
    let is_inert = definition.kind == Kind::None || evaluator.scope.purpose == Purpose::Graph;
    evaluator.calls = if is_inert {
        Calls::Skipped
    } else {
        Calls::Refused
    };
    (evaluator.secrecy, evaluator.keeps_order) = (Secrecy::None, definition.kind.is_owner());
    let mut secret_properties = Vec::new();
    definition.description = spec.description.as_str().into();
    definition.properties = section(
        &spec.properties,
        "properties",
        evaluator,
        &mut secret_properties,
    )?;
    definition.metadata = section(&spec.metadata, "metadata", evaluator, &mut Vec::new())?;
    let (traits, are_known) = traits(spec, evaluator)?;
    definition.traits = traits;
    definition.is_uncertain = !are_known && evaluator.scope.purpose == Purpose::Foresight;
    if let Some(nesting) = &mut definition.nesting {
        let own = Some(&spec.properties.node);
        let named = if definition.kind == Kind::Group {
            own.and_then(|it| it.get("resource_def")?.get("properties"))
        } else {
            own
        };
        nesting.has_computed_names =
            !matches!(named, Some(ExprNode::Map(_) | ExprNode::Ordered(_)));
        nesting.secret_properties = secret_properties;
        if definition.kind == Kind::Group {
            nesting.public_types = public_types(&spec.properties.node, evaluator)?;
        }
    }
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
        _ if definition.kind == Kind::None => {
            (
                definition.properties,
                definition.metadata,
                definition.traits,
            ) = Default::default();
            if evaluator.scope.purpose != Purpose::Graph {
                evaluator.calls = Calls::Refused;
            }
            let policy = former_objects_policy(spec, evaluator)?;
            definition.traits.deletion_policy = policy.unwrap_or_default();
            return Ok(definition);
        }
        Some(Data::Null) => return Ok(definition),
        _ if definition.kind != Kind::Host => {
            return Err(malformed("external_id", "used on a type that the host serves").into());
        }
        None if evaluator.scope.purpose == Purpose::Foresight => {
            return Ok(Definition::unknown(definition.name));
        }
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

/// How many levels of a group's members have types that are neither secret nor read from a resource,
/// unless all of them do.
fn public_types(
    mut properties: &ExprNode,
    evaluator: &mut Evaluator<'_>,
) -> Result<Option<u8>, Stopped> {
    for level in 0..u8::MAX {
        let member = properties.get("resource_def");
        // Unless the type is written out by itself, it is part of a larger value.
        let written = member.map_or(properties, |member| member.get("type").unwrap_or(member));
        let is_map = matches!(properties, ExprNode::Map(_) | ExprNode::Ordered(_));
        if is_map && member.is_none() {
            break;
        }
        let before = std::mem::take(&mut evaluator.secrecy);
        let program = evaluator.compile(written, MAX_DEPTH)?.unwrap_or_default();
        let secrecy = std::mem::replace(&mut evaluator.secrecy, before);
        if secrecy != Secrecy::None || program.references().next().is_some() {
            return Ok(Some(level));
        }
        match member.and_then(|member| member.get("properties")) {
            Some(inner) => properties = inner,
            None => break,
        }
    }
    Ok(None)
}

pub(super) fn section(
    expr: &Expr,
    what: &'static str,
    evaluator: &mut Evaluator<'_>,
    secret: &mut Vec<SmolStr>,
) -> Result<PropertyMap, Stopped> {
    let depth = evaluator.scope.limits.depth;
    let mut programs = Vec::new();
    if let ExprNode::Map(entries) = &expr.node {
        programs.reserve_exact(entries.len());
        for (name, node) in entries {
            evaluator
                .budget
                .spend(footprint::VALUE + footprint::label(name))?;
            let before = std::mem::take(&mut evaluator.secrecy);
            programs
                .extend((evaluator.compile(node, depth)?).map(|program| (name.into(), program)));
            secret.extend((evaluator.secrecy != Secrecy::None).then(|| name.into()));
            evaluator.secrecy = evaluator.secrecy.max(before);
        }
    } else if let Some(program) = evaluator.compile(&expr.node, depth + 1)? {
        match program.last_data().map(Data::plain) {
            Some(Data::Null) => {}
            Some(Data::Map(_) | Data::Unknown) | None => return Ok(PropertyMap::Whole(program)),
            Some(_) => return Err(malformed(what, "a map").into()),
        }
    }
    Ok(PropertyMap::Entries(programs))
}

/// What holds for the object that a resource had before it was switched off, if that is known.
pub(super) fn former_objects_policy(
    spec: &ResourceSpec,
    evaluator: &mut Evaluator<'_>,
) -> Result<Option<DeletionPolicy>, Stopped> {
    let policy = deletion_policy(spec, evaluator);
    let is_retained = matches!(policy, Ok(Some(DeletionPolicy::Retain)));
    match setting(spec.external_id.as_ref(), "external_id", evaluator) {
        Ok(Some(id)) if id.as_text().is_some_and(|id| !id.is_empty()) => {
            Ok(Some(DeletionPolicy::Retain))
        }
        Ok(None) if !is_retained => Ok(None),
        Err(stop) if stop.is_exhausted() => Err(stop),
        _ => policy,
    }
}

/// Gives `None` if the policy is not known yet.
fn deletion_policy(
    spec: &ResourceSpec,
    evaluator: &mut Evaluator<'_>,
) -> Result<Option<DeletionPolicy>, Stopped> {
    let Some(policy) = setting(spec.deletion_policy.as_ref(), "deletion_policy", evaluator)? else {
        return Ok(None);
    };
    Ok(Some(match policy.as_text().as_deref() {
        _ if policy == Data::Null => DeletionPolicy::Delete,
        Some("Delete" | "delete") => DeletionPolicy::Delete,
        Some("Retain" | "retain") => DeletionPolicy::Retain,
        Some("Snapshot" | "snapshot") => DeletionPolicy::Snapshot,
        _ => return Err(malformed("deletion_policy", "Delete, Retain or Snapshot").into()),
    }))
}

/// Gives the traits, and whether all of them are known yet.
fn traits(spec: &ResourceSpec, evaluator: &mut Evaluator<'_>) -> Result<(Traits, bool), Stopped> {
    let deletion_policy = deletion_policy(spec, evaluator)?;
    let update_policy = setting(spec.update_policy.as_ref(), "update_policy", evaluator)?;
    let are_known = deletion_policy.is_some() && update_policy.is_some();
    let update_policy = match update_policy {
        None | Some(Data::Null) => DataMap::default(),
        Some(map) if map.entries().is_some() => DataMap::new(map),
        Some(_) => return Err(malformed("update_policy", "a map").into()),
    };
    let condition = (spec.condition.as_ref()).and_then(|c| serde_json::to_string(&c.0.node).ok());
    evaluator
        .budget
        .spend(condition.as_deref().map_or(0, footprint::label))?;
    let traits = Traits {
        depends_on: spec.depends_on.iter().map(SmolStr::from).collect(),
        condition: condition.map(|text| ConditionText(text.into())),
        deletion_policy: deletion_policy.unwrap_or_default(),
        update_policy,
    };
    Ok((traits, are_known))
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
    let mut has_calls = false;
    node.walk(&mut |it| has_calls |= matches!(it, ExprNode::Call(..) | ExprNode::Unsupported(..)));
    let is_skipped = has_calls && evaluator.calls == Calls::Skipped;
    match if is_skipped {
        Err(Stopped::Unset(String::new()))
    } else {
        evaluator.constant(node, what)
    } {
        // This stops again if the parameter decides a condition, which the graph does need.
        Err(Stopped::Unset(_)) => evaluator
            .compile(node, evaluator.scope.limits.depth + 1)
            .map(|_| None),
        value => value.map(Some),
    }
}

pub(super) fn output(spec: &OutputSpec, evaluator: &mut Evaluator<'_>) -> Result<Program, Stopped> {
    evaluator
        .budget
        .spend(footprint::label(&spec.description))?;
    match exists(spec.condition.as_ref(), evaluator)? {
        Some(true) => {}
        Some(false) => return Ok(Program::default()),
        None => return Ok(Program::constant(Data::Unknown)),
    }
    let program = evaluator.compile(&spec.value.node, evaluator.scope.limits.depth)?;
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
