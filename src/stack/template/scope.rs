//! Evaluating a template's values and conditions once its parameters are known.

use std::collections::BTreeMap;

use serde_json::Value;
use smol_str::SmolStr;

use super::error::malformed;
use super::expr::Node;
use super::program::{Program, Step};
use super::value::{Size, same, select, text};
use super::{TemplateError, TemplateFault, TemplateSite};
use crate::stack::StackLimits;

/// Why an evaluation stopped.
#[derive(Clone)]
pub(super) enum Stop {
    Fault(TemplateFault),
    /// It needs this parameter, which has no value.
    Unset(String),
}

impl Stop {
    pub(super) fn at(self, site: TemplateSite) -> TemplateError {
        match self {
            Self::Fault(fault) => fault.at(site),
            Self::Unset(name) => TemplateFault::NoValue.at(TemplateSite::Parameter(name)),
        }
    }
}

impl From<TemplateFault> for Stop {
    fn from(fault: TemplateFault) -> Self {
        Self::Fault(fault)
    }
}

/// A reference to the resource at a place among those that exist.
pub(super) enum Reference {
    PhysicalId(usize),
    /// To one attribute, or to any.
    Attribute(usize, Option<SmolStr>),
}

pub(super) struct Scope<'a> {
    /// Every parameter, with its value if it has one.
    pub(super) parameters: &'a BTreeMap<String, Option<Value>>,
    pub(super) conditions: BTreeMap<&'a str, Result<bool, Stop>>,
    /// Every resource, with its place among those that exist unless its condition is false.
    pub(super) resources: BTreeMap<&'a str, Option<usize>>,
    /// What has been referred to since this was last emptied.
    pub(super) references: Vec<Reference>,
    pub(super) limits: StackLimits,
    filled: usize,
    /// Whether a parameter without a value stops the evaluation, or else reads as null.
    strict: bool,
    /// How often one has read as null.
    unset_reads: usize,
}

impl<'a> Scope<'a> {
    pub(super) fn new(
        parameters: &'a BTreeMap<String, Option<Value>>,
        limits: StackLimits,
    ) -> Self {
        Self {
            parameters,
            conditions: BTreeMap::new(),
            resources: BTreeMap::new(),
            references: Vec::new(),
            limits,
            filled: 0,
            strict: false,
            unset_reads: 0,
        }
    }

    /// The program for a value that may nest `room` deep, or `None` if an `if` leaves it out.
    pub(super) fn compile(&mut self, node: &Node, room: usize) -> Result<Option<Program>, Stop> {
        let mut program = Program::default();
        let present = self.emit(node, room, &mut program)?;
        Ok(present.then(|| program.finished()))
    }

    /// A value that is needed before any resource exists. One that is left out is null.
    pub(super) fn constant(&mut self, node: &Node, what: &'static str) -> Result<Value, Stop> {
        let was_strict = std::mem::replace(&mut self.strict, true);
        let program = self.compile(node, self.limits.depth + 1);
        self.strict = was_strict;
        let Some(mut program) = program? else {
            return Ok(Value::Null);
        };
        let value = program.take_data(1).and_then(|mut values| values.pop());
        Ok(value.ok_or(malformed(what, "known without reading a resource"))?)
    }

    pub(super) fn holds(&mut self, node: &Node) -> Result<bool, Stop> {
        match node {
            Node::Named(name) => match self.conditions.get(name.as_str()) {
                Some(decided) => decided.clone(),
                None => Err(TemplateFault::UnknownCondition { name: name.clone() }.into()),
            },
            Node::Not(inner) => Ok(!self.holds(inner)?),
            Node::All(parts) => self.any_is(false, parts).map(|found| !found),
            Node::Any(parts) => self.any_is(true, parts),
            Node::Equals(pair) => self.pair(pair).map(|(a, b)| same(&a, &b)),
            Node::Contains(pair) => match self.pair(pair)? {
                (item, Value::Array(items)) => Ok(items.iter().any(|one| same(one, &item))),
                (Value::String(part), Value::String(whole)) => Ok(whole.contains(&part)),
                _ => Err(malformed("`contains`", "given an item and a list").into()),
            },
            other => {
                let value = self.constant(other, "a condition")?;
                Ok((value.as_bool()).ok_or(malformed("a condition", "true or false"))?)
            }
        }
    }

    fn any_is(&mut self, wanted: bool, parts: &[Node]) -> Result<bool, Stop> {
        for part in parts {
            if self.holds(part)? == wanted {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn pair(&mut self, pair: &[Node]) -> Result<(Value, Value), Stop> {
        let mut values = pair.iter().map(|node| self.constant(node, "a condition"));
        let mut next = || values.next().unwrap_or(Ok(Value::Null));
        Ok((next()?, next()?))
    }

    /// Adds the steps that give the node's value, and tells whether it has one.
    fn emit(&mut self, node: &Node, room: usize, out: &mut Program) -> Result<bool, Stop> {
        let limit = self.limits.depth;
        let nest = |depth| (room.checked_sub(depth)).ok_or(TemplateFault::TooDeep { limit });
        match node {
            Node::Data(value) => {
                nest(Size::of(value).depth)?;
                out.push(Step::Data(value.clone()));
            }
            Node::List(items) => {
                let (room, mut length) = (nest(1)?, 0);
                for item in items {
                    length += usize::from(self.emit(item, room, out)?);
                }
                out.push(Step::List(length));
            }
            Node::Map(entries) => {
                let (room, mut keys) = (nest(1)?, Vec::new());
                for (key, value) in entries {
                    keys.extend(self.emit(value, room, out)?.then(|| key.clone()));
                }
                out.push(Step::Map(keys));
            }
            Node::Parameter(arguments) => self.parameter(arguments, room, out)?,
            Node::Resource(target) => {
                let (place, name) = self.target(target)?;
                self.references.push(Reference::PhysicalId(place));
                out.push(Step::PhysicalId(name));
            }
            Node::Attribute(arguments) => self.attribute(arguments, out)?,
            Node::If(parts) => {
                let holds = parts.first().map_or(Ok(false), |test| self.holds(test))?;
                let chosen = parts.get(if holds { 1 } else { 2 });
                return chosen.map_or(Ok(false), |value| self.emit(value, room, out));
            }
            Node::Named(_)
            | Node::Equals(_)
            | Node::Contains(_)
            | Node::Not(_)
            | Node::All(_)
            | Node::Any(_) => out.push(Step::Data(self.holds(node)?.into())),
            Node::Fault(fault) => return Err(TemplateFault::clone(fault).into()),
        }
        Ok(true)
    }

    fn parameter(
        &mut self,
        arguments: &[Node],
        room: usize,
        out: &mut Program,
    ) -> Result<(), Stop> {
        let empty = malformed("`get_param`", "given a parameter's name");
        let (node, path) = arguments.split_first().ok_or(empty)?;
        let name = self.name(node, "a parameter's name")?;
        let Some(value) = self.parameters.get(&name) else {
            let unknown = TemplateFault::UnknownParameter { name };
            return Err(without_value(unknown, node, "a parameter").into());
        };
        let (mut steps, unset_before) = (Program::default(), self.unset_reads);
        let length = self.path(path, &mut steps)?;
        let value = match value {
            Some(value) if self.unset_reads == unset_before => value,
            None if self.strict => return Err(Stop::Unset(name)),
            // Nobody can tell yet where the path leads, so it must not be taken to lead nowhere.
            _ => {
                self.unset_reads += 1;
                return self.fill(&Value::Null, room, out);
            }
        };
        if let Some(path) = steps.take_data(length) {
            return self.fill(select(value, &path).unwrap_or(&"".into()), room, out);
        }
        self.fill(value, self.limits.depth, out)?;
        out.append(steps);
        out.push(Step::Select(length));
        Ok(())
    }

    fn fill(&mut self, value: &Value, room: usize, out: &mut Program) -> Result<(), Stop> {
        let size = Size::of(value);
        self.filled = self.filled.saturating_add(size.bytes);
        if size.depth > room {
            let limit = self.limits.depth;
            return Err(TemplateFault::TooDeep { limit }.into());
        }
        if self.filled > self.limits.filled_bytes {
            let limit = self.limits.filled_bytes;
            return Err(TemplateFault::TooLarge { limit }.into());
        }
        out.push(Step::Data(value.clone()));
        Ok(())
    }

    fn attribute(&mut self, arguments: &[Node], out: &mut Program) -> Result<(), Stop> {
        let empty = malformed("`get_attr`", "given a resource's name");
        let (target, rest) = arguments.split_first().ok_or(empty)?;
        let (place, resource) = self.target(target)?;
        let (name, path) = rest.split_at_checked(1).unwrap_or_default();
        let mut operands = self.path(name, out)?;
        let known = out.last_data().filter(|_| operands == 1).and_then(text);
        (self.references).push(Reference::Attribute(place, known.map(SmolStr::from)));
        operands += self.path(path, out)?;
        out.push(Step::Attribute {
            resource,
            operands,
            spelled_out: matches!(name, [Node::Data(_)]),
        });
        Ok(())
    }

    /// Adds the steps of a path, and gives how many there are.
    fn path(&mut self, path: &[Node], out: &mut Program) -> Result<usize, Stop> {
        let mut length = 0;
        for step in path {
            // A function that only the host evaluates would silently lead nowhere.
            match self.emit(step, 0, out) {
                Err(Stop::Fault(TemplateFault::TooDeep { .. })) => {
                    let expected = "a key, an index or a reference to one";
                    return Err(malformed("each step of a path", expected).into());
                }
                present => length += usize::from(present?),
            }
        }
        Ok(length)
    }

    fn target(&mut self, node: &Node) -> Result<(usize, SmolStr), Stop> {
        let name = self.name(node, "a resource's name")?;
        let fault = match self.resources.get(name.as_str()) {
            Some(Some(place)) => return Ok((*place, name.into())),
            Some(None) => TemplateFault::DisabledResource { name },
            None => TemplateFault::UnknownResource { name },
        };
        Err(without_value(fault, node, "a resource that exists").into())
    }

    fn name(&mut self, node: &Node, what: &'static str) -> Result<String, Stop> {
        let name = self.constant(node, what)?;
        let name = text(&name).ok_or(malformed(what, "a string, or a parameter that holds one"))?;
        Ok(name.into_owned())
    }
}

/// Keeps a name that came from a parameter out of the error.
fn without_value(fault: TemplateFault, name: &Node, expected: &'static str) -> TemplateFault {
    match name.first_parameter() {
        Some(parameter) => TemplateFault::UnknownTargetInParameter {
            parameter: parameter.into(),
            expected,
        },
        None => fault,
    }
}
