//! A value whose references to resources are still open, and resolving it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use smol_str::SmolStr;

use super::value::{Size, select, text};
use crate::stack::StackLimits;

/// The steps of a stack machine. Being flat, it encodes no deeper than the data in it, and runs
/// without recursion.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(in crate::stack) struct Program(Vec<Step>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Step {
    Data(Value),
    /// Makes a list of this many values.
    List(usize),
    /// Makes a map of as many values as it has keys.
    Map(Vec<String>),
    /// Takes a parameter's value and a path of this many steps into it.
    Select(usize),
    PhysicalId(SmolStr),
    /// Takes an attribute's name and a path into it, or nothing for all attributes.
    Attribute {
        resource: SmolStr,
        operands: usize,
        /// Whether the name is written in the template, and so can be shown.
        spelled_out: bool,
    },
}

impl Program {
    /// Adds a step. One that only gathers plain data is done at once.
    pub(super) fn push(&mut self, step: Step) {
        let folded = match step {
            Step::List(length) => (self.take_data(length)).map_or(step, |v| Step::Data(v.into())),
            Step::Map(keys) => match self.take_data(keys.len()) {
                Some(values) => Step::Data(keys.into_iter().zip(values).collect()),
                None => Step::Map(keys),
            },
            step => step,
        };
        self.0.push(folded);
    }

    pub(super) fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Removes the last `count` values, if they are all plain data.
    pub(super) fn take_data(&mut self, count: usize) -> Option<Vec<Value>> {
        let start = self.0.len().checked_sub(count)?;
        let is_data = |step| matches!(step, &Step::Data(_));
        self.0.get(start..)?.iter().all(is_data).then(|| {
            let values = self.0.drain(start..).filter_map(|step| match step {
                Step::Data(value) => Some(value),
                _ => None,
            });
            values.collect()
        })
    }

    /// The last value, if it is plain data.
    pub(super) fn last_data(&self) -> Option<&Value> {
        match self.0.last()? {
            Step::Data(value) => Some(value),
            _ => None,
        }
    }

    pub(super) fn finished(mut self) -> Self {
        self.0.shrink_to_fit();
        self
    }
}

/// What a reference can read of a resource.
#[derive(Clone, Copy)]
pub(in crate::stack) struct Target<'a> {
    pub(in crate::stack) physical_id: Option<&'a str>,
    pub(in crate::stack) attributes: &'a Map<String, Value>,
}

/// Runs the programs of one resource or output, within one budget.
pub(in crate::stack) struct Resolver<F> {
    targets: F,
    limits: StackLimits,
    filled: usize,
}

impl<'a, F: Fn(&SmolStr) -> Option<Target<'a>>> Resolver<F> {
    /// `targets` gives `None` for a resource that is not ready to be read.
    pub(in crate::stack) fn new(limits: StackLimits, targets: F) -> Self {
        Self {
            targets,
            limits,
            filled: 0,
        }
    }

    pub(in crate::stack) fn value(&mut self, program: &Program) -> Result<Value, ResolveError> {
        self.run(program, self.limits.depth)
    }

    /// Resolves a whole map of properties, which does not count as a level of its own.
    pub(super) fn map(&mut self, program: &Program) -> Result<Map<String, Value>, ResolveError> {
        match self.run(program, self.limits.depth + 1)? {
            Value::Object(entries) => Ok(entries),
            _ => Err(ResolveError::NotAMap),
        }
    }

    fn run(&mut self, program: &Program, room: usize) -> Result<Value, ResolveError> {
        let mut stack = Operands::default();
        for step in &program.0 {
            let (value, depth) = match step {
                Step::Data(value) => (value.clone(), Size::of(value).depth),
                Step::List(length) => {
                    let (items, depth) = stack.take(*length);
                    (items.into(), depth + 1)
                }
                Step::Map(keys) => {
                    let (values, depth) = stack.take(keys.len());
                    (keys.iter().cloned().zip(values).collect(), depth + 1)
                }
                Step::Select(steps) => {
                    let (path, _) = stack.take(*steps);
                    let (whole, _) = stack.take(1);
                    let found = whole.first().and_then(|whole| select(whole, &path));
                    self.fill(found.unwrap_or(&"".into()))?
                }
                Step::PhysicalId(resource) => {
                    let id = self.target(resource)?.physical_id;
                    self.fill(&id.unwrap_or(resource).into())?
                }
                Step::Attribute {
                    resource,
                    operands,
                    spelled_out,
                } => self.attribute(resource, &stack.take(*operands).0, *spelled_out)?,
            };
            if depth > room {
                let limit = self.limits.depth;
                return Err(ResolveError::TooDeep { limit });
            }
            stack.0.push((value, depth));
        }
        Ok(stack.0.pop().map_or(Value::Null, |(value, _)| value))
    }

    fn attribute(
        &mut self,
        resource: &SmolStr,
        operands: &[Value],
        spelled_out: bool,
    ) -> Result<(Value, usize), ResolveError> {
        let attributes = self.target(resource)?.attributes;
        let Some((name, path)) = operands.split_first() else {
            return self.fill(&attributes.clone().into());
        };
        let name = text(name).unwrap_or_default();
        let missing = || ResolveError::AttributeNotReported {
            resource: resource.to_string(),
            attribute: spelled_out.then(|| name.to_string()),
        };
        let whole = attributes.get(&*name).ok_or_else(missing)?;
        self.fill(select(whole, path).unwrap_or(&Value::Null))
    }

    fn target(&self, resource: &SmolStr) -> Result<Target<'a>, ResolveError> {
        (self.targets)(resource).ok_or_else(|| ResolveError::NotReady {
            resource: resource.to_string(),
        })
    }

    fn fill(&mut self, value: &Value) -> Result<(Value, usize), ResolveError> {
        let (size, limit) = (Size::of(value), self.limits.filled_bytes);
        self.filled = self.filled.saturating_add(size.bytes);
        if self.filled > limit {
            return Err(ResolveError::TooLarge { limit });
        }
        Ok((value.clone(), size.depth))
    }
}

/// Values with their depths.
#[derive(Default)]
struct Operands(Vec<(Value, usize)>);

impl Operands {
    /// The last `count` values, and the depth of the deepest.
    fn take(&mut self, count: usize) -> (Vec<Value>, usize) {
        let taken = self.0.split_off(self.0.len().saturating_sub(count));
        let depth = taken.iter().map(|(_, depth)| *depth).max().unwrap_or(0);
        (taken.into_iter().map(|(value, _)| value).collect(), depth)
    }
}

/// Why the references of a resource or an output could not be filled in.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ResolveError {
    /// It refers to a resource that has not been created.
    #[error("it refers to {resource:?}, which has not been created")]
    NotReady {
        /// The resource referred to.
        resource: String,
    },
    /// It reads an attribute that the host did not report.
    #[error("it reads {} of {resource:?}, which the host has not reported", shown(.attribute))]
    AttributeNotReported {
        /// The resource that lacks the attribute.
        resource: String,
        /// The attribute, unless its name comes from a parameter or another attribute.
        attribute: Option<String>,
    },
    /// One reference stands for all the properties, or all the metadata, and gives no map.
    #[error("its properties and metadata must be maps")]
    NotAMap,
    /// See [`StackLimits::depth`].
    #[error("a value is nested more than {limit} deep once its references are filled in")]
    TooDeep {
        /// The limit.
        limit: usize,
    },
    /// See [`StackLimits::filled_bytes`].
    #[error("its references come to more than {limit} bytes")]
    TooLarge {
        /// The limit.
        limit: usize,
    },
}

fn shown(attribute: &Option<String>) -> String {
    match attribute {
        Some(name) => format!("attribute {name:?}"),
        None => "an attribute named by a reference".into(),
    }
}
