//! Evaluating a template's values and conditions once its parameters are known.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;
use smol_str::SmolStr;

use super::Secrecy;
use super::program::{Instruction, Program};
use crate::stack::StackLimits;
use crate::stack::data::Data;
use crate::stack::template::declare::ExprNode;
use crate::stack::template::error::malformed;
use crate::stack::template::footprint::{self, Budget};
use crate::stack::template::value::same;
use crate::stack::template::{TemplateError, TemplateFault, TemplateSite};

/// Why an evaluation stopped.
#[derive(Clone)]
pub(crate) enum Stopped {
    Fault(TemplateFault),
    /// It needs this parameter, which has no value.
    Unset(String),
}

impl Stopped {
    pub(crate) fn at(self, site: TemplateSite) -> TemplateError {
        match self {
            Self::Fault(fault) => fault.at(site),
            Self::Unset(name) => TemplateFault::NoValue.at(TemplateSite::Parameter(name)),
        }
    }
}

impl From<TemplateFault> for Stopped {
    fn from(fault: TemplateFault) -> Self {
        Self::Fault(fault)
    }
}

/// A reference to the resource at a place among those that exist.
pub(crate) enum Reference {
    PhysicalId(usize),
    /// To one attribute, or to any.
    Attribute(usize, Option<SmolStr>),
}

pub(crate) struct Parameter {
    pub(crate) value: Option<Data>,
    pub(crate) is_hidden: bool,
}

pub(crate) struct Evaluator<'a> {
    pub(crate) parameters: &'a BTreeMap<&'a str, Parameter>,
    pub(crate) conditions: BTreeMap<&'a str, Result<bool, Stopped>>,
    /// Every resource, with its place among those that exist unless its condition is false.
    pub(crate) resources: HashMap<&'a str, Option<usize>>,
    /// What has been referred to since this was last emptied.
    pub(crate) references: Vec<Reference>,
    /// Whether a hidden parameter has been read since this was last reset.
    pub(crate) secrecy: Secrecy,
    pub(crate) limits: StackLimits,
    pub(crate) budget: Budget,
    /// Where programs are built, so that each is allocated once and at its size.
    buffer: Program,
    filled: usize,
    /// Whether a parameter without a value stops the evaluation, or else reads as null.
    strict: bool,
    /// How often one has read as null.
    unset_reads: usize,
}

impl<'a> Evaluator<'a> {
    pub(crate) fn new(
        parameters: &'a BTreeMap<&'a str, Parameter>,
        limits: StackLimits,
        budget: Budget,
    ) -> Self {
        Self {
            parameters,
            conditions: BTreeMap::new(),
            resources: HashMap::new(),
            references: Vec::new(),
            secrecy: Secrecy::None,
            limits,
            budget,
            buffer: Program::default(),
            filled: 0,
            strict: false,
            unset_reads: 0,
        }
    }

    /// The program for a value that may nest `room` deep, or `None` if an `if` leaves it out.
    pub(crate) fn compile(
        &mut self,
        node: &ExprNode,
        room: usize,
    ) -> Result<Option<Program>, Stopped> {
        let mut buffer = std::mem::take(&mut self.buffer);
        let present = self.emit(node, room, &mut buffer)?;
        let program = present.then(|| Program(buffer.0.drain(..).collect()));
        self.buffer = buffer;
        Ok(program)
    }

    /// A value that is needed before any resource exists. One that is left out is null.
    pub(crate) fn constant(
        &mut self,
        node: &ExprNode,
        what: &'static str,
    ) -> Result<Data, Stopped> {
        let was_strict = std::mem::replace(&mut self.strict, true);
        let program = self.compile(node, self.limits.depth + 1);
        self.strict = was_strict;
        let Some(mut program) = program? else {
            return Ok(Data::Null);
        };
        let value = program.take_data(1).and_then(|mut values| values.pop());
        Ok(value.ok_or(malformed(what, "known without reading a resource"))?)
    }

    pub(crate) fn holds(&mut self, node: &ExprNode) -> Result<bool, Stopped> {
        match node {
            ExprNode::Named(name) => match self.conditions.get(name.as_str()) {
                Some(decided) => decided.clone(),
                None => Err(TemplateFault::UnknownCondition { name: name.clone() }.into()),
            },
            ExprNode::Not(inner) => Ok(!self.holds(inner)?),
            ExprNode::All(parts) => self.any_is(false, parts).map(|found| !found),
            ExprNode::Any(parts) => self.any_is(true, parts),
            ExprNode::Equals(pair) => self.pair(pair).map(|(a, b)| same(&a, &b)),
            ExprNode::Contains(pair) => match self.pair(pair)? {
                (item, Value::Array(items)) => Ok(items.iter().any(|one| same(one, &item))),
                (Value::String(part), Value::String(whole)) => Ok(whole.contains(&part)),
                _ => Err(malformed("`contains`", "given an item and a list").into()),
            },
            other => match self.constant(other, "a condition")? {
                Data::Bool(holds) => Ok(holds),
                _ => Err(malformed("a condition", "true or false").into()),
            },
        }
    }

    fn any_is(&mut self, wanted: bool, parts: &[ExprNode]) -> Result<bool, Stopped> {
        for part in parts {
            if self.holds(part)? == wanted {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn pair(&mut self, pair: &[ExprNode]) -> Result<(Value, Value), Stopped> {
        let mut values = pair.iter().map(|node| self.constant(node, "a condition"));
        let mut next = || values.next().unwrap_or(Ok(Data::Null));
        Ok((next()?.to_json(), next()?.to_json()))
    }

    /// Adds the instructions that give the node's value, and tells whether it has one.
    fn emit(&mut self, node: &ExprNode, room: usize, out: &mut Program) -> Result<bool, Stopped> {
        let limit = self.limits.depth;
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
                self.budget.spend(footprint::VALUE + footprint::MAP)?;
                let (room, mut keys) = (nest(1)?, Vec::with_capacity(entries.len()));
                for (key, value) in entries {
                    self.budget.spend(footprint::text(key.len()))?;
                    keys.extend(self.emit(value, room, out)?.then(|| key.into()));
                }
                out.push(Instruction::Map(keys));
            }
            ExprNode::Parameter(arguments) => self.parameter(arguments, room, out)?,
            ExprNode::Resource(target) => {
                let (place, name) = self.target(target)?;
                self.references.push(Reference::PhysicalId(place));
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
            return Err(without_value(unknown, node, "a parameter").into());
        };
        if *is_hidden {
            self.secrecy = Secrecy::Values;
        }
        let (mut steps, unset_before) = (Program::default(), self.unset_reads);
        let length = self.path(path, &mut steps)?;
        let value = match value {
            Some(value) if self.unset_reads == unset_before => value,
            None if self.strict => return Err(Stopped::Unset(name.into())),
            // Nobody can tell yet where the path leads, so it must not be taken to lead nowhere.
            _ => {
                self.unset_reads += 1;
                return self.fill(&Data::Null, room, out);
            }
        };
        if let Some(path) = steps.take_data(length) {
            return self.fill(value.select(&path).unwrap_or(&Data::text("")), room, out);
        }
        self.fill(value, self.limits.depth, out)?;
        out.append(steps);
        out.push(Instruction::Select(length));
        Ok(())
    }

    fn fill(&mut self, value: &Data, room: usize, out: &mut Program) -> Result<(), Stopped> {
        self.budget
            .spend(footprint::VALUE + footprint::text(value.weight()))?;
        let size = value.size();
        self.filled = self.filled.saturating_add(size.bytes);
        if size.depth > room {
            let limit = self.limits.depth;
            return Err(TemplateFault::TooDeep { limit }.into());
        }
        if self.filled > self.limits.filled_bytes {
            let limit = self.limits.filled_bytes;
            return Err(TemplateFault::TooLarge { limit }.into());
        }
        out.push(Instruction::Data(value.clone()));
        Ok(())
    }

    fn attribute(&mut self, arguments: &[ExprNode], out: &mut Program) -> Result<(), Stopped> {
        let empty = malformed("`get_attr`", "given a resource's name");
        let (target, rest) = arguments.split_first().ok_or(empty)?;
        let (place, resource) = self.target(target)?;
        let (name, path) = rest.split_at_checked(1).unwrap_or_default();
        let mut operands = self.path(name, out)?;
        let known = out
            .last_data()
            .filter(|_| operands == 1)
            .and_then(Data::as_text);
        (self.references).push(Reference::Attribute(place, known.map(SmolStr::from)));
        operands += self.path(path, out)?;
        out.push(Instruction::Attribute {
            resource,
            operands,
            spelled_out: matches!(name, [ExprNode::Data(_)]),
        });
        Ok(())
    }

    /// Adds the steps of a path, and gives how many there are.
    fn path(&mut self, path: &[ExprNode], out: &mut Program) -> Result<usize, Stopped> {
        let mut length = 0;
        for step in path {
            // A function that only the host evaluates would silently lead nowhere.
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
            Some(Some(place)) => return Ok((*place, name)),
            Some(None) => TemplateFault::DisabledResource { name: name.into() },
            None => TemplateFault::UnknownResource { name: name.into() },
        };
        Err(without_value(fault, node, "a resource that exists").into())
    }

    fn name(&mut self, node: &ExprNode, what: &'static str) -> Result<SmolStr, Stopped> {
        if let ExprNode::Data(Value::String(name)) = node {
            return Ok(name.into());
        }
        let name = self.constant(node, what)?.as_text().map(SmolStr::from);
        Ok(name.ok_or(malformed(what, "a string, or a parameter that holds one"))?)
    }
}

/// Keeps a name that came from a parameter out of the error.
fn without_value(fault: TemplateFault, name: &ExprNode, expected: &'static str) -> TemplateFault {
    match name.first_parameter() {
        Some(parameter) => TemplateFault::UnknownTargetInParameter {
            parameter: parameter.into(),
            expected,
        },
        None => fault,
    }
}
