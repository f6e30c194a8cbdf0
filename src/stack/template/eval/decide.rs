//! Decides conditions. A named condition is decided once, on first use, so errors in an unused
//! condition are ignored.

use std::collections::{BTreeMap, HashMap};
use std::mem;

use super::evaluator::Evaluator;
use super::stopped::Stopped;
use crate::stack::data::Data;
use crate::stack::template::declare::ExprNode;
use crate::stack::template::error::malformed;
use crate::stack::template::footprint;
use crate::stack::template::functions::loosely_equal;
use crate::stack::template::order::cycle;
use crate::stack::template::{Condition, TemplateFault, TemplateSite};

/// The longest chain of conditions in which each gets the next one's name from a value.
const MAX_INDIRECTIONS: usize = 8;

pub(super) struct Conditions<'a> {
    declared: &'a BTreeMap<String, Condition>,
    decisions: HashMap<&'a str, Decision>,
    /// The stack of conditions being decided, each with the names in it that have not been visited
    /// yet. Each entry waits for the one after it.
    open: Vec<(&'a str, Vec<&'a str>)>,
    indirections: usize,
}

enum Decision {
    /// The condition is still being decided, and has this index in `Conditions::open`.
    Open(usize),
    Made(Result<bool, Stopped>),
}

impl<'a> Conditions<'a> {
    pub(super) fn new(declared: &'a BTreeMap<String, Condition>) -> Self {
        Self {
            declared,
            decisions: HashMap::new(),
            open: Vec::new(),
            indirections: 0,
        }
    }

    /// Pushes a declared condition onto `open`, unless it has been visited before.
    fn visit(&mut self, name: &str) {
        let declared = self.declared.get_key_value(name);
        let Some((name, condition)) = declared.filter(|_| !self.decisions.contains_key(name))
        else {
            return;
        };
        let mut named = Vec::new();
        condition.0.node.walk(&mut |node| {
            if let ExprNode::Named(name) = node {
                named.push(name.as_str());
            }
        });
        self.decisions.insert(name, Decision::Open(self.open.len()));
        self.open.push((name, named));
    }

    fn decision(&self, name: &str) -> Result<bool, Stopped> {
        match self.decisions.get(name) {
            Some(Decision::Made(decided)) => decided.clone(),
            Some(Decision::Open(index)) => {
                let names = Vec::from_iter(self.open.iter().skip(*index).map(|(name, _)| *name));
                let mut members = Vec::from_iter(0..names.len());
                let lowest = (0..names.len()).min_by_key(|index| names.get(*index));
                members.rotate_left(lowest.unwrap_or(0));
                let (first, fault) = cycle(&members, &names);
                Err(Stopped::Condition(fault.at(TemplateSite::Condition(first))))
            }
            None => Err(TemplateFault::UnknownCondition { name: name.into() }.into()),
        }
    }
}

impl Evaluator<'_> {
    pub(crate) fn holds(&mut self, node: &ExprNode) -> Result<bool, Stopped> {
        match node {
            ExprNode::Named(name) => self.named(name),
            ExprNode::Not(inner) => Ok(!self.holds(inner)?),
            ExprNode::All(parts) => self.any_equals(false, parts).map(|found| !found),
            ExprNode::Any(parts) => self.any_equals(true, parts),
            ExprNode::Equals(pair) => self.pair(pair).map(|(a, b)| loosely_equal(&a, &b)),
            ExprNode::Contains(pair) => {
                let (item, within) = self.pair(pair)?;
                match (within.items(), item.as_str().zip(within.as_str())) {
                    (Some(items), _) => Ok(items.iter().any(|one| loosely_equal(one, &item))),
                    (_, Some((part, whole))) => Ok(whole.contains(part.as_str())),
                    _ => Err(malformed("`contains`", "given an item and a list").into()),
                }
            }
            other => match self.constant(other, "a condition")? {
                Data::Bool(holds) => Ok(holds),
                Data::Text(name) if self.conditions.declared.contains_key(name.as_str()) => {
                    self.named(&name)
                }
                _ => Err(malformed("a condition", "true or false").into()),
            },
        }
    }

    fn any_equals(&mut self, wanted: bool, parts: &[ExprNode]) -> Result<bool, Stopped> {
        for part in parts {
            if self.holds(part)? == wanted {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn pair(&mut self, pair: &[ExprNode]) -> Result<(Data, Data), Stopped> {
        let mut values = pair.iter().map(|node| self.constant(node, "a condition"));
        let mut next = || values.next().unwrap_or(Ok(Data::Null));
        Ok((next()?, next()?))
    }

    /// Decides a named condition. The conditions that it refers to are decided first, using an
    /// explicit stack, so a long chain needs no recursion.
    fn named(&mut self, name: &str) -> Result<bool, Stopped> {
        let outer = self.conditions.open.len();
        self.conditions.visit(name);
        while let Some((next, named)) = self
            .conditions
            .open
            .get_mut(outer..)
            .and_then(<[_]>::last_mut)
        {
            if let Some(inner) = named.pop() {
                self.conditions.visit(inner);
                continue;
            }
            let next = *next;
            let decided = self.decide(next).map_err(|stop| match stop {
                Stopped::Fault(fault) => {
                    Stopped::Condition(fault.at(TemplateSite::Condition(next.into())))
                }
                other => other,
            });
            self.conditions.open.pop();
            self.conditions
                .decisions
                .insert(next, Decision::Made(decided));
        }
        // The condition is part of a cycle. Charge for the error, which lists every member.
        if let Some(Decision::Open(index)) = self.conditions.decisions.get(name) {
            let members = self.conditions.open.iter().skip(*index);
            self.budget
                .spend(members.map(|(name, _)| footprint::text(name.len())).sum())?;
        }
        self.conditions.decision(name)
    }

    /// Evaluates one declared condition. Reading a hidden parameter here does not make the
    /// condition's users secret.
    fn decide(&mut self, name: &str) -> Result<bool, Stopped> {
        let Some(Condition(condition)) = self.conditions.declared.get(name) else {
            return Ok(false);
        };
        check(&condition.node)?;
        if self.conditions.indirections > MAX_INDIRECTIONS {
            return Err(TemplateFault::TooDeep {
                limit: MAX_INDIRECTIONS,
            }
            .into());
        }
        let secrecy = mem::take(&mut self.secrecy);
        self.conditions.indirections += 1;
        let holds = self.holds(&condition.node);
        self.conditions.indirections -= 1;
        self.secrecy = secrecy;
        holds
    }
}

/// Refuses a condition that reads a resource. Only a condition built in Rust can contain such a
/// node.
fn check(condition: &ExprNode) -> Result<(), TemplateFault> {
    let mut function = None;
    condition.walk(&mut |node| match node {
        ExprNode::Resource(_) => _ = function.get_or_insert("get_resource"),
        ExprNode::Attribute(_) => _ = function.get_or_insert("get_attr"),
        _ => {}
    });
    function.map_or(Ok(()), |function| {
        Err(TemplateFault::FunctionInCondition {
            function: function.into(),
        })
    })
}
