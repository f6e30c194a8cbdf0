//! The machines that formats 1 and 2 stored carry on with the labels that their instances have.

use orchstate::fleet::Label;
use orchstate::{Error, InstanceId, Life, MachineId, Nonce};

use crate::recorder::{Recorder, replay};
use crate::samples::read;
use crate::tables::builder;

type Listed = (InstanceId, Label);

/// Each format's image and journal, with the label that its release gave machine 0. That machine
/// runs on `i-host`, and its container has no instance.
fn opened() -> Result<Vec<(Recorder, Listed)>, Error> {
    let mut hosts = Vec::new();
    for (format, label) in [("format1", "0"), ("format2", "0@0-aed3d585e714aa94")] {
        let [restored, replayed] = [(); 2].map(|()| Recorder::new(builder()));
        (restored.state).restore(&*read(&format!("{format}/image.bin")))?;
        replay(&replayed.state, &read(&format!("{format}/journal.bin")))?;
        let instance = ("i-host".parse()?, label.parse()?);
        hosts.extend([(restored, instance.clone()), (replayed, instance)]);
    }
    Ok(hosts)
}

#[test]
fn a_running_instance_is_left_alone_until_its_machine_is_dead() -> Result<(), Error> {
    let id: MachineId = "0".parse()?;
    for (host, instance) in opened()? {
        let state = &host.state;
        let reconcile = || state.transact(|tx| tx.reconcile_instances([instance.clone()]));
        assert_eq!(state.snapshot().machine(&id)?.label(), instance.1);
        // The second listing comes later than any listing can lag.
        for seconds in [0, 3600] {
            host.set_clock(seconds);
            let plan = reconcile()?;
            assert!(plan.is_empty() && plan.unknown().is_empty() && plan.missing().is_empty());
        }
        (state.snapshot()).authenticate_machine(&id, &Nonce::bootstrap())?;

        state.transact(|tx| tx.force_machine(&id))?;
        let plan = reconcile()?;
        assert_eq!(plan.stop(), ["i-host"]);
        assert_eq!(*plan.label_of(&instance.0), instance.1);
        assert_eq!(state.snapshot().machine(&id)?.life(), Life::Dead);
        drop(state.transact(|tx| tx.reconcile_instances([]))?);
        assert_eq!(state.snapshot().machines().count(), 0);
        state.snapshot().check_invariants().unwrap();
    }
    Ok(())
}

#[test]
fn an_unprovisioned_machine_gets_a_start_whose_instance_can_be_adopted() -> Result<(), Error> {
    let id: MachineId = "0/lxd/0".parse()?;
    for (host, instance) in opened()? {
        let state = &host.state;
        let starts = state.transact(|tx| tx.claim_starts(9))?;
        assert!(starts.iter().map(|start| start.machine()).eq([&id]));
        let listing = [instance, ("i-new".parse()?, starts[0].label().clone())];
        let plan = state.transact(|tx| tx.reconcile_instances(listing))?;
        assert_eq!(plan.adopt(), ["i-new"]);
        assert!(plan.stop().is_empty() && plan.unknown().is_empty());
        (state.snapshot()).authenticate_machine(&id, starts[0].nonce())?;
        state.snapshot().check_invariants().unwrap();
    }
    Ok(())
}

#[test]
fn a_machine_outlives_its_last_unit() -> Result<(), Error> {
    let state = Recorder::new(builder()).state;
    // Each of this sample's three machines came from `add_machine_for`.
    state.restore(&*read("format2/charms.bin"))?;
    state.transact(|tx| tx.force_application(&"db".parse()?))?;
    let view = state.snapshot();
    assert_eq!(view.units().count(), 0);
    assert!((view.machines().map(|machine| machine.life())).eq([Life::Alive; 3]));
    Ok(())
}
