//! What the strategies give is valid, and shrinks to little.

use orchstate::testing::{Cloud, Edit, FindingKind, ManualClock, Service, strategy};
use orchstate::{ApplicationSpec, Error, FleetError, State};
use proptest::prelude::*;
use proptest::test_runner::{TestError, TestRunner};

use crate::found;
use crate::support::config;

proptest! {
    #![proptest_config(config(48))]

    #[test]
    fn any_edits_of_any_tree_converge_and_no_other_template_passes_for_it(
        mut blueprint in strategy::tree(),
        edits in prop::collection::vec(strategy::edit(), 0..3),
    ) {
        let (state, mut cloud) = (ManualClock::new().builder().build()?, Cloud::new());
        let stack = state.transact(|tx| tx.create_stack("shop", blueprint.spec()?))?;
        let first = blueprint.clone();
        blueprint = edits.into_iter().fold(blueprint, |it, edit| it.edited(edit));
        state.transact(|tx| tx.update_stack(&stack, blueprint.spec()?))?;
        while let Some(action) = state.transact(|tx| tx.claim_actions(1))?.pop() {
            state.transact(|tx| tx.report(action.id(), cloud.serve(&action, None)))?;
        }
        blueprint.check(&state.snapshot(), &stack, &cloud)?;
        if first.resources().as_object().unwrap().keys().ne(blueprint.resources().as_object().unwrap().keys()) {
            prop_assert_eq!(found(first.check(&state.snapshot(), &stack, &cloud)), FindingKind::Unconverged);
        }
    }

    #[test]
    fn any_bundle_deploys_and_lost_units_come_back_on_the_machines_that_it_declares(
        text in strategy::bundle(),
        lost in prop::collection::vec(0..60_u8, 0..4),
    ) {
        let (state, bundle) = (State::new(), text.bundle()?);
        state.transact(|tx| tx.deploy_bundle(&bundle))?;
        let units = state.snapshot().units().count();
        for n in lost {
            if let Some(unit) = orchstate::testing::pick(state.snapshot().units(), n) {
                state.transact(|tx| tx.force_unit(unit.id()))?;
                state.transact(|tx| tx.deploy_bundle(&bundle))?;
            }
        }
        let view = state.snapshot();
        view.check_invariants()?;
        prop_assert_eq!((view.units().count(), view.preview_bundle(&bundle)?), (units, vec![]));

        // Units that name one machine share it, and those that name another do not.
        let document: serde_json::Value = serde_json::from_str(&text.yaml)?;
        let host = |machine: &orchstate::MachineId| machine.parent().unwrap_or(machine.clone());
        let mut candidates = [(); 2].map(|()| Vec::from_iter(view.machines().map(|it| it.id().clone())));
        for application in view.applications() {
            let hosts = Vec::from_iter(view.units_of(application.name()).map(|it| host(it.machine().unwrap())));
            for to in document["applications"][application.name().as_str()]["to"].as_array().unwrap() {
                if let Ok(key) = to.as_str().unwrap().trim_start_matches("lxd:").parse::<usize>() {
                    candidates[key].retain(|it| hosts.contains(it));
                    prop_assert!(!candidates[key].is_empty());
                }
            }
        }
    }

    #[test]
    fn any_charm_deploys_and_is_refreshed_to_any_other_or_refused_for_a_reason(
        old in strategy::charm("db"),
        new in strategy::charm("db"),
    ) {
        let state = State::new();
        let db = state.transact(|tx| tx.add_application(ApplicationSpec::new("db").charm(old.clone())))?;
        match state.transact(|tx| tx.refresh_application(&db, new.clone())) {
            Err(Error::Fleet(FleetError::RefreshRefused { .. })) => prop_assert_ne!(old.is_subordinate(), new.is_subordinate()),
            result => _ = result?,
        }
        state.snapshot().check_invariants()?;
    }
}

#[test]
fn a_history_that_makes_a_subordinate_unit_shrinks_to_the_few_steps_that_do() {
    let result = TestRunner::new(config(1000)).run(&strategy::fleet_history(60), |history| {
        let state = ManualClock::new().builder().build()?;
        history
            .iter()
            .try_for_each(|it| state.transact(|tx| it.apply(tx)).map(drop))?;
        prop_assert!(state.snapshot().units().all(|it| it.principal().is_none()));
        Ok(())
    });
    assert!(
        matches!(&result, Err(TestError::Fail(_, history)) if history.len() <= 7),
        "{result:?}"
    );
}

proptest! {
    #![proptest_config(config(48))]

    #[test]
    fn a_move_takes_a_resource_out_of_any_nested_stack(flat in strategy::blueprint(), n: u8) {
        let moved = |nesting| {
            let spec = flat.clone().nested(nesting).edited(Edit::Move(n)).spec().unwrap();
            let spec = serde_json::to_value(spec).unwrap();
            let resources = spec["template"]["resources"].as_object().cloned().unwrap_or_default();
            let is_flat = |it: &&serde_json::Value| !it["type"].as_str().unwrap().ends_with(".yaml");
            (resources.values().filter(is_flat).count(), resources.len().min(1))
        };
        for (taken_out, expected) in [0x5555_5555, 0xAAAA_AAAA, u32::MAX].map(moved) {
            prop_assert_eq!(taken_out, expected);
        }
    }
}
