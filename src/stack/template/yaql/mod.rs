//! yaql, the query language of HOT's `yaql` function, as its Python library evaluates it.
//!
//! `syntax` builds a tree of calls, in which operators are functions too. `evaluate` runs the tree
//! on a `machine`, and looks each function up in the `library`. The template's lists and maps are
//! shared with the query and its result, and are not copied.

mod arguments;
mod cost;
mod equality;
mod evaluate;
mod fault;
mod library;
mod machine;
mod printing;
mod result;
mod scope;
mod stream;
mod syntax;
mod value;

use std::sync::{Arc, OnceLock};

use smol_str::SmolStr;

pub use fault::YaqlError;

pub(crate) use fault::Failure;
pub(crate) use printing::python_text;

use crate::stack::data::Data;
use crate::stack::template::footprint::Budget;
use fault::Fault;
use machine::Machine;
use syntax::Node;
use value::{Scope, Value};

/// Caches the parsed expression of one `yaql` call in a template. Clones share the cache.
#[derive(Clone, Default)]
pub(crate) struct ExpressionCache(Arc<OnceLock<Expression>>);

impl ExpressionCache {
    /// Evaluates `text` with `$` bound to `root`. If any part of `root` is unknown, only the syntax
    /// is checked and the result is unknown.
    pub(crate) fn evaluate(
        &self,
        text: &SmolStr,
        root: &Data,
        budget: &mut Budget,
    ) -> Result<Data, Failure> {
        if let Some(kept) = self.0.get().filter(|kept| kept.text == *text) {
            // Charge for parsing anyway, so that a request's cost does not depend on the cache.
            budget.spend(kept.cost)?;
            return kept.evaluate(root, budget);
        }
        let expression = Expression::parse(text, budget)?;
        let result = expression.evaluate(root, budget);
        self.0.get_or_init(|| expression);
        result
    }
}

/// A parsed expression. It may hold a secret, so it has no `Debug`.
struct Expression {
    text: SmolStr,
    root: Node,
    /// The budget that parsing spent.
    cost: usize,
}

impl Expression {
    fn parse(text: &SmolStr, budget: &mut Budget) -> Result<Self, Failure> {
        let before = budget.spent;
        let root = syntax::parse(text, budget).map_err(|fault| fault.in_text(text, budget))?;
        let (text, cost) = (text.clone(), budget.spent - before);
        Ok(Self { text, root, cost })
    }

    fn evaluate(&self, root: &Data, budget: &mut Budget) -> Result<Data, Failure> {
        if !root.is_known() {
            return Ok(Data::Unknown);
        }
        let mut machine = Machine::new(*budget);
        let result = self.run(root, &mut machine);
        *budget = machine.budget;
        result.map_err(|fault| fault.in_text(&self.text, budget))
    }

    fn run<'a>(&'a self, root: &Data, machine: &mut Machine<'a>) -> Result<Data, Fault> {
        let scope = Scope::default().with_positional([Value::from(root)], machine)?;
        let result = machine.evaluate(&self.root, &scope)?;
        result::to_data(&result, machine)
    }
}
