//! The shortest tour of the crate. Its names and shapes are fixed.

#[test]
#[rustfmt::skip]
fn the_front_door_works_as_written() -> Result<(), Box<dyn std::error::Error>> {
    let text = r#"{
        "heat_template_version": "2021-04-16",
        "resources": {"server": {"type": "OS::Nova::Server"}}
    }"#;

    use orchstate::{Event, MachineSpec, Nonce, Outcome, StackSpec, State, Template};

    let state = State::new(); // a cheap Clone + Send + Sync handle
    let mut watcher = state.watch_all();
    assert!(matches!(watcher.try_recv()?, Some(Event::Snapshot(_)))); // at once, even when empty

    let id = state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))?;
    let nonce = Nonce::random(); // the host starts an instance and hands it this
    state.transact(|tx| tx.set_provisioned(&id, "i-0a1b", &nonce))?;
    assert!(state.snapshot().machine(&id)?.check_provisioned(&nonce));
    assert!(matches!(watcher.try_recv()?, Some(Event::Changes(_))));

    let template: Template = serde_json::from_str(text)?; // or any other serde format
    let stack = state.transact(|tx| tx.create_stack("web", StackSpec::new(template)))?;
    for action in state.transact(|tx| tx.claim_actions(100))? {
        state.transact(|tx| tx.report(action.id(), Outcome::created("vm-1")))?;
    }
    state.transact(|tx| tx.delete_stack(&stack))?;
    for resource in state.snapshot().resources(&stack)? {
        println!("{} {}", resource.name(), resource.state()); // "server CREATE_COMPLETE"
    }

    let listed = state.snapshot().resources(&stack)?;
    let lines = listed.iter().map(|resource| format!("{} {}", resource.name(), resource.state()));
    assert_eq!(Vec::from_iter(lines), ["server CREATE_COMPLETE"]);
    Ok(())
}
