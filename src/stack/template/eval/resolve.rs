//! Filling in the references to resources, and running the functions that wait for them.

use smallvec::SmallVec;
use smol_str::SmolStr;

use super::definition::{Definition, Inputs, Kind, PropertyMap, Secrecy};
use super::owned::{self, OwnedAttribute};
use super::program::{Instruction, Program};
use crate::stack::StackLimits;
use crate::stack::data::{Data, DataMap, MAX_DEPTH, Steps};
use crate::stack::template::ResolveError;
use crate::stack::template::footprint::{Budget, Exhausted};
use crate::stack::template::functions::{Call, CallFault};

/// What a reference can read of a resource.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub(crate) kind: Kind,
    pub(crate) physical_id: Option<&'a SmolStr>,
    /// Only a preview can know a resource's id and not these.
    pub(crate) attributes: Option<&'a Data>,
    /// The attributes that a nested stack could not give, and why.
    pub(crate) failures: &'a [(SmolStr, SmolStr)],
    pub(crate) secrecy: Secrecy,
}

/// Runs the programs of one resource or output, within one budget.
pub(crate) struct Resolver<F> {
    targets: F,
    limits: StackLimits,
    filled: usize,
    /// What functions may make and read.
    pub(crate) budget: Budget,
    /// Whether a reference that cannot be read yet is unknown, or else an error.
    is_lenient: bool,
    /// The first target of a reference that was unknown.
    pub(crate) awaited: Option<SmolStr>,
    /// The secrecy of what has been resolved.
    pub(crate) secrecy: Secrecy,
    /// The properties into which a reference has brought a secret.
    pub(crate) secret_properties: Vec<SmolStr>,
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
            budget: Budget::new(limits.template_bytes),
            is_lenient: false,
            awaited: None,
            secrecy: Secrecy::None,
            secret_properties: Vec::new(),
            unreported: None,
        }
    }

    pub(crate) fn lenient(mut self) -> Self {
        self.is_lenient = true;
        self
    }

    /// Only an owner's keep the order of their maps, for its nested stack.
    pub(crate) fn inputs(&mut self, definition: &Definition) -> Result<Inputs, ResolveError> {
        let inputs = Inputs {
            properties: self.section(&definition.properties)?,
            metadata: self.section(&definition.metadata)?,
            traits: definition.traits.clone(),
        };
        self.secrecy = self.secrecy.max(definition.secrecy);
        Ok(if definition.kind.is_owner() {
            inputs
        } else {
            inputs.sorted()
        })
    }

    fn section(&mut self, section: &PropertyMap) -> Result<DataMap, ResolveError> {
        let map = match section {
            PropertyMap::Entries(entries) if entries.is_empty() => return Ok(DataMap::default()),
            PropertyMap::Entries(entries) => {
                let mut resolved = SmallVec::<[_; 8]>::new();
                for (name, program) in entries {
                    let (value, secrecy) = self.apart(|it| it.value(program));
                    self.secret_properties
                        .extend((secrecy != Secrecy::None).then(|| name.clone()));
                    resolved.push((name.clone(), value?));
                }
                Data::map(resolved)
            }
            // The map of properties does not count as a level of its own.
            PropertyMap::Whole(program) => self.run(program, self.limits.depth + 1)?,
        };
        let is_map = map.entries().is_some() || map == Data::Unknown;
        is_map
            .then(|| DataMap::new(map))
            .ok_or(ResolveError::NotAMap)
    }

    /// Gives the secrecy of just what `resolve` reads.
    pub(crate) fn apart<T>(&mut self, resolve: impl FnOnce(&mut Self) -> T) -> (T, Secrecy) {
        let before = std::mem::take(&mut self.secrecy);
        let (value, own) = (resolve(self), self.secrecy);
        self.secrecy = own.max(before);
        (value, own)
    }

    pub(crate) fn value(&mut self, program: &Program) -> Result<Data, ResolveError> {
        self.run(program, self.limits.depth)
    }

    fn run(&mut self, program: &Program, room: usize) -> Result<Data, ResolveError> {
        let too_deep = ResolveError::TooDeep {
            limit: self.limits.depth,
        };
        let mut stack = SmallVec::<[Data; 4]>::new();
        for instruction in &program.0 {
            let start = stack.len().saturating_sub(instruction.operands());
            let taken = stack.get(start..).unwrap_or_default();
            let mut select = |steps| {
                let found =
                    (taken.split_first()).and_then(|(whole, path)| whole.select(path, steps));
                self.fill(found.cloned().unwrap_or_else(|| Data::text("")))
            };
            let value = match instruction {
                Instruction::Data(value) => value.clone(),
                Instruction::List(_) => Data::list(taken.iter().cloned()),
                Instruction::Map(keys) => {
                    Data::map(keys.iter().cloned().zip(taken.iter().cloned()))
                }
                Instruction::OrderedMap(keys) => {
                    Data::ordered_map(keys.iter().cloned().zip(taken.iter().cloned()).collect())
                }
                Instruction::Select(_) => select(Steps::Any)?,
                Instruction::Parameter(_) => select(Steps::OfParameter)?,
                Instruction::Call(call) => call.within(
                    taken.first().unwrap_or(&Data::Null),
                    self.limits,
                    &mut self.budget,
                )?,
                Instruction::PhysicalId(resource) => self.physical_id(resource)?,
                Instruction::Attribute {
                    resource,
                    spelled_out,
                    steps,
                    ..
                } => self.attribute(resource, taken, *spelled_out, *steps)?,
            };
            if value.size().depth > MAX_DEPTH + 1 {
                return Err(too_deep);
            }
            stack.truncate(start);
            stack.push(value);
        }
        Some(stack.pop().unwrap_or_default())
            .filter(|it| it.size().depth <= room)
            .ok_or(too_deep)
    }

    pub(crate) fn physical_id(&mut self, resource: &SmolStr) -> Result<Data, ResolveError> {
        let Some(target) =
            (self.targets)(resource).filter(|it| it.kind == Kind::Host || it.physical_id.is_some())
        else {
            return self.not_ready(resource);
        };
        if target.secrecy == Secrecy::PhysicalId {
            self.secrecy = Secrecy::Values;
        }
        if target.kind == Kind::Template {
            failure(&target, resource, Some(owned::ID_OUTPUT), true)?;
            if let Some(id) = target.attributes.and_then(|it| it.get(owned::ID_OUTPUT)) {
                return self.fill_from(resource, id.clone());
            }
        }
        self.fill(Data::text(
            target
                .physical_id
                .cloned()
                .unwrap_or_else(|| owned::name_of(resource).into()),
        ))
    }

    pub(crate) fn attribute(
        &mut self,
        resource: &SmolStr,
        operands: &[Data],
        spelled_out: bool,
        steps: Steps,
    ) -> Result<Data, ResolveError> {
        let target = (self.targets)(resource);
        let Some((target, attributes)) = target.zip(target.and_then(|t| t.attributes)) else {
            return self.not_ready(resource);
        };
        if target.secrecy != Secrecy::None {
            self.secrecy = Secrecy::Values;
        }
        if operands.contains(&Data::Unknown) {
            return Ok(Data::Unknown);
        }
        let Some(OwnedAttribute {
            name,
            path,
            is_of_each,
        }) = OwnedAttribute::of(target.kind, operands)
        else {
            failure(&target, resource, None, false)?;
            return self.fill_from(resource, owned::all_attributes(target.kind, attributes));
        };
        failure(&target, resource, Some(&name), spelled_out)?;
        let Some(whole) = attributes
            .get(&name)
            .or((target.kind == Kind::None).then_some(&Data::Null))
        else {
            let attribute = spelled_out.then(|| name.to_string());
            self.unreported = Some((resource.clone(), name));
            return Err(ResolveError::AttributeNotReported {
                resource: resource.to_string(),
                attribute,
            });
        };
        let select = |value: &Data| value.select(path, steps).cloned().unwrap_or_default();
        let value = match whole.plain() {
            Data::List(items) if is_of_each && !path.is_empty() => {
                Data::list(items.iter().map(select))
            }
            Data::Map(entries) if is_of_each && !path.is_empty() => {
                Data::map(entries.iter().map(|(key, it)| (key.clone(), select(it))))
            }
            _ => select(whole),
        };
        self.fill_from(resource, value)
    }

    fn not_ready(&mut self, resource: &SmolStr) -> Result<Data, ResolveError> {
        if !self.is_lenient {
            let resource = resource.to_string();
            return Err(ResolveError::NotReady { resource });
        }
        self.fill_from(resource, Data::Unknown)
    }

    fn fill_from(&mut self, resource: &SmolStr, value: Data) -> Result<Data, ResolveError> {
        if self.is_lenient && !value.is_known() {
            self.awaited.get_or_insert_with(|| resource.clone());
        }
        self.fill(value)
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

/// Refuses to read an attribute, or all of them, that a nested stack could not give.
fn failure(
    target: &Target<'_>,
    resource: &str,
    name: Option<&str>,
    spelled_out: bool,
) -> Result<(), ResolveError> {
    let is_read = |failed: &str| {
        name.map_or_else(
            || owned::is_among_all(target.kind, failed),
            |name| name == failed,
        )
    };
    target
        .failures
        .iter()
        .find(|(failed, _)| is_read(failed))
        .map_or(Ok(()), |(_, cause)| {
            let attribute = name.filter(|_| spelled_out).map(String::from);
            Err(ResolveError::Nested {
                resource: resource.into(),
                attribute,
                cause: cause.to_string(),
            })
        })
}

impl Call {
    pub(crate) fn within(
        self,
        argument: &Data,
        limits: StackLimits,
        budget: &mut Budget,
    ) -> Result<Data, ResolveError> {
        let (function, limit) = (self.function, limits.filled_bytes);
        match self.apply(argument, budget) {
            Ok(value) if value.size().bytes > limit => {
                Err(ResolveError::TooCostly { function, limit })
            }
            Ok(value) => Ok(value),
            Err(CallFault::Arguments(must)) => Err(ResolveError::Arguments { function, must }),
            Err(CallFault::Exhausted(Exhausted { limit })) => {
                Err(ResolveError::TooCostly { function, limit })
            }
        }
    }
}
