//! Short histories for races and corners that random ones rarely reach.

use std::time::Duration;

use orchstate::fleet::{Charm, SecretId, SecretSpec, TaskSpec, Tool};
use orchstate::testing::ManualClock;
use orchstate::{ApplicationSpec, Error, HookOutcome, MachineSpec, Nonce, State, UnitId};
use serde_json::json;

/// One settled unit, which may read a secret of the model's.
struct Scene {
    state: State,
    unit: UnitId,
    secret: SecretId,
}

impl Scene {
    fn new() -> Result<Self, Error> {
        let state = ManualClock::new().builder().build()?;
        let (unit, secret) = state.transact(|tx| {
            let machine = tx.inject_machine(MachineSpec::new("ubuntu"), "i-1", &Nonce::random())?;
            let charm = Charm::new("db").task("repair", TaskSpec::new());
            let db = tx.add_application(ApplicationSpec::new("db").charm(charm))?;
            let unit = tx.add_unit(&db)?;
            tx.assign_unit(&unit, &machine)?;
            let secret = tx.add_secret(password("first"))?;
            tx.grant_secret(&secret, &db)?;
            while let Some(hook) = tx.claim_hook(&unit)? {
                tx.report_hook(hook.id(), HookOutcome::succeeded())?;
            }
            Ok((unit, secret))
        })?;
        Ok(Self {
            state,
            unit,
            secret,
        })
    }

    /// Runs a task that makes these calls.
    fn run(&self, tools: impl IntoIterator<Item = Tool>) -> Result<Vec<serde_json::Value>, Error> {
        self.state.transact(|tx| {
            tx.queue_task(&self.unit, "repair", &json!({}))?;
            let hook = tx.claim_hook(&self.unit)?.unwrap();
            let mut context = tx.hook_context(hook.id())?;
            let replies = tools
                .into_iter()
                .map(|tool| Ok(tx.use_tool(&mut context, tool)?.value().clone()));
            let replies = replies.collect::<Result<_, Error>>()?;
            tx.report_hook(hook.id(), context.succeeded())?;
            Ok(replies)
        })
    }

    fn get(&self) -> Tool {
        Tool::SecretGet {
            secret: Some(self.secret),
            label: None,
            peek: false,
            refresh: false,
            key: None,
        }
    }
}

fn password(text: &str) -> SecretSpec {
    SecretSpec::new().content([("password", text)])
}

#[test]
fn sets_that_end_at_the_latest_content_make_no_revision() -> Result<(), Error> {
    let scene = Scene::new()?;
    let id = scene
        .run([Tool::SecretAdd {
            spec: password("first"),
            for_unit: true,
        }])?
        .remove(0);
    let secret = id.as_str().unwrap().parse().unwrap();
    scene.run(["second", "first"].map(|text| Tool::SecretSet {
        secret,
        spec: password(text),
    }))?;
    assert_eq!(scene.state.snapshot().secret(&secret)?.latest_revision(), 1);
    Ok(())
}

#[test]
fn a_revision_that_is_taken_back_causes_no_hook() -> Result<(), Error> {
    let scene = Scene::new()?;
    scene.run([scene.get()])?;
    scene.state.transact(|tx| {
        tx.update_secret(&scene.secret, password("mistake"))?;
        tx.remove_secret(&scene.secret, Some(2))
    })?;
    assert_eq!(scene.state.snapshot().next_hook(&scene.unit)?, None);
    Ok(())
}

#[test]
fn the_id_of_a_lost_task_names_no_other() -> Result<(), Error> {
    let scene = Scene::new()?;
    let queue = || {
        scene
            .state
            .transact(|tx| tx.queue_task(&scene.unit, "repair", &json!({})))
    };
    let mut image = Vec::new();
    scene.state.snapshot().write_image(&mut image).unwrap();
    let lost = queue()?;
    scene.state.restore_backup(image.as_slice())?;
    assert_ne!(queue()?, lost);
    Ok(())
}

#[test]
fn a_unit_and_its_application_each_have_labels_of_their_own() -> Result<(), Error> {
    let scene = Scene::new()?;
    scene
        .state
        .transact(|tx| tx.claim_leadership(&scene.unit, Duration::from_secs(60)))?;
    let add = |label, for_unit| Tool::SecretAdd {
        spec: password("first").label(label),
        for_unit,
    };
    scene.run([add("one", true), add("one", false)])?;
    scene.run([add("two", false), add("two", true)]).map(drop)
}
