//! Who may read and write settings, and that nobody else ever sees them.

use orchstate::{HookOutcome, Nonce};

use crate::world::*;

#[test]
fn writes_merge_and_only_real_changes_count() {
    let (world, relation) = World::with_web_and_db();
    let (db, web) = (id("db/0"), id("web/0"));
    let read = || world.view().unit_settings(&web, &relation, &db).unwrap();
    assert_eq!((read().version(), read().is_empty()), (0, true));

    world.ok(|tx| tx.set_unit_settings(&db, &relation, [("a", "1"), ("b", "2")]));
    world.ok(|tx| tx.set_unit_settings(&db, &relation, [("a", ""), ("c", "3")]));
    world.no_op(|tx| tx.set_unit_settings(&db, &relation, [("a", ""), ("b", "x"), ("b", "2")]));
    assert_eq!(read().iter().collect::<Vec<_>>(), [("b", "2"), ("c", "3")]);
    assert_eq!(read().version(), 2);
    let unnamed = world.refused(|tx| tx.set_unit_settings(&db, &relation, [("d", "4"), ("", "5")]));
    assert_error!(unnamed, Empty, "cannot use an empty settings key");
}

#[test]
fn a_unit_writes_from_its_claim_of_created_to_its_report_of_broken() {
    let (world, relation) = World::with_web_and_db();
    let unit = world.add_unit("db");
    let refused = || world.refused(|tx| tx.set_unit_settings(&unit, &relation, [("key", "no")]));
    world.step("db/1", "install");
    assert_error!(
        refused(),
        NotInScope,
        "cannot use relation 0: unit db/1 is not in its scope"
    );

    let created = world.claim("db/1", "created web");
    world.publish("db/1", relation, "hello");
    world.ok(|tx| tx.destroy_unit(&unit));
    world.succeed(&created);
    let broken = world.claim("db/1", "broken web");
    let farewell = HookOutcome::succeeded().unit_settings(&relation, [("key", "goodbye")]);
    world.ok(|tx| tx.report_hook(broken.id(), farewell));
    assert_error!(refused(), NotInScope);

    let left = world.view().unit_settings(&id("web/0"), &relation, &unit);
    assert_eq!(left.unwrap().get("key"), Some("goodbye"));
    assert_eq!(world.run("db/1"), ["remove"]);
}

#[test]
fn any_unit_of_the_scope_reads_a_units_settings_entered_or_not() {
    let (world, relation) = World::with_web_and_db();
    world.publish("db/0", relation, "address");
    world.deploy(requirer("stranger"), 1);
    let newcomers = [world.add_unit("web"), world.add_unit("db")];
    let read = |reader, owner| world.view().unit_settings(reader, &relation, &id(owner));
    for reader in &newcomers {
        assert_eq!(read(reader, "db/0").unwrap().get("key"), Some("address"));
    }
    assert_error!(refusal(read(&newcomers[0], "db/1")), SettingsNotFound);
    assert_error!(refusal(read(&id("stranger/0"), "db/0")), NotRelated);
}

#[test]
fn another_containers_settings_are_not_found() {
    let (world, relation) = World::with_logged_db(2);
    world.deploy(provider("web"), 1);
    world.relate("web", "log");
    world.settle();
    let read = |reader, owner| {
        world
            .view()
            .unit_settings(&id(reader), &relation, &id(owner))
    };
    assert!(read("db/0", "log/0").is_ok() && read("log/0", "db/0").is_ok());
    assert_error!(
        refusal(read("db/0", "log/1")),
        SettingsNotFound,
        "cannot find the settings of log/1 in relation 0, in the scope of db/0",
    );
    for (reader, owner) in [("db/0", "db/1"), ("log/1", "log/0"), ("log/2", "db/0")] {
        assert_error!(refusal(read(reader, owner)), SettingsNotFound);
    }
    world.ok(|tx| tx.force_unit(&id("db/1")));
    assert_error!(refusal(read("db/0", "log/1")), SettingsNotFound);
}

#[test]
fn only_the_leader_writes_application_settings_or_reads_its_own_sides() {
    let world = World::new();
    world.deploy(with_peers(provider("db")), 2);
    world.deploy(requirer("web"), 1);
    world.deploy(requirer("stranger"), 1);
    let (ring, relation) = (id("0"), world.relate("db", "web"));
    world.lead("db/0");
    world.lead("stranger/0");
    world.announce("db/0", relation, "for web");
    world.announce("db/0", ring, "for peers");

    let write =
        |unit| world.refused(|tx| tx.set_application_settings(&id(unit), &relation, [("k", "v")]));
    assert_error!(write("db/1"), NotLeader);
    assert_error!(write("stranger/0"), NotRelated);

    let read = |reader, relation| {
        world
            .view()
            .application_settings(&id(reader), relation, &id("db"))
    };
    assert_eq!(
        read("web/0", &relation).unwrap().get("key"),
        Some("for web")
    );
    assert_eq!(read("db/0", &relation).unwrap().get("key"), Some("for web"));
    assert_eq!(read("db/1", &ring).unwrap().get("key"), Some("for peers"));
    assert_error!(refusal(read("db/1", &relation)), NotLeader);
    assert_error!(refusal(read("web/0", &ring)), NotRelated);
    assert_error!(refusal(read("stranger/0", &relation)), NotRelated);
}

#[test]
fn no_event_error_or_debug_output_shows_settings_or_a_nonce() {
    const SECRET: [(&str, &str); 1] = [("hush-key", "hush-value")];
    let (world, relation) = World::with_web_and_db();
    let (db, web, machine) = (id("db/0"), id("web/0"), world.add_machine());
    let state = &world.state;
    let mut watchers = vec![
        state.watch_all(),
        state.watch_hooks_of(&web),
        state.watch_hooks(),
    ];
    watchers
        .iter_mut()
        .for_each(|watcher| assert!(woke(watcher)));

    let nonce: Nonce = id("hush-nonce");
    world.ok(|tx| tx.set_provisioned(&machine, "i", &nonce));
    world.lead("db/0");
    let hook = world.claim("db/0", "leader-elected");
    let outcome = (HookOutcome::succeeded().unit_settings(&relation, SECRET))
        .application_settings(&relation, SECRET);
    let (_, change_set) = state
        .prepare(|tx| tx.report_hook(hook.id(), outcome.clone()))
        .unwrap();
    world.ok(|tx| tx.report_hook(hook.id(), outcome.clone()));
    let errors = [
        world.refused(|tx| tx.report_hook(hook.id(), outcome.clone())),
        world.refused(|tx| tx.set_application_settings(&web, &relation, SECRET)),
        world.refused(|tx| tx.set_unit_settings(&web, &relation, [SECRET[0], ("", "hush")])),
        world.refused(|tx| tx.authenticate_machine(&id("0"), &nonce)),
    ];
    let view = world.view();
    let settings = view.unit_settings(&web, &relation, &db).unwrap();
    assert_eq!(settings.get("hush-key"), Some("hush-value"));

    let mut shown = format!("{outcome:?} {settings:?} {nonce:?} {view:?} {change_set:?}");
    shown += &format!("{errors:?} {:?}", texts(&errors));
    watchers.push(state.watch_all());
    for watcher in &mut watchers {
        let event = watcher.try_recv().unwrap().unwrap();
        shown += &format!("{event:?} {:?}", event.iter().collect::<Vec<_>>());
        shown += &serde_json::to_string(&event).unwrap();
    }
    assert!(shown.contains(r#""table":"relations""#));
    assert!(!shown.contains("hush"), "{shown}");
    assert!(!shown.contains(r#""nonce_digest""#), "{shown}");
}
