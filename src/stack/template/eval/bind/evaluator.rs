//! Evaluating a template's values and conditions once its parameters are known.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;
use smol_str::SmolStr;

use super::conditions::Conditions;
use super::parameters::Parameter;
use super::stopped::Stopped;
use crate::stack::data::{Data, PathRules};
use crate::stack::template::declare::ExprNode;
use crate::stack::template::error::malformed;
use crate::stack::template::eval::definition::{Kind, Secrecy, Served};
use crate::stack::template::eval::owned::{OwnedAttribute, member_in, path_in};
use crate::stack::template::eval::program::{Instruction, Program};
use crate::stack::template::eval::resolve::{Resolver, Tolerance};
use crate::stack::template::eval::scope::Scope;
use crate::stack::template::footprint::{self, Budget};

use crate::stack::template::{Function, Template, TemplateFault};

/// A reference to a resource, identified by its index among the enabled resources.
pub(crate) enum Reference {
    PhysicalId(usize),
    /// Reads the named attribute or, with `None`, possibly any attribute.
    Attribute(usize, Option<SmolStr>),
}

/// How the evaluator treats function calls, and errors in their arguments.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CallMode {
    Refused,
    /// A call that waits for a reference is not checked in advance. This is for outputs, where an
    /// error affects only the output's readers.
    Deferred,
    /// Calls are not evaluated. Only the references in their arguments are collected.
    Skipped,
    /// An invalid call, like any other fault, gives an unknown value. This is for computing covers,
    /// whose resources may be disabled.
    Tolerated,
}

pub(crate) struct Evaluator<'a> {
    pub(super) scope: &'a Scope<'a>,
    parameters: &'a BTreeMap<&'a str, Parameter>,
    pub(super) conditions: Conditions<'a>,
    /// Maps each resource's name to its index among the enabled resources, or to `None` if its
    /// condition is false.
    pub(super) resources: HashMap<&'a str, Option<usize>>,
    /// The resolved type of each enabled resource, by index.
    pub(super) served: Vec<Served>,
    /// The references found since this list was last drained.
    pub(super) references: Vec<Reference>,
    /// Whether a hidden parameter has been read since this was last reset.
    pub(super) secrecy: Secrecy,
    pub(super) budget: Budget,
    pub(super) calls: CallMode,
    /// Whether the resource being compiled is an `OS::Heat::None`, whose properties may read
    /// undeclared parameters.
    pub(super) is_switched_off: bool,
    /// Whether maps must keep their written order, because a function or a nested stack may depend
    /// on it.
    pub(super) keeps_order: bool,
    /// A scratch buffer for building programs, so that each is allocated once at its exact size.
    buffer: Program,
    filled: usize,
    /// The name of the last parameter that was read and had an unknown value.
    unset: SmolStr,
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(
        template: &'a Template,
        scope: &'a Scope<'a>,
        parameters: &'a BTreeMap<&'a str, Parameter>,
        budget: Budget,
    ) -> Self {
        Self {
            scope,
            parameters,
            conditions: Conditions::new(&template.conditions),
            resources: HashMap::new(),
            served: Vec::new(),
            references: Vec::new(),
            secrecy: Secrecy::None,
            budget,
            calls: CallMode::Refused,
            is_switched_off: false,
            keeps_order: false,
            buffer: Program::default(),
            filled: 0,
            unset: SmolStr::default(),
        }
    }

    /// Compiles a value that may nest at most `room` deep. Returns `None` if an `if` omits the
    /// value.
    pub(crate) fn compile(
        &mut self,
        node: &ExprNode,
        room: usize,
    ) -> Result<Option<Program>, Stopped> {
        let mut buffer = std::mem::take(&mut self.buffer);
        let present = self.emit(node, room, &mut buffer)?;
        let program = present.then(|| Program(buffer.0.drain(..).collect()));
        self.buffer = buffer;
        // Run the program with unknown references, to catch arguments that are always wrong.
        if let Some(program) = program
            .as_ref()
            .filter(|program| self.calls == CallMode::Refused && program.has_calls())
        {
            let limits = self.scope.limits.with_most_depth();
            let mut resolver = Resolver::new(limits, &(), Tolerance::NotReady);
            resolver.budget = self.budget;
            resolver
                .value(program)
                .map_err(TemplateFault::Unresolvable)?;
            self.budget = resolver.budget;
        }
        Ok(program)
    }

    /// Evaluates a value that is needed before any resource exists. An omitted value is null.
    pub(crate) fn constant(
        &mut self,
        node: &ExprNode,
        what: &'static str,
    ) -> Result<Data, Stopped> {
        let outer = (self.calls, self.keeps_order);
        (self.calls, self.keeps_order) = (CallMode::Refused, false);
        let program = self.compile(node, self.scope.limits.depth + 1);
        (self.calls, self.keeps_order) = outer;
        let Some(mut program) = program? else {
            return Ok(Data::Null);
        };
        let value = program.take_data(1).and_then(|mut values| values.pop());
        let value = value.ok_or(malformed(what, "known without reading a resource"))?;
        value
            .is_known()
            .then_some(value)
            .ok_or_else(|| Stopped::Unset(self.unset.to_string()))
    }

    /// Appends the instructions that compute the node's value. Returns `false` if an `if` omits the
    /// value.
    pub(super) fn emit(
        &mut self,
        node: &ExprNode,
        room: usize,
        out: &mut Program,
    ) -> Result<bool, Stopped> {
        let length = out.0.len();
        match self.emit_known(node, room, out) {
            Err(Stopped::Unset(_)) if self.scope.purpose.allows_unknowns() => {
                out.0.truncate(length);
                out.push(Instruction::Data(Data::Unknown));
                Ok(true)
            }
            Err(Stopped::Fault(TemplateFault::UnknownParameter { .. }))
                if self.calls == CallMode::Skipped && self.is_switched_off =>
            {
                out.0.truncate(length);
                out.push(Instruction::Data(Data::Null));
                Ok(true)
            }
            Err(stop) if self.calls == CallMode::Tolerated && !stop.is_exhausted() => {
                // `Data::Unknown` cannot be stored, so emit a reference to a nonexistent resource,
                // which resolves to it.
                out.0.truncate(length);
                out.push(Instruction::PhysicalId(SmolStr::default()));
                Ok(true)
            }
            emitted => emitted,
        }
    }

    fn emit_known(
        &mut self,
        node: &ExprNode,
        room: usize,
        out: &mut Program,
    ) -> Result<bool, Stopped> {
        let limit = self.scope.limits.depth;
        let nest = |depth| (room.checked_sub(depth)).ok_or(TemplateFault::TooDeep { limit });
        match node {
            ExprNode::Data(value) => {
                self.budget.spend_on(value)?;
                let value = Data::from_json(value);
                nest(value.size().depth)?;
                out.push(Instruction::Data(value));
            }
            ExprNode::List(items) => {
                self.budget.spend(footprint::VALUE)?;
                let (room, mut length) = (nest(1)?, 0);
                for item in items {
                    length += usize::from(self.emit(item, room, out)?);
                }
                out.push(Instruction::List(length));
            }
            ExprNode::Map(entries) => {
                let keys = self.entries(entries.iter(), nest(1)?, out)?;
                out.push(Instruction::Map(keys));
            }
            ExprNode::Ordered(entries) => {
                let mut entries: Vec<_> = entries.iter().map(|(key, value)| (key, value)).collect();
                if !self.keeps_order {
                    entries.sort_unstable_by_key(|(key, _)| *key);
                }
                let keys = self.entries(entries.into_iter(), nest(1)?, out)?;
                out.push(if keys.is_sorted() {
                    Instruction::Map(keys)
                } else {
                    Instruction::OrderedMap(keys)
                });
            }
            ExprNode::Call(call, argument) => self.call(call, argument, room, out)?,
            ExprNode::Unsupported(function, argument) => {
                self.unsupported(function, argument, out)?
            }
            ExprNode::Parameter(arguments) => self.parameter(arguments, room, out)?,
            ExprNode::Resource(target) => {
                let (index, name) = self.target(target)?;
                self.references.push(Reference::PhysicalId(index));
                out.push(Instruction::PhysicalId(name));
            }
            ExprNode::Attribute(arguments) => self.attribute(arguments, out)?,
            ExprNode::If(parts) => {
                let holds = parts.first().map_or(Ok(false), |test| self.holds(test))?;
                let chosen = parts.get(if holds { 1 } else { 2 });
                return chosen.map_or(Ok(false), |value| self.emit(value, room, out));
            }
            ExprNode::Named(_)
            | ExprNode::Equals(_)
            | ExprNode::Contains(_)
            | ExprNode::Not(_)
            | ExprNode::All(_)
            | ExprNode::Any(_) => out.push(Instruction::Data(Data::Bool(self.holds(node)?))),
            ExprNode::Fault(fault) => return Err(TemplateFault::clone(fault).into()),
        }
        Ok(true)
    }

    fn entries<'n>(
        &mut self,
        entries: impl Iterator<Item = (&'n String, &'n ExprNode)>,
        room: usize,
        out: &mut Program,
    ) -> Result<Vec<SmolStr>, Stopped> {
        self.budget.spend(footprint::VALUE + footprint::MAP)?;
        let mut keys = Vec::with_capacity(entries.size_hint().0);
        for (key, value) in entries {
            self.budget.spend(footprint::text(key.len()))?;
            keys.extend(self.emit(value, room, out)?.then(|| key.into()));
        }
        Ok(keys)
    }

    fn parameter(
        &mut self,
        arguments: &[ExprNode],
        room: usize,
        out: &mut Program,
    ) -> Result<(), Stopped> {
        let empty = malformed("`get_param`", "given a parameter's name");
        let (node, path) = arguments.split_first().ok_or(empty)?;
        let name = self.name(node, "a parameter's name")?;
        let Some(Parameter { value, is_hidden }) = self.parameters.get(name.as_str()) else {
            let unknown = TemplateFault::UnknownParameter { name: name.into() };
            return Err(without_secret_name(unknown, node, "a parameter").into());
        };
        if *is_hidden {
            self.secrecy = Secrecy::Values;
        }
        let mut steps = Program::default();
        let length = self.path(path, &mut steps)?;
        if !value.is_known() {
            self.unset = name;
        }
        if let Some(path) = steps.take_data(length) {
            return self.emit_filled(
                value
                    .select(&path, PathRules::OfParameter)
                    .unwrap_or(&Data::text("")),
                room,
                out,
            );
        }
        self.emit_filled(value, self.scope.limits.depth, out)?;
        out.append(steps);
        out.push(Instruction::Parameter(length));
        Ok(())
    }

    pub(super) fn emit_filled(
        &mut self,
        value: &Data,
        room: usize,
        out: &mut Program,
    ) -> Result<(), Stopped> {
        let limit = self.scope.limits.filled_bytes;
        self.filled = self.filled.saturating_add(value.size().bytes);
        self.emit_constant(value.clone(), room, out)?;
        if self.filled > limit {
            return Err(TemplateFault::TooLarge { limit }.into());
        }
        Ok(())
    }

    pub(super) fn emit_constant(
        &mut self,
        value: Data,
        room: usize,
        out: &mut Program,
    ) -> Result<(), Stopped> {
        self.budget
            .spend(footprint::VALUE + footprint::text(value.weight()))?;
        if value.size().depth > room {
            let limit = self.scope.limits.depth;
            return Err(TemplateFault::TooDeep { limit }.into());
        }
        out.push(Instruction::Data(if self.keeps_order {
            value
        } else {
            value.sorted()
        }));
        Ok(())
    }

    fn attribute(&mut self, arguments: &[ExprNode], out: &mut Program) -> Result<(), Stopped> {
        let empty = malformed("`get_attr`", "given a resource's name");
        let (target, rest) = arguments.split_first().ok_or(empty)?;
        let (index, resource) = self.target(target)?;
        // For an owner, the first step of the path may be part of the attribute's name.
        let mut known = Vec::new();
        for step in rest.chunks(1) {
            if self.path(step, out)? == 1 {
                known.push(out.last_data().cloned().unwrap_or(Data::Unknown));
            }
        }
        let kind = self
            .served
            .get(index)
            .map_or(Kind::Host, |served| served.kind);
        let read = OwnedAttribute::of(kind, &known);
        let taken = known.len() - read.as_ref().map_or(0, |read| read.path.len());
        let is_named = known
            .iter()
            .take(taken)
            .all(|step| step.as_text().is_some());
        let name = read.filter(|_| is_named).map(|read| read.name);
        let spelled_out = taken > 0
            && rest
                .iter()
                .take(taken)
                .all(|step| matches!(step, ExprNode::Data(_)));
        if let Some(name) = name
            .as_ref()
            .filter(|name| spelled_out && !self.may_have_attribute(index, name))
        {
            return Err(TemplateFault::UnknownAttribute {
                resource: resource.into(),
                name: name.to_string(),
            }
            .into());
        }
        self.references.push(Reference::Attribute(index, name));
        out.push(Instruction::Attribute {
            resource,
            operands: known.len(),
            spelled_out,
            steps: PathRules::OfAttribute,
        });
        Ok(())
    }

    fn may_have_attribute(&self, index: usize, attribute: &str) -> bool {
        match self
            .served
            .get(index)
            .filter(|_| self.calls != CallMode::Skipped)
            .map(|served| (served.kind, &served.nesting))
        {
            Some((Kind::Value, _)) => attribute == "value",
            Some((Kind::Template, Some(nesting))) if member_in(attribute).is_none() => {
                let template = self
                    .scope
                    .library
                    .template(&nesting.file, self.scope.limits);
                template
                    .ok()
                    .is_none_or(|template| template.outputs.contains_key(attribute))
            }
            _ => true,
        }
    }

    /// Emits the steps of a path, and returns their number.
    fn path(&mut self, path: &[ExprNode], out: &mut Program) -> Result<usize, Stopped> {
        let mut length = 0;
        for step in path {
            // Allow no nesting, since a list or a map as a step would silently match nothing.
            match self.emit(step, 0, out) {
                Err(Stopped::Fault(TemplateFault::TooDeep { .. })) => {
                    let expected = "a key, an index or a reference to one";
                    return Err(malformed("each step of a path", expected).into());
                }
                present => length += usize::from(present?),
            }
        }
        Ok(length)
    }

    fn target(&mut self, node: &ExprNode) -> Result<(usize, SmolStr), Stopped> {
        let name = self.name(node, "a resource's name")?;
        self.budget
            .spend(footprint::DEPENDENCY + footprint::label(&name))?;
        let fault = match self.resources.get(name.as_str()) {
            Some(Some(index)) => return Ok((*index, path_in(self.scope.path(), &name))),
            Some(None) => TemplateFault::DisabledResource { name: name.into() },
            None => TemplateFault::UnknownResource { name: name.into() },
        };
        Err(without_secret_name(fault, node, "a resource that exists").into())
    }

    pub(super) fn name(&mut self, node: &ExprNode, what: &'static str) -> Result<SmolStr, Stopped> {
        if let ExprNode::Data(Value::String(name)) = node {
            return Ok(name.into());
        }
        let name = self.constant(node, what)?.as_text().map(SmolStr::from);
        Ok(name.ok_or(malformed(what, "a string, or a parameter that holds one"))?)
    }
}

/// Replaces `fault` with one that omits the name, if the name came from a parameter or from the
/// owner's metadata and so may be a secret.
pub(super) fn without_secret_name(
    fault: TemplateFault,
    name: &ExprNode,
    expected: &'static str,
) -> TemplateFault {
    let mut is_owners = false;
    name.walk(&mut |node| {
        is_owners |=
            matches!(node, ExprNode::Call(call, _) if call.function == Function::ResourceFacade)
    });
    match name.first_parameter() {
        Some(parameter) => TemplateFault::UnknownTargetInParameter {
            parameter: parameter.into(),
            expected,
        },
        None if is_owners => malformed("what `resource_facade` names", expected),
        None => fault,
    }
}
