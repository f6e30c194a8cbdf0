//! Random histories of hooks that use tools, of tasks and secrets, and of units that share machines.
//! The engine is held against a naive model after every step.

#[path = "../support/mod.rs"]
mod support;

mod agents;
mod cases;
mod judge;
mod model;
mod run;
mod secrets;
mod steps;
mod tools;

use proptest::prelude::*;

use run::Run;

proptest! {
    #![proptest_config(support::config(50))]

    #[test]
    fn a_history_comes_to_rest_and_then_leaves_nothing(steps in steps::history()) {
        let mut run = Run::new();
        steps.iter().for_each(|step| run.take(step));
        run.settle();
        run.check_at_rest();
        run.destroy_everything();
        run.check_nothing_is_left();
    }

    #[test]
    fn destroying_everything_at_any_moment_leaves_nothing(steps in steps::history()) {
        let mut run = Run::new();
        steps.iter().for_each(|step| run.take(step));
        run.destroy_everything();
        run.check_nothing_is_left();
    }
}
