//! The cloud's judge of stacks. Each test tells it of one request and gives the stack another, as a faulty engine would.

use orchstate::testing::FindingKind::{
    Leak, LiveDeleted, Mispreviewed, Needless, OutOfOrder, Unconverged,
};
use orchstate::testing::{
    Blueprint, ChainEdit, Cloud, Design, Edit, Finding, ManualClock, Request, Service, strategy,
};
use orchstate::{Phase, StackId, State};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::found;
use crate::support::config;

struct Host {
    state: State,
    stack: StackId,
    cloud: Cloud,
}

impl Host {
    fn created(design: &Design) -> Self {
        let (state, mut cloud) = (ManualClock::new().builder().build().unwrap(), Cloud::new());
        let stack = state
            .transact(|tx| tx.create_stack("shop", design.spec()?))
            .unwrap();
        cloud
            .tell(&state.snapshot(), &stack, Request::Submit(design.clone()))
            .unwrap();
        let mut host = Self {
            state,
            stack,
            cloud,
        };
        host.work().unwrap();
        host
    }

    /// Gives the stack one blueprint, and tells the cloud of another.
    fn submit(&mut self, given: &Blueprint, told: &Blueprint) -> Result<(), Finding> {
        self.state
            .transact(|tx| tx.update_stack(&self.stack, given.spec()?))
            .unwrap();
        self.cloud.tell(
            &self.state.snapshot(),
            &self.stack,
            Request::Submit(told.design()),
        )
    }

    fn update(&mut self, given: &Blueprint, told: &Blueprint) -> Result<(), Finding> {
        self.submit(given, told)?;
        self.work()
    }

    fn work(&mut self) -> Result<(), Finding> {
        while let Some(action) = self.state.transact(|tx| tx.claim_actions(1)).unwrap().pop() {
            self.cloud.judge(&self.state.snapshot(), &action)?;
            let outcome = self.cloud.serve(&action, None);
            self.state
                .transact(|tx| tx.report(action.id(), outcome))
                .unwrap();
            self.cloud.check(&self.state.snapshot())?;
        }
        Ok(())
    }

    /// Claims every action that is ready, and has the cloud judge them all before it does any.
    fn judge_ready_actions(&mut self) -> Result<(), Finding> {
        let actions = self.state.transact(|tx| tx.claim_actions(9)).unwrap();
        let view = self.state.snapshot();
        (actions.iter()).try_for_each(|action| self.cloud.judge(&view, action))
    }

    fn delete(&mut self) -> Result<(), Finding> {
        self.state
            .transact(|tx| tx.delete_stack(&self.stack))
            .unwrap();
        self.cloud
            .tell(&self.state.snapshot(), &self.stack, Request::Delete)?;
        self.work()
    }
}

/// The plain object `A`, in a group in a nested stack.
fn one() -> Blueprint {
    let mut runner = TestRunner::deterministic();
    let drawn = std::iter::repeat_with(|| {
        strategy::blueprint()
            .new_tree(&mut runner)
            .unwrap()
            .current()
    });
    let mut plain = drawn.filter(|blueprint| format!("{blueprint:?}") == "[A]");
    plain.next().unwrap().nested(2)
}

#[test]
fn a_retain_that_the_engine_has_lost_is_found() {
    let mut host = Host::created(&one().design());
    host.update(&one(), &one().edited(Edit::Retain(0))).unwrap();
    assert_eq!(found(host.delete()), LiveDeleted);
}

#[test]
fn a_retain_that_no_request_asked_for_is_a_leak() {
    let mut host = Host::created(&one().design());
    host.update(&one().edited(Edit::Retain(0)), &one()).unwrap();
    assert_eq!(found(host.delete()), Leak);
}

#[test]
fn a_delete_of_what_the_template_still_has_is_found() {
    let mut host = Host::created(&one().design());
    assert_eq!(
        found(host.update(&Blueprint::default(), &one())),
        LiveDeleted
    );
}

#[test]
fn an_update_that_is_left_out_is_found() {
    let mut host = Host::created(&one().design());
    assert_eq!(
        found(host.update(&one(), &one().edited(Edit::Update(0)))),
        Unconverged
    );
}

/// A chain of two objects, after some edits.
fn chain(edits: &[ChainEdit]) -> Blueprint {
    let two = one().nested(0).edited(Edit::Chain(0, ChainEdit::Add));
    (edits.iter()).fold(two, |chain, edit| chain.edited(Edit::Chain(0, *edit)))
}

#[test]
fn only_the_members_of_a_concurrent_chain_may_be_made_or_updated_together() {
    let (sequential, concurrent) = (chain(&[]), chain(&[ChainEdit::ToggleConcurrent]));
    for before in [Blueprint::default(), concurrent.clone()] {
        for (told, expected) in [(&sequential, Some(OutOfOrder)), (&concurrent, None)] {
            let [given, told] =
                [&concurrent, told].map(|chain| chain.clone().edited(Edit::Update(0)));
            let mut host = Host::created(&before.design());
            host.submit(&given, &told).unwrap();
            let finding = host.judge_ready_actions().err();
            assert_eq!(finding.map(|finding| finding.kind), expected);
        }
    }
}

#[test]
fn a_chain_that_is_not_deleted_in_reverse_is_found() {
    let mut host = Host::created(&Design::default());
    let concurrent = chain(&[ChainEdit::ToggleConcurrent]);
    host.update(&concurrent, &chain(&[])).unwrap();
    let empty = Blueprint::default();
    host.submit(&empty, &empty).unwrap();
    assert_eq!(found(host.judge_ready_actions()), LiveDeleted);
}

#[test]
fn a_chain_with_other_members_is_found() {
    use ChainEdit::{Add, Remove, Reorder, Retype};
    for edit in [Add, Remove, Reorder, Retype] {
        let verdict = |given: &[ChainEdit], told: &[ChainEdit]| {
            Host::created(&chain(&[]).design()).update(&chain(given), &chain(told))
        };
        assert_eq!(verdict(&[edit], &[edit]), Ok(()));
        assert_eq!(found(verdict(&[edit], &[])), Needless, "{edit:?}");
        assert_eq!(found(verdict(&[], &[edit])), Unconverged, "{edit:?}");
    }
}

#[test]
fn a_preview_passes_only_for_its_own_request() {
    let requests = [
        one(),
        one().edited(Edit::Update(0)),
        one().edited(Edit::Rename(0)),
    ];
    for previewed in &requests {
        for made in &requests {
            let mut host = Host::created(&one().design());
            let view = host.state.snapshot();
            let preview = view
                .preview_update(&host.stack, &previewed.spec().unwrap())
                .unwrap();
            let expected = host.cloud.expect(&view, &host.stack, preview);
            host.update(made, made).unwrap();
            let verdict = expected.check(&host.cloud).map_err(|finding| finding.kind);
            assert_eq!(
                verdict.err(),
                (previewed != made).then_some(Mispreviewed),
                "{previewed:?} for {made:?}"
            );
        }
    }
}

proptest! {
    #![proptest_config(config(100))]

    #[test]
    fn any_design_is_created_and_deleted_and_its_edits_are_valid(design in strategy::design(), seed: u64) {
        let mut host = Host::created(&design);
        let view = host.state.snapshot();
        prop_assert_eq!(view.stack(&host.stack)?.state(), Phase::CREATE_COMPLETE);
        let edited = design.edited(seed, &view, &host.stack, &host.cloud);
        for other in design.simpler().iter().take(5).chain([&edited]) {
            other.spec()?.graph()?;
        }
        host.delete()?;
    }

    /// Shrinking would never end if a design could grow again.
    #[test]
    fn no_simpler_design_has_more_resources(design in strategy::design()) {
        let resources = |design: &Design| {
            let spec = serde_json::to_string(&design.spec().unwrap()).unwrap();
            spec.matches("deletion_policy").count()
        };
        let most = resources(&design);
        for simpler in design.simpler() {
            prop_assert!(resources(&simpler) <= most, "{:?}", simpler);
        }
    }
}
