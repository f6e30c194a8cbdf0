//! The progress of deciding a template's named conditions.

use std::collections::{BTreeMap, HashMap};

use super::stopped::Stopped;
use crate::stack::template::declare::ExprNode;
use crate::stack::template::order::cycle;
use crate::stack::template::{Condition, TemplateFault, TemplateSite};

pub(super) struct Conditions<'a> {
    pub(super) declared: &'a BTreeMap<String, Condition>,
    pub(super) decisions: HashMap<&'a str, Decision>,
    /// The stack of conditions being decided, each with the names in it that have not been visited
    /// yet. Each entry waits for the one after it.
    pub(super) open: Vec<(&'a str, Vec<&'a str>)>,
    pub(super) indirections: usize,
}

pub(super) enum Decision {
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
    pub(super) fn visit(&mut self, name: &str) {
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

    pub(super) fn decision(&self, name: &str) -> Result<bool, Stopped> {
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
