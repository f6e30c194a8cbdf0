//! Stacks of any size in four shapes, and a host that answers at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use orchstate::{
    ActionKind, Expr, Outcome, ParameterSpec, ParameterType, Phase, ResourceSpec, StackId,
    StackSpec, State, Template,
};

#[derive(Clone, Copy)]
pub enum Shape {
    /// Each resource refers to the one before it.
    Chain,
    /// The last resource refers to all the others.
    Wide,
    /// Each resource refers to its parent in a binary tree.
    Tree,
    /// One group, in which each member is a nested stack of one resource.
    Group,
}

impl Shape {
    pub const ALL: [(Self, &str); 4] = [
        (Self::Chain, "chain"),
        (Self::Wide, "wide"),
        (Self::Tree, "tree"),
        (Self::Group, "group"),
    ];

    /// Builds a stack in which every resource has `version` as a property, so a different version
    /// updates every resource.
    pub fn spec(self, size: usize, version: usize) -> StackSpec {
        let Self::Group = self else {
            return self.spec_by(size, |_| version);
        };
        let thing = ResourceSpec::new("Thing")
            .property("name", Expr::parameter("name"))
            .property("version", Expr::parameter("version"));
        let member = Template::new()
            .parameter("name", ParameterSpec::new(ParameterType::String))
            .parameter("version", ParameterSpec::new(ParameterType::Number))
            .resource("thing", thing);
        let each = ResourceSpec::new("member.yaml")
            .property("name", "r%index%")
            .property("version", version);
        StackSpec::new(Template::new().resource("all", ResourceSpec::group(size, each)))
            .template("member.yaml", member)
    }

    /// Builds a stack in which `version` computes each resource's property from the resource's
    /// index.
    pub fn spec_by(self, size: usize, version: impl Fn(usize) -> usize) -> StackSpec {
        let add = |template: Template, at: usize| {
            let required = match self {
                Self::Chain if at > 0 => at - 1..at,
                Self::Wide if at == size - 1 => 0..at,
                Self::Tree if at > 0 => (at - 1) / 2..(at - 1) / 2 + 1,
                _ => 0..0,
            };
            let uses = Expr::list(required.map(|at| Expr::resource(format!("r{at}"))));
            let resource = ResourceSpec::new("Thing").property("version", version(at));
            template.resource(format!("r{at}"), resource.property("uses", uses))
        };
        StackSpec::new((0..size).fold(Template::new(), add))
    }
}

/// Returns a state with a journal, and a counter of the bytes that the journal has been given.
pub fn journaled() -> (State, Arc<AtomicUsize>) {
    let written = Arc::new(AtomicUsize::new(0));
    let total = Arc::clone(&written);
    let builder = State::builder().journal(move |changes| {
        total.fetch_add(changes.as_bytes().len(), Ordering::Relaxed);
        Ok::<(), String>(())
    });
    (builder.build().unwrap(), written)
}

pub fn create(state: &State, spec: StackSpec, size: usize) -> StackId {
    let stack = state.transact(|tx| tx.create_stack("big", spec)).unwrap();
    converge(state, &stack, size, Phase::CREATE_COMPLETE);
    stack
}

pub fn update(state: &State, stack: &StackId, spec: StackSpec, changed: usize) {
    state.transact(|tx| tx.update_stack(stack, spec)).unwrap();
    converge(state, stack, changed, Phase::UPDATE_COMPLETE);
}

pub fn delete(state: &State, stack: &StackId, size: usize) {
    state.transact(|tx| tx.delete_stack(stack)).unwrap();
    converge(state, stack, size, Phase::DELETE_COMPLETE);
}

/// Claims up to 100 actions at a time, and reports each in a transaction of its own.
fn converge(state: &State, stack: &StackId, expected: usize, end: Phase) {
    let mut reported = 0;
    loop {
        let actions = state.transact(|tx| tx.claim_actions(100)).unwrap();
        if actions.is_empty() {
            break;
        }
        for action in actions {
            let outcome = match action.kind() {
                ActionKind::Create => Outcome::created(action.path()),
                ActionKind::Update => Outcome::updated(),
                ActionKind::Delete => Outcome::deleted(),
                ActionKind::Check => Outcome::checked(),
            };
            (state.transact(|tx| tx.report(action.id(), outcome))).unwrap();
            reported += 1;
        }
    }
    let state = state.snapshot().stack(stack).unwrap().state();
    assert_eq!((reported, state), (expected, end));
}
