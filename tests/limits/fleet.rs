//! Very many machines, units and relations, and the longest names.

use std::time::Duration;

use orchstate::fleet::Label;
use orchstate::{
    ApplicationSpec, Endpoint, Error, FleetError, HookOutcome, InstanceId, Lease, MachineId, State,
    Transaction,
};

use crate::world::*;
use crate::{scaled, tables_in_use};

#[path = "../fleet/backlog.rs"]
mod backlog;

/// Runs every hook, and counts them.
fn run_hooks(world: &World) -> usize {
    let batch = |tx: &mut Transaction<'_>| {
        let hooks = tx.claim_hooks(100)?;
        for hook in &hooks {
            tx.report_hook(hook.id(), HookOutcome::succeeded())?;
        }
        Ok(hooks.len())
    };
    std::iter::from_fn(|| Some(world.ok(batch)).filter(|count| *count > 0)).sum()
}

/// Adds an application whose units all share one new machine.
fn deploy_on_one_machine(world: &World, spec: ApplicationSpec, units: usize) {
    let machine = world.add_machine();
    world.provision(&machine);
    world.ok(|tx| {
        let name = tx.add_application(spec)?;
        (0..units).try_for_each(|_| {
            let unit = tx.add_unit(&name)?;
            tx.assign_unit(&unit, &machine)
        })
    });
}

fn destroy_applications(world: &World) {
    for application in world.view().applications() {
        world.ok(|tx| tx.destroy_application(application.name()));
    }
    run_hooks(world);
    assert_eq!(tables_in_use(&world.state), ["machines"]);
}

#[test]
#[ignore = "heavy"]
fn a_million_machines_are_provisioned_restored_and_removed() {
    let (count, world) = (scaled(1_000_000), World::new());
    for _ in 0..count {
        world.add_machine();
    }
    let mut running: Vec<(InstanceId, Label)> = Vec::new();
    while let starts @ [_, ..] = &*world.ok(|tx| tx.claim_starts(1000)) {
        world.ok(|tx| {
            starts.iter().try_for_each(|start| {
                let instance: InstanceId = id(&format!("i-{}", start.machine()));
                running.push((instance.clone(), start.label().clone()));
                tx.set_provisioned(start.machine(), instance, start.nonce())
            })
        });
    }
    assert_eq!(running.len(), count);
    assert!(
        world
            .ok(|tx| tx.reconcile_instances(running.clone()))
            .is_empty()
    );

    let (mut image, digest) = (Vec::new(), world.view().digest().unwrap());
    world.view().write_image(&mut image).unwrap();
    drop(world);
    let world = World::new();
    world.state.restore(&image[..]).unwrap();
    drop(image);
    assert_eq!(world.view().digest().unwrap(), digest);

    world.ok(|tx| (running.iter()).try_for_each(|(_, label)| tx.force_machine(label.machine())));
    let plan = world.ok(|tx| tx.reconcile_instances(running));
    assert_eq!(plan.stop().len(), count);
    let plan = world.ok(|tx| tx.reconcile_instances([]));
    assert_eq!(plan.remove().len(), count);
    // The queue of starts keeps its one row of counts.
    assert_eq!(tables_in_use(&world.state), ["orchstate.queues"]);
    assert_eq!(world.state.stats().rows["orchstate.queues"], 1);
}

#[test]
#[ignore = "heavy"]
fn a_hundred_thousand_containers_nested_to_the_limit_go_with_their_host() {
    let (towers, world) = (scaled(100_000) / 16, World::new());
    let host = world.add_machine();
    for _ in 0..towers {
        let nest = |parent, _| world.ok(|tx| tx.add_machine(ubuntu().inside(&parent, "lxd")));
        let deepest = (0..16).fold(host.clone(), nest);
        let error = world.refused(|tx| tx.add_machine(ubuntu().inside(&deepest, "lxd")));
        assert!(matches!(error, FleetError::NestedTooDeep { limit: 16, .. }));
    }
    assert_eq!(world.view().containers(&host).count(), 16 * towers);
    world.ok(|tx| tx.force_machine(&host));
    assert_eq!(world.view().machines().count(), 1);
}

#[test]
#[ignore = "heavy"]
fn a_hundred_thousand_units_of_one_application_share_a_database() {
    let (count, world) = (scaled(100_000), World::new());
    deploy_on_one_machine(&world, provider("db"), 1);
    deploy_on_one_machine(&world, requirer("web"), count);
    let relation = world.relate("db", "web");
    // Each has install, created and start, and each pair joined and changed on both sides.
    assert_eq!(run_hooks(&world), 3 * (count + 1) + 4 * count);
    world.publish("db/0", relation, "moved");
    assert_eq!(run_hooks(&world), count);
    destroy_applications(&world);
}

#[test]
#[ignore = "heavy"]
fn fifty_thousand_principals_each_get_a_subordinate_and_are_forced() {
    let (count, world) = (scaled(50_000), World::new());
    deploy_on_one_machine(&world, provider("db"), count);
    world.deploy(subordinate("log"), 0);
    let relation = world.relate("db", "log");
    assert_eq!(run_hooks(&world), 2 * 5 * count);
    assert_eq!(world.view().units_of(&id("log")).count(), count);
    world.lead("log/0");
    world.announce("log/0", relation, "rotate");
    assert_eq!(run_hooks(&world), count + 1);
    world.ok(|tx| tx.force_machine(&id("0")));
    assert_eq!(world.view().units().count(), 0);
    destroy_applications(&world);
}

#[test]
#[ignore = "heavy"]
fn a_unit_catches_up_with_fifty_thousand_others_in_every_mix() {
    for mix in backlog::MIXES {
        let units = scaled(50_000) as u64;
        let backlog = backlog::Backlog::new(mix, units);
        assert!(backlog.work_off(|_| {}) >= units, "{}", mix.name);
        assert_eq!(backlog.state.stats().rows["orchstate.relation_cursors"], 0);
    }
}

#[test]
#[ignore = "heavy"]
#[cfg(feature = "yaml")]
fn a_bundle_of_ten_thousand_units_in_23_relations_deploys_and_one_more_is_refused() {
    use orchstate::fleet::{Bundle, Charm};

    let deploy = |peers| {
        let endpoints = (0..peers).map(|n| Endpoint::peer(&format!("p{n}"), "gossip"));
        let charm = endpoints.fold(Charm::new("db"), Charm::endpoint);
        let text = "applications: {db: {charm: db, num_units: 10000}}";
        let bundle = Bundle::from_yaml("bundle.yaml", text)?;
        let bundle = bundle.fetch_charms(|_| Ok::<_, Error>(charm.clone()))?;
        State::new().transact(|tx| tx.deploy_bundle(&bundle))
    };
    assert_eq!(deploy(23).unwrap().len(), 20_001);
    assert!(matches!(deploy(24), Err(Error::Bundle(_))));
}

#[test]
#[ignore = "heavy"]
fn five_hundred_peers_take_a_few_rows_each() {
    let (count, world) = (scaled(250_000).isqrt(), World::new());
    deploy_on_one_machine(&world, with_peers(provider("db")), count);
    let pairs = count * (count - 1);
    assert_eq!(run_hooks(&world), 3 * count + 2 * pairs);
    assert!(world.state.stats().rows.values().sum::<usize>() < 6 * count + 20);
    destroy_applications(&world);
}

#[test]
#[ignore = "heavy"]
fn ten_thousand_applications_relate_to_one_and_their_leases_lapse_together() {
    let (count, world) = (scaled(10_000), World::new());
    deploy_on_one_machine(&world, provider("db"), 1);
    for name in (0..count).map(|n| format!("web{n}")) {
        deploy_on_one_machine(&world, requirer(&name), 1);
        world.relate("db", &name);
        world.lead(&format!("{name}/0"));
    }
    assert_eq!(run_hooks(&world), 2 + 3 * count + 6 * count);
    world.advance(Duration::from_secs(60));
    assert_eq!(world.ok(|tx| tx.expire()), count);
    assert_eq!(world.view().count::<Lease>(), 0);
    destroy_applications(&world);
}

#[test]
#[ignore = "heavy"]
fn all_256_endpoints_can_be_related_and_no_more_declared() {
    let with = |name, count, endpoint: fn(&str, &str) -> Endpoint| {
        let endpoints = (0..count).map(|n| endpoint(&format!("e{n}"), "sql"));
        endpoints.fold(ApplicationSpec::new(name), ApplicationSpec::endpoint)
    };
    let world = World::new();
    for count in [257, scaled(1_000_000)] {
        let error = world.refused(|tx| tx.add_application(with("db", count, Endpoint::provider)));
        assert!(matches!(
            error,
            FleetError::TooManyEndpoints { limit: 256, .. }
        ));
    }
    deploy_on_one_machine(&world, with("db", 256, Endpoint::provider), 2);
    deploy_on_one_machine(&world, with("web", 256, Endpoint::requirer), 2);
    let ambiguous = world.refused(|tx| tx.add_relation("db", "web"));
    assert_error!(&ambiguous, AmbiguousRelation);
    assert!(ambiguous.to_string().len() < 2000);
    for n in 0..256 {
        world.relate(&format!("db:e{n}"), &format!("web:e{n}"));
    }
    assert_eq!(run_hooks(&world), 4 * (2 + 256 * 5));
    destroy_applications(&world);
}

#[test]
#[ignore = "heavy"]
fn names_may_have_255_bytes_and_longer_ones_get_a_short_refusal() {
    type Use = fn(&mut Transaction<'_>, &str) -> Result<(), Error>;
    fn deploy(tx: &mut Transaction<'_>, names: [&str; 3]) -> Result<(), Error> {
        let spec = ApplicationSpec::new(names[0]).endpoint(Endpoint::peer(names[1], names[2]));
        tx.add_application(spec).map(drop)
    }
    let uses: [Use; 5] = [
        |tx, name| deploy(tx, [name, "ring", "gossip"]),
        |tx, name| deploy(tx, ["db", name, "gossip"]),
        |tx, name| deploy(tx, ["db", "ring", name]),
        |tx, name| {
            let host = tx.add_machine(ubuntu())?;
            tx.add_machine(ubuntu().inside(&host, name)).map(drop)
        },
        |tx, name| {
            let spec = orchstate::StackSpec::new(orchstate::Template::new());
            tx.create_stack(name, spec).map(drop)
        },
    ];
    for using in uses {
        let attempt = |length| State::new().transact(|tx| using(tx, &"a".repeat(length)));
        attempt(255).unwrap();
        for length in [256, scaled(100_000_000)] {
            let message = attempt(length).unwrap_err().to_string();
            assert!(
                message.len() < 1000 && message.contains("25"),
                "{message:.1000}"
            );
        }
    }
    let deep = format!("0{}", "/lxd/0".repeat(scaled(10_000_000)));
    assert!(deep.parse::<MachineId>().unwrap_err().to_string().len() < 1000);
}
