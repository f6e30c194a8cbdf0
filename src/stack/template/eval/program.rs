//! A compiled value, whose references to resources are still unresolved.

use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, ToSmolStr};

use crate::stack::data::{Data, Holder, PathRules, holder};
use crate::stack::model::is_default;
use crate::stack::template::functions::Call;

/// The instructions of a stack machine. A program is flat, so it runs without recursion, and its
/// encoding nests no deeper than the data in it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Program(pub(super) Vec<Instruction>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Instruction {
    Data(Data),
    /// Pops this many values and makes a list.
    List(usize),
    /// Pops one value for each key and makes a map. The keys are sorted.
    Map(Vec<SmolStr>),
    /// Like `Map`, but the keys are in written order.
    OrderedMap(Vec<SmolStr>),
    /// Pops a parameter's value and a path of this many steps, and selects that part of the value.
    Parameter(usize),
    /// Like `Parameter`, but accepts any scalar as a step.
    Select(usize),
    /// Pops one argument and calls the function.
    Call(Call),
    /// Fails with this reason. It replaces an output that cannot be evaluated.
    Fail(SmolStr),
    PhysicalId(SmolStr),
    /// Pops an attribute's name and a path into its value, and reads the attribute. With no
    /// operands, it reads all attributes.
    Attribute {
        resource: SmolStr,
        operands: usize,
        /// Whether the name is written in the template, and so can be shown.
        spelled_out: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        steps: PathRules,
    },
}

impl Instruction {
    pub(super) fn operands(&self) -> usize {
        match self {
            Self::Data(_) | Self::Fail(_) | Self::PhysicalId(_) => 0,
            Self::Call(_) => 1,
            Self::List(operands) | Self::Attribute { operands, .. } => *operands,
            Self::Map(keys) | Self::OrderedMap(keys) => keys.len(),
            Self::Parameter(steps) | Self::Select(steps) => steps.saturating_add(1),
        }
    }
}

impl Program {
    pub(super) fn constant(value: Data) -> Self {
        Self(vec![Instruction::Data(value)])
    }

    pub(super) fn failing(cause: impl ToSmolStr) -> Self {
        Self(vec![Instruction::Fail(cause.to_smolstr())])
    }

    pub(super) fn has_calls(&self) -> bool {
        (self.0.iter()).any(|instruction| matches!(instruction, Instruction::Call(_)))
    }

    /// Appends an instruction. A list or a map of constants is folded into one constant.
    pub(super) fn push(&mut self, instruction: Instruction) {
        let folded = match instruction {
            Instruction::List(length) => match self.take_data(length) {
                Some(items) => Instruction::Data(Data::list(items)),
                None => instruction,
            },
            Instruction::Map(keys) => match self.take_data(keys.len()) {
                Some(values) => Instruction::Data(Data::map(keys.into_iter().zip(values))),
                None => Instruction::Map(keys),
            },
            Instruction::OrderedMap(keys) => match self.take_data(keys.len()) {
                Some(values) => {
                    Instruction::Data(Data::ordered_map(keys.into_iter().zip(values).collect()))
                }
                None => Instruction::OrderedMap(keys),
            },
            instruction => instruction,
        };
        self.0.push(folded);
    }

    pub(super) fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Removes the last `count` values, if they are all plain data.
    pub(super) fn take_data(&mut self, count: usize) -> Option<Vec<Data>> {
        let start = self.0.len().checked_sub(count)?;
        let is_data = |instruction| matches!(instruction, &Instruction::Data(_));
        self.0.get(start..)?.iter().all(is_data).then(|| {
            let values = self.0.drain(start..).filter_map(|last| match last {
                Instruction::Data(value) => Some(value),
                _ => None,
            });
            values.collect()
        })
    }

    /// The last value, if it is plain data.
    pub(super) fn last_data(&self) -> Option<&Data> {
        match self.0.last()? {
            Instruction::Data(value) => Some(value),
            _ => None,
        }
    }

    /// The target of each reference, and whether the reference reads an attribute.
    pub(super) fn references(&self) -> impl Iterator<Item = (&SmolStr, bool)> {
        self.0.iter().filter_map(|instruction| match instruction {
            Instruction::PhysicalId(resource) => Some((resource, false)),
            Instruction::Attribute { resource, .. } => Some((resource, true)),
            _ => None,
        })
    }
}

holder!(Program: 0);

impl Holder for Instruction {
    fn visit(&self, visit: &mut dyn FnMut(&Data)) {
        if let Self::Data(value) = self {
            visit(value);
        }
    }

    fn visit_mut(&mut self, visit: &mut dyn FnMut(&mut Data)) {
        if let Self::Data(value) = self {
            visit(value);
        }
    }
}
