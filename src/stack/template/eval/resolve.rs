//! Filling in the references to resources.

use smallvec::SmallVec;
use smol_str::SmolStr;

use super::definition::{Definition, Inputs, PropertyMap, Secrecy};
use super::program::{Instruction, Program};
use crate::stack::StackLimits;
use crate::stack::data::{Data, DataMap};

/// What a reference can read of a resource.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub(crate) physical_id: Option<&'a SmolStr>,
    /// Only a preview can know a resource's id and not these.
    pub(crate) attributes: Option<&'a Data>,
    pub(crate) secrecy: Secrecy,
}

/// Runs the programs of one resource or output, within one budget.
pub(crate) struct Resolver<F> {
    targets: F,
    limits: StackLimits,
    filled: usize,
    /// Whether a reference that cannot be read yet gives null, or else an error.
    is_lenient: bool,
    /// The target of each reference that gave null so.
    pub(crate) awaited: Vec<SmolStr>,
    /// The secrecy of what has been resolved.
    pub(crate) secrecy: Secrecy,
    /// The resource and the attribute of [`ResolveError::AttributeNotReported`], which may hide it.
    pub(crate) unreported: Option<(SmolStr, SmolStr)>,
}

impl<'a, F: Fn(&SmolStr) -> Option<Target<'a>>> Resolver<F> {
    /// `targets` gives `None` for a resource that is not ready to be read.
    pub(crate) fn new(limits: StackLimits, targets: F) -> Self {
        Self {
            targets,
            limits,
            filled: 0,
            is_lenient: false,
            awaited: Vec::new(),
            secrecy: Secrecy::None,
            unreported: None,
        }
    }

    pub(crate) fn lenient(mut self) -> Self {
        self.is_lenient = true;
        self
    }

    pub(crate) fn inputs(&mut self, definition: &Definition) -> Result<Inputs, ResolveError> {
        self.secrecy = self.secrecy.max(definition.secrecy);
        Ok(Inputs {
            properties: self.section(&definition.properties)?,
            metadata: self.section(&definition.metadata)?,
            traits: definition.traits.clone(),
        })
    }

    pub(crate) fn section(&mut self, section: &PropertyMap) -> Result<DataMap, ResolveError> {
        let awaited = self.awaited.len();
        let map = match section {
            PropertyMap::Entries(entries) if entries.is_empty() => return Ok(DataMap::default()),
            PropertyMap::Entries(entries) => {
                let mut resolved = SmallVec::<[_; 8]>::new();
                for (name, program) in entries {
                    resolved.push((name.clone(), self.value(program)?));
                }
                Data::map(resolved)
            }
            // The map of properties does not count as a level of its own.
            PropertyMap::Whole(program) => self.run(program, self.limits.depth + 1)?,
        };
        match map.entries() {
            Some(_) => Ok(DataMap::new(map)),
            None if self.awaited.len() > awaited => Ok(DataMap::default()),
            None => Err(ResolveError::NotAMap),
        }
    }

    pub(crate) fn value(&mut self, program: &Program) -> Result<Data, ResolveError> {
        self.run(program, self.limits.depth)
    }

    fn run(&mut self, program: &Program, room: usize) -> Result<Data, ResolveError> {
        let awaited = self.awaited.len();
        let mut stack = SmallVec::<[Data; 4]>::new();
        for instruction in &program.0 {
            let start = stack.len().saturating_sub(operands(instruction));
            let taken = stack.get(start..).unwrap_or_default();
            let value = match instruction {
                Instruction::Data(value) => value.clone(),
                Instruction::List(_) => Data::list(taken.iter().cloned()),
                Instruction::Map(keys) => {
                    Data::map(keys.iter().cloned().zip(taken.iter().cloned()))
                }
                Instruction::Select(_) => {
                    let found = (taken.split_first()).and_then(|(whole, path)| whole.select(path));
                    self.fill(found.cloned().unwrap_or_else(|| Data::text("")))?
                }
                Instruction::PhysicalId(resource) => self.physical_id(resource)?,
                Instruction::Attribute {
                    resource,
                    spelled_out,
                    ..
                } => match self.attribute(resource, taken, *spelled_out) {
                    // Its name may be what is awaited.
                    Err(_) if !spelled_out && self.awaited.len() > awaited => Data::Null,
                    value => value?,
                },
            };
            if value.size().depth > room {
                let limit = self.limits.depth;
                return Err(ResolveError::TooDeep { limit });
            }
            stack.truncate(start);
            stack.push(value);
        }
        Ok(stack.pop().unwrap_or_default())
    }

    fn physical_id(&mut self, resource: &SmolStr) -> Result<Data, ResolveError> {
        let Some(target) = (self.targets)(resource) else {
            return self.not_ready(resource);
        };
        if target.secrecy == Secrecy::PhysicalId {
            self.secrecy = Secrecy::Values;
        }
        self.fill(Data::text(target.physical_id.unwrap_or(resource).clone()))
    }

    fn attribute(
        &mut self,
        resource: &SmolStr,
        operands: &[Data],
        spelled_out: bool,
    ) -> Result<Data, ResolveError> {
        let target = (self.targets)(resource);
        let Some((target, attributes)) = target.zip(target.and_then(|t| t.attributes)) else {
            return self.not_ready(resource);
        };
        if target.secrecy != Secrecy::None {
            self.secrecy = Secrecy::Values;
        }
        let Some((name, path)) = operands.split_first() else {
            return self.fill(attributes.clone());
        };
        let name = name.as_text().unwrap_or_default();
        let Some(whole) = attributes.get(&name) else {
            self.unreported = Some((resource.clone(), name.as_ref().into()));
            return Err(ResolveError::AttributeNotReported {
                resource: resource.to_string(),
                attribute: spelled_out.then(|| name.to_string()),
            });
        };
        self.fill(whole.select(path).cloned().unwrap_or_default())
    }

    fn not_ready(&mut self, resource: &SmolStr) -> Result<Data, ResolveError> {
        if !self.is_lenient {
            let resource = resource.to_string();
            return Err(ResolveError::NotReady { resource });
        }
        self.awaited.push(resource.clone());
        Ok(Data::Null)
    }

    fn fill(&mut self, value: Data) -> Result<Data, ResolveError> {
        let limit = self.limits.filled_bytes;
        self.filled = self.filled.saturating_add(value.size().bytes);
        if self.filled > limit {
            return Err(ResolveError::TooLarge { limit });
        }
        Ok(value)
    }
}

fn operands(instruction: &Instruction) -> usize {
    match instruction {
        Instruction::Data(_) | Instruction::PhysicalId(_) => 0,
        Instruction::List(operands) | Instruction::Attribute { operands, .. } => *operands,
        Instruction::Map(keys) => keys.len(),
        Instruction::Select(steps) => steps.saturating_add(1),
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
