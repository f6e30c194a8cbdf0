//! The variables and functions that a part of an expression can see.

use std::rc::Rc;

use super::cost;
use super::fault::YaqlResult;
use super::machine::Machine;
use super::syntax::Node;
use super::value::{Bindings, Extent, Frame, Scope, Value};

impl<'a> Scope<'a> {
    pub(super) fn with(
        &self,
        bindings: Bindings<'a>,
        machine: &mut Machine<'a>,
    ) -> YaqlResult<Self> {
        let named = bindings.named.iter().map(|(_, value)| value);
        let values = bindings.positional.iter().chain(named);
        machine.spend(cost::OBJECT + values.clone().count() * cost::ITEM)?;
        let extent = Extent::around(values.map(Value::extent).chain([self.extent()]))?;
        let outer = self.clone();
        Ok(Self(Some(Rc::new(Frame {
            bindings,
            outer,
            extent,
        }))))
    }

    pub(super) fn with_positional(
        &self,
        values: impl IntoIterator<Item = Value<'a>>,
        machine: &mut Machine<'a>,
    ) -> YaqlResult<Self> {
        let bindings = Bindings {
            positional: values.into_iter().collect(),
            ..Bindings::default()
        };
        self.with(bindings, machine)
    }

    /// Looks up a variable. An unbound variable is null.
    pub(super) fn variable(
        &self,
        variable: &Node,
        machine: &mut Machine<'a>,
    ) -> YaqlResult<Value<'a>> {
        for frame in self.frames() {
            let Bindings {
                positional, named, ..
            } = &frame.bindings;
            let found = match variable {
                Node::Positional(index) => positional.get(*index),
                Node::Named(name) => {
                    machine.spend(named.len().saturating_mul(1 + name.len() / 16))?;
                    let found = named.iter().rfind(|(own, _)| own == name);
                    found.map(|(_, value)| value)
                }
                _ => None,
            };
            machine.spend(1)?;
            if let Some(value) = found {
                return Ok(value.clone());
            }
        }
        Ok(Value::Null)
    }

    /// Finds a function defined by `def`. Returns its body and the scope to run it in, which
    /// includes the function itself so that it can recurse.
    pub(super) fn function(&self, name: &str) -> Option<(&'a Node, Self)> {
        self.frames().find_map(|frame| {
            let (own, body) = frame.bindings.function.as_ref()?;
            (own == name).then(|| (*body, Self(Some(Rc::clone(frame)))))
        })
    }

    pub(super) fn extent(&self) -> Extent {
        self.0
            .as_ref()
            .map(|frame| frame.extent)
            .unwrap_or_default()
    }

    /// An address that distinguishes this scope from every other live scope.
    pub(super) fn address(&self) -> Option<usize> {
        self.0.as_ref().map(|frame| Rc::as_ptr(frame).addr())
    }

    fn frames(&self) -> impl Iterator<Item = &Rc<Frame<'a>>> {
        std::iter::successors(self.0.as_ref(), |frame| frame.outer.0.as_ref())
    }
}
