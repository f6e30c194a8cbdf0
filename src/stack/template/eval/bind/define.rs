//! Compiling one resource or output of a template.

use smol_str::SmolStr;

use super::evaluator::{CallMode, Evaluator, Reference};
use super::stopped::Stopped;
use crate::stack::data::{Data, DataMap, MAX_DEPTH};
use crate::stack::template::declare::ExprNode;
use crate::stack::template::error::malformed;
use crate::stack::template::eval::condition::ConditionText;
use crate::stack::template::eval::definition::{Definition, Kind, PropertyMap, Secrecy, Traits};
use crate::stack::template::eval::scope::Purpose;
use crate::stack::template::footprint;
use crate::stack::template::{
    Condition, DeletionPolicy, Expr, OutputSpec, Program, ResourceSpec, TemplateFault,
};

/// Compiles a resource into `definition`, and leaves its dependencies in `evaluator.references`.
pub(super) fn definition(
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
    let is_graph = evaluator.scope.purpose == Purpose::Graph;
    // A graph leaves types as written, so its definitions never have `Kind::None`.
    evaluator.is_switched_off = match is_graph {
        true => evaluator
            .scope
            .maps_to_none(&definition.name, &spec.resource_type),
        false => definition.kind == Kind::None,
    };
    let is_inert = evaluator.is_switched_off || is_graph;
    evaluator.calls = if is_inert {
        CallMode::Skipped
    } else {
        CallMode::Refused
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
    definition.is_uncertain = !are_known && evaluator.scope.purpose == Purpose::Precheck;
    if let Some(nesting) = &mut definition.nesting {
        let own = Some(&spec.properties.node);
        let named = match definition.kind {
            Kind::Group => own.and_then(|own| own.get("resource_def")?.get("properties")),
            Kind::Chain => own.and_then(|own| own.get("resource_properties")),
            _ => own,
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
        let index = evaluator.resources.get(name.as_str()).ok_or_else(unknown)?;
        evaluator
            .references
            .extend(index.map(Reference::PhysicalId));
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
            evaluator.calls = CallMode::Refused;
            let policy = former_object_policy(spec, evaluator)?;
            definition.traits.deletion_policy = policy.unwrap_or_default();
            return Ok(definition);
        }
        Some(Data::Null) => return Ok(definition),
        _ if definition.kind != Kind::Host => {
            return Err(malformed("external_id", "used on a type that the host serves").into());
        }
        None if evaluator.scope.purpose == Purpose::Precheck => {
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

/// Counts the levels of nested groups whose member types are neither secret nor read from a
/// resource. Returns `None` if that holds at every level.
fn public_types(
    mut properties: &ExprNode,
    evaluator: &mut Evaluator<'_>,
) -> Result<Option<u8>, Stopped> {
    for level in 0..u8::MAX {
        let member = properties.get("resource_def");
        // If there is no literal `type` key, check the larger value that contains the type.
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

/// The policy for the object that a resource had before it was disabled. Returns `None` if the
/// policy is not known yet.
pub(super) fn former_object_policy(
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

/// Evaluates a resource's deletion policy. Returns `None` if it is not known yet.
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

/// Evaluates a resource's traits, and tells whether all of them are known yet.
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

/// Evaluates a setting, such as a policy, that a graph does not need. Returns `None` if it needs a
/// parameter that has no value.
fn setting(
    expr: Option<&Expr>,
    what: &'static str,
    evaluator: &mut Evaluator<'_>,
) -> Result<Option<Data>, Stopped> {
    let Some(Expr { node, .. }) = expr else {
        return Ok(Some(Data::Null));
    };
    let mut has_calls = false;
    node.walk(&mut |part| {
        has_calls |= matches!(part, ExprNode::Call(..) | ExprNode::Unsupported(..))
    });
    let is_skipped = has_calls && evaluator.calls == CallMode::Skipped;
    match if is_skipped {
        Err(Stopped::Unset(String::new()))
    } else {
        evaluator.constant(node, what)
    } {
        // Compiling still fails if the parameter decides a condition, which the graph does need.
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

/// Decides an optional condition. Returns `None` if a check or a preview cannot tell yet.
pub(super) fn exists(
    condition: Option<&Condition>,
    evaluator: &mut Evaluator<'_>,
) -> Result<Option<bool>, Stopped> {
    match condition.map_or(Ok(true), |condition| evaluator.holds(&condition.0.node)) {
        Err(Stopped::Unset(_)) if evaluator.scope.purpose == Purpose::Precheck => Ok(None),
        holds => holds.map(Some),
    }
}
