//! Compares inputs stored by release 0.1.0, which left functions for the host to evaluate. An
//! object with such inputs needs no update if they evaluate to the template's current inputs.

use super::Inputs;
use crate::stack::StackLimits;
use crate::stack::data::Data;
use crate::stack::template::Library;
use crate::stack::template::footprint::Budget;
use crate::stack::template::functions::{Call, Function};
use crate::text::Parse;

impl Inputs {
    /// Whether evaluating the functions in these inputs gives `new`.
    pub(crate) fn evaluate_to(&self, new: &Self, library: &Library, limits: StackLimits) -> bool {
        let mut evaluator = LegacyEvaluator {
            library,
            limits,
            budget: Budget::new(limits.template_bytes),
        };
        self.traits == new.traits
            && evaluator.evaluates_to(self.properties.data(), new.properties.data())
            && evaluator.evaluates_to(self.metadata.data(), new.metadata.data())
    }
}

struct LegacyEvaluator<'a> {
    library: &'a Library,
    limits: StackLimits,
    budget: Budget,
}

impl LegacyEvaluator<'_> {
    fn evaluates_to(&mut self, old: &Data, new: &Data) -> bool {
        let has_same_parts = match (old.plain(), new.plain()) {
            _ if old == new => true,
            (Data::List(a), Data::List(b)) => {
                a.len() == b.len() && a.iter().zip(&**b).all(|(a, b)| self.evaluates_to(a, b))
            }
            (Data::Map(a), Data::Map(b)) => {
                a.len() == b.len()
                    && a.iter()
                        .zip(&**b)
                        .all(|(a, b)| a.0 == b.0 && self.evaluates_to(&a.1, &b.1))
            }
            _ => capitalized(old) == *new,
        };
        let mut gives_new = |capitalizes| {
            self.value(old, capitalizes)
                .is_some_and(|value| value.sorted() == *new)
        };
        has_same_parts || (call_in(old).is_some() && (gives_new(false) || gives_new(true)))
    }

    fn value(&mut self, old: &Data, capitalizes: bool) -> Option<Data> {
        if let Some((function, argument)) = call_in(old) {
            let argument = self.value(argument, capitalizes)?;
            return match function {
                Function::GetFile => self
                    .library
                    .find("", argument.as_str()?)
                    .ok()
                    .map(|(_, text)| text.clone()),
                _ => Call::from(function)
                    .evaluate(&argument, self.limits, &mut self.budget)
                    .ok(),
            };
        }
        let mut inner = |value| self.value(value, capitalizes);
        Some(match old.plain() {
            Data::List(items) => Data::list(items.iter().map(inner).collect::<Option<Vec<_>>>()?),
            Data::Map(entries) => Data::map(
                entries
                    .iter()
                    .map(|(key, item)| Some((key.clone(), inner(item)?)))
                    .collect::<Option<Vec<_>>>()?,
            ),
            _ if capitalizes => capitalized(old),
            _ => old.clone(),
        })
    }
}

fn call_in(value: &Data) -> Option<(Function, &Data)> {
    match value.entries()? {
        [(name, argument)] => Some((Function::parse(name).ok()?, argument)),
        _ => None,
    }
}

/// Release 0.1.0 wrote a boolean that was given for a string in lower case.
fn capitalized(value: &Data) -> Data {
    match value.as_str().map(|text| text.as_str()) {
        Some("true") => Data::text("True"),
        Some("false") => Data::text("False"),
        _ => value.clone(),
    }
}
