//! Ids and labels that leave the process never repeat, unless a seed asks for that.

use orchstate::fleet::Label;
use orchstate::{
    Action, ActionId, ApplicationSpec, Hook, HookOutcome, InstanceId, MachineSpec, Nonce, Outcome,
    ResourceSpec, StackSpec, State, Template,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::recorder::{Recorder, to_bytes};
use crate::tables::{builder, image, state};

/// Makes one of each, with the same calls every time.
fn claim(state: &State) -> (Action, Hook, Label) {
    let made = state.transact(|tx| {
        let template = Template::new().resource("db", ResourceSpec::new("Server"));
        tx.create_stack("shop", StackSpec::new(template))?;
        let machine = tx.inject_machine(MachineSpec::new("ubuntu"), "i-0", &Nonce::bootstrap())?;
        let application = tx.add_application(ApplicationSpec::new("db"))?;
        let unit = tx.add_unit(&application)?;
        tx.assign_unit(&unit, &machine)?;
        let label = tx.machine(&machine)?.label();
        Ok((
            tx.claim_actions(1)?.remove(0),
            tx.claim_hooks(1)?.remove(0),
            label,
        ))
    });
    made.unwrap()
}

fn stopped(state: &State, label: &Label) -> bool {
    let running = [("i-other".parse::<InstanceId>().unwrap(), label.clone())];
    !state.snapshot().provisioner_plan(running).stop().is_empty()
}

#[test]
fn the_work_of_another_state_or_from_before_a_restore_is_refused_and_its_instances_left_alone() {
    let (restored, other) = (state(), state());
    let earlier = image(&restored);
    let (old_action, old_hook, old_label) = claim(&restored);
    restored.restore(&*earlier).unwrap();
    for state in [restored, other] {
        let (action, hook, label) = claim(&state);
        assert_ne!(action.resource(), old_action.resource());
        assert!(
            state
                .transact(|tx| tx.report(old_action.id(), Outcome::created("x")))
                .is_err()
        );
        assert!(
            state
                .transact(|tx| tx.report_hook(old_hook.id(), HookOutcome::succeeded()))
                .is_err()
        );
        state
            .transact(|tx| tx.report(action.id(), Outcome::created("x")))
            .unwrap();
        state
            .transact(|tx| tx.report_hook(hook.id(), HookOutcome::succeeded()))
            .unwrap();

        let machine = label.machine();
        assert_eq!(machine, old_label.machine());
        let bare = machine.to_string().parse().unwrap();
        for _also_once_removed in 0..2 {
            assert!(
                stopped(&state, &label) && !stopped(&state, &old_label) && !stopped(&state, &bare)
            );
            (state.transact(|tx| tx.force_machine(machine).and(tx.remove_machine(machine))))
                .unwrap();
        }
    }
}

#[test]
fn a_recovered_state_knows_its_earlier_work_and_labels() {
    let (host, recovered) = (Recorder::new(builder()), state());
    let (action, hook, label) = claim(&host.state);
    let _whole = recovered
        .recover(&[][..], &*to_bytes(&host.journal()))
        .unwrap();
    assert!(stopped(&recovered, &label));
    recovered
        .transact(|tx| tx.report(action.id(), Outcome::created("x")))
        .unwrap();
    recovered
        .transact(|tx| tx.report_hook(hook.id(), HookOutcome::succeeded()))
        .unwrap();
}

#[test]
fn a_seed_gives_the_same_ids_positions_and_bytes() {
    let run = |seed| {
        let host = Recorder::new(builder().seed(seed));
        (claim(&host.state), host.journal(), image(&host.state))
    };
    assert!(run(1) == run(1));
    assert!(run(1).0.0.id() != run(2).0.0.id() && run(1).1[0].position() != run(2).1[0].position());
}

#[test]
fn ids_and_labels_come_back_from_text_and_from_serde() {
    fn check<T>(id: &T)
    where
        T: ToString + std::str::FromStr + Serialize + DeserializeOwned + PartialEq,
    {
        assert!(id.to_string().parse().ok().as_ref() == Some(id));
        assert!(serde_json::from_str::<T>(&serde_json::to_string(id).unwrap()).unwrap() == *id);
        assert!(rmp_serde::from_slice::<T>(&rmp_serde::to_vec(id).unwrap()).unwrap() == *id);
        for ending in ["0", "-", "@", " "] {
            assert!(format!("0{ending}{}", id.to_string()).parse::<T>().is_err());
        }
    }

    let (action, hook, label) = claim(&state());
    check(action.id());
    check(action.resource());
    check(hook.id());
    check(&label);
    let of_format_1: ActionId = "7".parse().unwrap();
    assert_eq!(serde_json::json!(of_format_1), 7);
    assert_eq!(serde_json::from_str::<ActionId>("7").unwrap(), of_format_1);
}

#[test]
fn an_id_in_several_parts_is_padded_and_cut_as_one_text() {
    let [id, bare] =
        ["7-00000000000000ab", "7"].map(|text| text.parse::<orchstate::work::ClaimId>().unwrap());
    assert_eq!(format!("{id}"), "7-00000000000000ab");
    assert_eq!(format!("{id:>20}"), "  7-00000000000000ab");
    assert_eq!(format!("{id:.3}"), "7-0");
    assert_eq!(format!("{bare:+03}"), "7  ");
}
