//! Decides conditions. A named condition is decided once, on first use, so errors in an unused
//! condition are ignored.

use std::mem;

use super::conditions::Decision;
use super::evaluator::Evaluator;
use super::stopped::Stopped;
use crate::stack::data::Data;
use crate::stack::template::declare::ExprNode;
use crate::stack::template::error::malformed;
use crate::stack::template::footprint;
use crate::stack::template::functions::loosely_equal;
use crate::stack::template::{Condition, TemplateFault, TemplateSite};

/// The longest chain of conditions in which each gets the next one's name from a value.
const MAX_INDIRECTIONS: usize = 8;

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
