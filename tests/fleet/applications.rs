//! Applications and units: names, assignment, statuses and leadership.

use std::time::Duration;

use orchstate::{
    AgentStatus, ApplicationName, ApplicationSpec, Endpoint, EndpointId, HookId, Job, RelationId,
    UnitId, WorkloadStatus,
};

use crate::world::*;

#[test]
fn names_and_ids_have_one_spelling() {
    for name in ["a", "db-2a", "db2", "a-b-c9", "x-9z9"] {
        assert_eq!(id::<ApplicationName>(name), name);
    }
    for name in [
        "db-2", "2db", "Db", "db-", "-db", "a--b", "a_b", "a b", "dé", "a/0", "db\n",
    ] {
        assert_error!(name.parse::<ApplicationName>().unwrap_err(), Malformed);
    }
    assert_error!("".parse::<ApplicationName>().unwrap_err(), Empty);
    assert_error!(
        "a".repeat(256).parse::<ApplicationName>().unwrap_err(),
        TooLong
    );
    for unit in ["", "db", "db/", "/0", "db/01", "db/-1", "db/0/0", "db-2/0"] {
        assert_error!(unit.parse::<UnitId>().unwrap_err(), Malformed);
    }
    for endpoint in ["db", "db:2a", "db:a__b", "db:a-", "db:a:b"] {
        assert_error!(endpoint.parse::<EndpointId>().unwrap_err(), Malformed);
    }
    for hook in ["db/0", "db/0#", "db#1", "db/0#01"] {
        assert_error!(hook.parse::<HookId>().unwrap_err(), Malformed);
    }
    assert_error!("07".parse::<RelationId>().unwrap_err(), Malformed);
    assert_eq!(id::<EndpointId>("db:a_b-2").to_string(), "db:a_b-2");
    assert_eq!(id::<HookId>("db/10#3").to_string(), "db/10#3");
}

#[test]
fn an_application_with_a_bad_name_or_endpoint_is_refused() {
    let world = World::new();
    let add = |spec| world.refused(|tx| tx.add_application(spec));
    let with = |endpoint| add(provider("db").endpoint(endpoint));
    assert_error!(add(ApplicationSpec::new("db-2")), Malformed);
    assert_error!(with(Endpoint::provider("Admin", "sql")), Malformed);
    assert_error!(with(Endpoint::provider("admin", "")), Empty);
    assert_error!(
        with(Endpoint::requirer("server", "http")),
        RepeatedEndpoint,
        "cannot declare endpoint db:server: it is listed twice",
    );
    let contained = Endpoint::peer("ring", "gossip").container_scoped();
    assert_error!(with(contained), ContainerScopedPeer);

    let endpoints = (1..256).map(|n| Endpoint::provider(&format!("e{n}"), "sql"));
    let full = endpoints.fold(provider("db"), ApplicationSpec::endpoint);
    assert_error!(add(with_peers(full.clone())), TooManyEndpoints);
    world.deploy(full, 0);
}

#[test]
fn a_name_is_taken_until_removal_and_unit_numbers_outlive_it() {
    let world = World::new();
    world.deploy(provider("db"), 2);
    world.settle();
    let again = || world.refused(|tx| tx.add_application(provider("db")));
    assert_error!(
        again(),
        ApplicationExists,
        "cannot add application db: it exists already"
    );
    world.ok(|tx| tx.destroy_application(&id("db")));
    let dying = "cannot add application db: the old one is still dying";
    assert_error!(again(), ApplicationExists, dying);

    world.settle();
    world.deploy(provider("db"), 1);
    assert_eq!(world.units(), ["db/2"]);
}

#[test]
fn units_are_added_only_to_alive_principal_applications() {
    let (world, _) = World::with_logged_db(1);
    let add = |name| world.refused(|tx| tx.add_unit(&id(name)));
    assert_error!(add("nothing"), NotFound, "cannot find application nothing");
    assert_error!(add("log"), Subordinate);
    world.ok(|tx| tx.destroy_application(&id("db")));
    assert_error!(
        add("db"),
        NotAlive,
        "cannot add a unit to application db: it is not alive"
    );
}

#[test]
fn a_unit_is_assigned_once_to_an_alive_machine_that_hosts_units() {
    let (world, _) = World::with_logged_db(1);
    let unit = world.ok(|tx| tx.add_unit(&id("db")));
    let dying = world.add_machine();
    world.ok(|tx| tx.destroy_machine(&dying));
    world.ok(|tx| tx.add_machine(ubuntu().jobs([Job::ManageModel])));
    let assign = |unit, machine| world.refused(|tx| tx.assign_unit(&id(unit), &id(machine)));

    assert_error!(assign("db/9", "0"), NotFound, "cannot find unit db/9");
    assert_error!(assign("db/1", "9"), NotFound, "cannot find machine 9");
    assert_error!(assign("db/1", "1"), NotAlive);
    assert_error!(assign("db/1", "2"), NotAUnitHost);
    assert_error!(assign("log/0", "2"), AlreadyAssigned);
    world.ok(|tx| tx.assign_unit(&unit, &id("0")));
    world.no_op(|tx| tx.assign_unit(&unit, &id("0")));
    assert_error!(assign("db/1", "1"), AlreadyAssigned);

    let view = world.view();
    assert_eq!(
        texts(view.units_on(&id("0")).map(|u| u.id())),
        ["db/0", "db/1", "log/0"]
    );
    assert_eq!(view.machine(&id("0")).unwrap().unit_count(), 3);
    world.ok(|tx| tx.destroy_unit(&id("db/0")));
    assert_error!(assign("db/0", "0"), NotAlive);
}

#[test]
fn an_agents_status_depends_on_whether_its_unit_is_assigned() {
    let world = World::new();
    world.deploy(provider("db"), 1);
    let (assigned, unassigned) = (id("db/0"), world.ok(|tx| tx.add_unit(&id("db"))));
    let refused = |unit, status| world.refused(|tx| tx.set_agent_status(unit, status, ""));
    assert_error!(refused(&unassigned, AgentStatus::Idle), InvalidStatus);
    assert_error!(refused(&assigned, AgentStatus::Allocating), InvalidStatus);
    assert_error!(refused(&assigned, AgentStatus::Error), InvalidStatus);
    world.no_op(|tx| tx.set_agent_status(&unassigned, AgentStatus::Allocating, ""));
    world.ok(|tx| tx.set_agent_status(&assigned, AgentStatus::Executing, ""));
    let status = world.view().unit(&assigned).unwrap().agent_status();
    assert_eq!(status.value(), AgentStatus::Executing);
}

#[test]
fn an_agents_error_shows_as_the_workloads_while_it_lasts() {
    let world = World::new();
    world.deploy(provider("db"), 1);
    let unit = id("db/0");
    let statuses = || {
        let row = world.view().unit(&unit).unwrap();
        let (agent, workload) = (row.agent_status(), row.workload_status());
        format!(
            "{} {} {}",
            agent.value(),
            workload.value(),
            workload.message()
        )
    };
    assert_eq!(statuses(), "allocating waiting ");
    world.ok(|tx| tx.set_workload_status(&unit, WorkloadStatus::Active, "serving"));
    world.ok(|tx| tx.set_agent_status(&unit, AgentStatus::Error, "disk full"));
    assert_eq!(statuses(), "idle error disk full");
    world.ok(|tx| tx.set_agent_status(&unit, AgentStatus::Executing, ""));
    assert_eq!(statuses(), "executing active serving");
    let direct = world.refused(|tx| tx.set_workload_status(&unit, WorkloadStatus::Error, "no"));
    assert_error!(direct, InvalidStatus);
}

#[test]
fn an_application_shows_its_worst_unit_until_its_leader_speaks() {
    use WorkloadStatus::{Active, Blocked, Error, Maintenance, Terminated, Unknown, Waiting};
    let world = World::new();
    world.deploy(provider("db"), 0);
    let status = || world.view().application_status(&id("db")).unwrap().value();
    assert_eq!(status(), Unknown);
    for worse in [Unknown, Terminated, Active, Waiting, Maintenance, Blocked] {
        let unit = world.add_unit("db");
        world.ok(|tx| tx.set_workload_status(&unit, worse, ""));
        assert_eq!(status(), worse);
    }
    let first = id("db/0");
    world.ok(|tx| tx.set_agent_status(&first, AgentStatus::Error, "stuck"));
    assert_eq!(status(), Error);

    let refused = |value| world.refused(|tx| tx.set_application_status(&first, value, ""));
    assert_error!(refused(Active), NotLeader);
    world.lead("db/0");
    assert_error!(refused(Error), InvalidStatus);
    world.ok(|tx| tx.set_application_status(&first, Active, ""));
    assert_eq!(status(), Active);
    world.advance(MINUTE);
    assert_error!(refused(Blocked), NotLeader);
}

#[test]
fn a_lease_blocks_rivals_until_the_moment_it_expires() {
    let world = World::new();
    world.deploy(provider("db"), 2);
    let first = world.lead("db/0");
    world.advance(Duration::from_secs(59));
    assert_error!(
        world.refused(|tx| tx.claim_leadership(&id("db/1"), MINUTE)),
        LeadershipHeld,
        "cannot make unit db/1 the leader: db/0 leads until 1970-01-01T00:01:00Z",
    );
    world.advance(Duration::from_secs(1));
    assert!(world.lead("db/1").term() > first.term());
}

#[test]
fn a_lease_lasts_any_positive_time() {
    let world = World::new();
    world.deploy(provider("db"), 1);
    let unit = id("db/0");
    assert_error!(
        world.refused(|tx| tx.claim_leadership(&unit, Duration::ZERO)),
        ZeroLease
    );
    assert_error!(
        world.refused(|tx| tx.claim_leadership(&id("db/1"), MINUTE)),
        NotFound
    );
    for duration in [Duration::from_nanos(1), Duration::MAX] {
        let lease = world.ok(|tx| tx.claim_leadership(&unit, duration));
        assert_eq!(lease.expires(), world.now() + duration);
    }
}

#[test]
fn renewal_keeps_the_term_and_moves_the_deadline() {
    let world = World::new();
    world.deploy(provider("db"), 1);
    let term = world.lead("db/0").term();
    assert_eq!(world.run("db/0"), ["install", "leader-elected", "start"]);
    world.advance(MINUTE / 2);
    assert_eq!(world.lead("db/0").term(), term);
    assert_eq!(world.view().next_deadline(), Some(at(90)));
    assert_eq!(world.run("db/0"), [""; 0]);

    world.advance(MINUTE / 2);
    assert_eq!(world.ok(|tx| tx.expire()), 0);
    world.advance(MINUTE / 2);
    assert_eq!(world.ok(|tx| tx.expire()), 1);
    assert_eq!(world.view().lease(&id("db")), None);
}

#[test]
fn a_lapse_begins_a_new_term_even_while_the_old_one_is_being_announced() {
    let (world, _) = World::with_web_and_db();
    world.lead("db/0");
    let announcement = world.claim("db/0", "leader-elected");
    world.advance(MINUTE);
    world.lead("db/0");
    world.succeed(&announcement);
    assert_eq!(world.run("db/0"), ["leader-elected"]);
}

#[test]
fn an_overdue_lease_gives_no_hook_though_nobody_expired_it() {
    let (world, _) = World::with_web_and_db();
    world.lead("db/0");
    world.advance(MINUTE / 2);
    world.lead("web/0");
    world.advance(MINUTE / 2);
    assert_eq!(
        texts(world.ok(|tx| tx.claim_hooks(1))),
        ["web/0 leader-elected"]
    );
    assert_eq!(world.view().units_with_hook_due().count(), 0);
}
