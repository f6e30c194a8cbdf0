//! Filling in the references to resources, and running the functions that wait for them.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use smol_str::SmolStr;

use super::definition::{BoundOutput, Definition, Inputs, Kind, PropertyMap, Secrecy};
use super::owned::{self, OwnedAttribute};
use super::program::{Instruction, Program};
use crate::stack::StackLimits;
use crate::stack::data::{Data, DataMap, MAX_DEPTH, PathRules, holder};
use crate::stack::template::ResolveError;
use crate::stack::template::footprint::{Budget, Exhausted};
use crate::stack::template::functions::{Call, CallFault};

/// The parts of a resource that a reference can read.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub(crate) kind: Kind,
    pub(crate) physical_id: Option<&'a SmolStr>,
    /// The attributes as a map, or unknown in a preview. An owner has none here, because its
    /// attributes are computed from its nested stack.
    pub(crate) attributes: &'a Data,
    pub(crate) secrecy: Secrecy,
    /// The outputs of a nested template, sorted by name.
    pub(crate) outputs: &'a [BoundOutput],
    /// The names of a group's removed members.
    pub(crate) removed: Option<&'a BTreeSet<SmolStr>>,
}

/// Where a [`Resolver`] finds the resources that references name.
pub(crate) trait Targets {
    /// Returns `None` for a resource that is not ready to be read.
    fn target(&self, _path: &SmolStr) -> Option<Target<'_>> {
        None
    }

    /// The paths of a group's members.
    fn members(&self, _group: &SmolStr) -> Vec<SmolStr> {
        Vec::new()
    }

    /// Returns an owner's attribute if an earlier resolver computed it and it was cached.
    fn cached(&self, _owner: &SmolStr, _name: &str) -> Option<OwnerAttribute> {
        None
    }
}

/// An empty set of targets, in which no resource is ready.
impl Targets for () {}

/// One attribute of an owner, computed from its nested stack.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct OwnerAttribute {
    pub(crate) name: SmolStr,
    pub(super) value: Data,
    pub(super) secrecy: Secrecy,
}

holder!(OwnerAttribute: value);

/// Which failures a [`Resolver`] turns into unknown values instead of errors.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tolerance {
    None,
    /// A resource that is not ready gives an unknown value.
    NotReady,
    /// Every step that fails gives an unknown value.
    Anything,
}

/// A definition with its references filled in.
pub(crate) struct Resolved {
    pub(crate) inputs: Inputs,
    pub(crate) secrecy: Secrecy,
    /// The names of the properties that received a secret through a reference.
    pub(crate) secret_properties: Vec<SmolStr>,
}

/// Runs the programs of one resource or output, within one budget.
pub(crate) struct Resolver<'a> {
    pub(super) targets: &'a dyn Targets,
    limits: StackLimits,
    tolerance: Tolerance,
    pub(super) filled: usize,
    /// The budget for the memory and work of functions.
    pub(crate) budget: Budget,
    /// The first resource whose referenced value was unknown.
    pub(crate) awaited: Option<SmolStr>,
    /// The highest secrecy of any value resolved so far.
    pub(crate) secrecy: Secrecy,
    /// The resource and attribute behind a [`ResolveError::AttributeNotReported`]. The error itself
    /// may omit the attribute's name.
    pub(crate) unreported: Option<(SmolStr, SmolStr)>,
    /// How many references have been followed.
    pub(crate) lookups: usize,
    /// A cache of owners' attributes, by owner and name. Without it, nested outputs that each read
    /// an inner output twice would take exponential time.
    pub(super) readings: HashMap<(SmolStr, SmolStr), OwnerAttribute>,
    /// The attributes that were costly enough to be worth [caching](Targets::remembered), with
    /// their owners.
    pub(crate) costly: Vec<(SmolStr, OwnerAttribute)>,
}

impl<'a> Resolver<'a> {
    pub(crate) fn new(limits: StackLimits, targets: &'a dyn Targets, tolerance: Tolerance) -> Self {
        Self {
            targets,
            limits,
            tolerance,
            filled: 0,
            budget: Budget::new(limits.template_bytes),
            awaited: None,
            secrecy: Secrecy::None,
            unreported: None,
            lookups: 0,
            readings: HashMap::new(),
            costly: Vec::new(),
        }
    }

    /// Resolves a definition's properties and metadata. Maps keep their written order only for an
    /// owner, whose nested stack may depend on it.
    pub(crate) fn definition(&mut self, definition: &Definition) -> Result<Resolved, ResolveError> {
        let mut secret_properties = Vec::new();
        let inputs = Inputs {
            properties: self.section(&definition.properties, &mut secret_properties)?,
            metadata: self.section(&definition.metadata, &mut secret_properties)?,
            traits: definition.traits.clone(),
        };
        self.secrecy = self.secrecy.max(definition.secrecy);
        Ok(Resolved {
            inputs: match definition.kind.is_owner() {
                true => inputs,
                false => inputs.sorted(),
            },
            secrecy: self.secrecy,
            secret_properties,
        })
    }

    fn section(
        &mut self,
        section: &PropertyMap,
        secret: &mut Vec<SmolStr>,
    ) -> Result<DataMap, ResolveError> {
        let map = match section {
            PropertyMap::Entries(entries) if entries.is_empty() => return Ok(DataMap::default()),
            PropertyMap::Entries(entries) => {
                let mut resolved = SmallVec::<[_; 8]>::new();
                for (name, program) in entries {
                    let (value, secrecy) =
                        self.with_own_secrecy(|resolver| resolver.value(program));
                    secret.extend((secrecy != Secrecy::None).then(|| name.clone()));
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

    /// Runs `resolve`, and also returns the secrecy of only the values that it read.
    pub(super) fn with_own_secrecy<T>(
        &mut self,
        resolve: impl FnOnce(&mut Self) -> T,
    ) -> (T, Secrecy) {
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
                Instruction::Data(value) => Ok(value.clone()),
                Instruction::List(_) => Ok(Data::list(taken.iter().cloned())),
                Instruction::Map(keys) => {
                    Ok(Data::map(keys.iter().cloned().zip(taken.iter().cloned())))
                }
                Instruction::OrderedMap(keys) => {
                    let entries = keys.iter().cloned().zip(taken.iter().cloned());
                    Ok(Data::ordered_map(entries.collect()))
                }
                Instruction::Select(_) => select(PathRules::Any),
                Instruction::Parameter(_) => select(PathRules::OfParameter),
                Instruction::Call(call) => call.evaluate(
                    taken.first().unwrap_or(&Data::Null),
                    self.limits,
                    &mut self.budget,
                ),
                Instruction::Fail(cause) => Err(ResolveError::Invalid {
                    cause: cause.to_string(),
                }),
                Instruction::PhysicalId(resource) => self.physical_id(resource),
                Instruction::Attribute {
                    resource,
                    spelled_out,
                    steps,
                    ..
                } => self.attribute(resource, taken, *spelled_out, *steps),
            };
            let value = match value {
                Err(_) if self.tolerance == Tolerance::Anything => Data::Unknown,
                value => value?,
            };
            if value.size().depth > MAX_DEPTH + 1 {
                return Err(too_deep);
            }
            stack.truncate(start);
            stack.push(value);
        }
        Some(stack.pop().unwrap_or_default())
            .filter(|value| value.size().depth <= room)
            .ok_or(too_deep)
    }

    pub(crate) fn physical_id(&mut self, resource: &SmolStr) -> Result<Data, ResolveError> {
        self.lookups += 1;
        let has_id =
            |target: &Target<'_>| target.kind == Kind::Host || target.physical_id.is_some();
        let Some(target) = self.targets.target(resource).filter(has_id) else {
            return self.not_ready(resource);
        };
        if target.secrecy == Secrecy::PhysicalId {
            self.secrecy = Secrecy::Values;
        }
        if target.output(owned::ID_OUTPUT).is_some() {
            let id = self.owner_attribute(resource, &target, &owned::ID_OUTPUT.into(), true)?;
            return self.fill_from(resource, id);
        }
        let name = || owned::name_of(resource).into();
        self.fill(Data::text(target.physical_id.cloned().unwrap_or_else(name)))
    }

    pub(crate) fn attribute(
        &mut self,
        resource: &SmolStr,
        operands: &[Data],
        spelled_out: bool,
        steps: PathRules,
    ) -> Result<Data, ResolveError> {
        self.lookups += 1;
        let Some(target) = self.targets.target(resource) else {
            return self.not_ready(resource);
        };
        if target.secrecy != Secrecy::None {
            self.secrecy = Secrecy::Values;
        }
        if *target.attributes == Data::Unknown || operands.contains(&Data::Unknown) {
            return self.fill_from(resource, Data::Unknown);
        }
        let Some(OwnedAttribute {
            name,
            path,
            is_of_each,
        }) = OwnedAttribute::of(target.kind, operands)
        else {
            let all = match target.kind.is_owner() {
                true => self.all_owner_attributes(resource, &target)?,
                false => target.attributes.clone(),
            };
            return self.fill_from(resource, all);
        };
        let whole = match target.attributes.get(&name) {
            _ if target.kind.is_owner() => {
                self.owner_attribute(resource, &target, &name, spelled_out)?
            }
            Some(whole) => whole.clone(),
            None if target.kind == Kind::None => Data::Null,
            None => {
                let attribute = spelled_out.then(|| name.to_string());
                self.unreported = Some((resource.clone(), name));
                return Err(ResolveError::AttributeNotReported {
                    resource: resource.to_string(),
                    attribute,
                });
            }
        };
        let select = |value: &Data| value.select(path, steps).cloned().unwrap_or_default();
        let value = match whole.plain() {
            Data::List(items) if is_of_each && !path.is_empty() => {
                Data::list(items.iter().map(select))
            }
            Data::Map(entries) if is_of_each && !path.is_empty() => Data::map(
                entries
                    .iter()
                    .map(|(key, item)| (key.clone(), select(item))),
            ),
            _ => select(&whole),
        };
        self.fill_from(resource, value)
    }

    fn not_ready(&mut self, resource: &SmolStr) -> Result<Data, ResolveError> {
        if self.tolerance == Tolerance::None {
            let resource = resource.to_string();
            return Err(ResolveError::NotReady { resource });
        }
        self.fill_from(resource, Data::Unknown)
    }

    fn fill_from(&mut self, resource: &SmolStr, value: Data) -> Result<Data, ResolveError> {
        if self.tolerance != Tolerance::None && !value.is_known() {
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

impl<'a> Target<'a> {
    pub(super) fn output(&self, name: &str) -> Option<&'a BoundOutput> {
        let index = (self.outputs).binary_search_by(|output| output.name.as_str().cmp(name));
        self.outputs.get(index.ok()?)
    }
}

impl Call {
    pub(crate) fn evaluate(
        &self,
        argument: &Data,
        limits: StackLimits,
        budget: &mut Budget,
    ) -> Result<Data, ResolveError> {
        let (function, limit) = (self.function, limits.filled_bytes);
        match self.apply(argument, limit, budget) {
            Ok(value) if value.size().bytes > limit => {
                Err(ResolveError::TooCostly { function, limit })
            }
            Ok(value) => Ok(value),
            Err(CallFault::Arguments(must)) => Err(ResolveError::Arguments { function, must }),
            Err(CallFault::Yaql(error)) => Err(ResolveError::Yaql(error)),
            Err(CallFault::Exhausted(Exhausted { limit })) => {
                Err(ResolveError::TooCostly { function, limit })
            }
        }
    }
}
