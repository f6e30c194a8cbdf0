//! The `juju-info` endpoint that every application has.

use orchstate::{ApplicationSpec, Endpoint, FleetError};

use super::{LOG, charm};
use crate::world::*;

fn logger(name: &str) -> ApplicationSpec {
    ApplicationSpec::new(name).charm(charm("log", LOG))
}

#[test]
fn the_implicit_side_gets_its_subordinate_and_runs_no_hooks() {
    let world = World::new();
    world.deploy(ApplicationSpec::new("db"), 1);
    world.deploy(logger("log"), 0);
    let relation = world.relate("db", "log");
    assert_eq!(world.units(), ["db/0"]);
    world.step("db/0", "install");
    assert_eq!(
        world.run("log/0"),
        ["install", "created db", "config-changed", "start"]
    );
    world.publish("db/0", relation, "address");
    assert_eq!(world.run("db/0"), ["start"]);
    assert_eq!(world.run("log/0"), ["joined db/0", "changed db/0"]);

    world.lead("log/0");
    world.announce("log/0", relation, "news");
    world.publish("log/0", relation, "news");
    world.ok(|tx| tx.destroy_relation(&relation));
    assert_eq!(world.view().entered_relations(&id("db/0")).count(), 0);
    assert_eq!(
        world.settle(),
        ["departed db/0", "broken db", "stop", "remove"].map(|it| format!("log/0 {it}"))
    );
    assert_eq!(world.view().relations().count(), 0);
}

#[test]
fn it_is_inferred_only_if_nothing_else_matches() {
    let world = World::new();
    world.deploy(provider("db"), 0);
    let info = |name| Endpoint::requirer(name, "juju-info").container_scoped();
    world.deploy(subordinate("both").endpoint(info("any")), 0);
    world.deploy(
        ApplicationSpec::new("two")
            .subordinate()
            .endpoint(info("a"))
            .endpoint(info("b")),
        0,
    );
    world.deploy(logger("log"), 0);
    world.deploy(logger("audit"), 0);
    let related = |one, other| world.view_of(world.relate(one, other));
    assert_eq!(related("db", "both"), "both:host db:server");
    assert_eq!(related("db:juju-info", "both"), "both:any db:juju-info");
    for (one, other) in [("db", "two"), ("log", "audit")] {
        let error = world.refused(|tx| tx.add_relation(one, other));
        assert!(
            matches!(error, FleetError::AmbiguousRelation { candidates } if candidates.len() == 2)
        );
    }
    // The name means the declared requirer, and the bare application offers the implicit provider.
    assert_eq!(
        related("audit", "log:juju-info"),
        "log:juju-info audit:juju-info"
    );
    assert_error!(
        world.refused(|tx| tx.add_relation("audit:juju-info", "log:juju-info")),
        NoMatchingEndpoints
    );
}

#[test]
fn a_limit_on_a_requirer_of_the_same_name_does_not_count_it() {
    let world = World::new();
    let host = Endpoint::requirer("juju-info", "juju-info")
        .container_scoped()
        .with_limit(1);
    world.deploy(ApplicationSpec::new("log").subordinate().endpoint(host), 0);
    world.deploy(logger("audit"), 0);
    world.deploy(provider("db"), 0);
    world.relate("audit:juju-info", "log");
    world.relate("log", "db");
    assert_error!(
        world.refused(|tx| tx.add_relation("log:juju-info", "audit")),
        EndpointFull
    );
}

impl World {
    fn view_of(&self, relation: orchstate::RelationId) -> String {
        self.view().relation(&relation).unwrap().to_string()
    }
}
