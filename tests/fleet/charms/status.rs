//! The status of the whole model.

use orchstate::fleet::ModelStatus;
use orchstate::{ApplicationSpec, InstanceStatus, WorkloadStatus};

use super::{DB, LOG, charm};
use crate::world::*;

#[test]
fn it_prints_as_tables_and_reads_back() {
    let world = World::new();
    assert_eq!(
        world.view().model_status().to_string(),
        "The model is empty.\n"
    );
    world.deploy(ApplicationSpec::new("db").charm(charm("db", DB)), 2);
    world.deploy(ApplicationSpec::new("log").charm(charm("log", LOG)), 0);
    world.relate("db", "log");
    world.lead("db/0");
    world.settle();
    world.ok(|tx| {
        let spare = tx.add_machine(ubuntu().constraints(id("mem=1G")))?;
        tx.set_instance_status(&spare, InstanceStatus::ProvisioningError, "no quota")?;
        tx.set_workload_status(
            &id("log/0"),
            WorkloadStatus::Active,
            "it's\nforged/0 \x1b[2J",
        )?;
        tx.refresh_application(&id("db"), charm("db", DB).with_revision(1))?;
        tx.destroy_unit(&id("db/1"))
    });
    world.fail("db/0", "departed db/1");
    world.claim("log/1", "departed db/1");

    let status = world.view().model_status();
    let expected = r#"App  Status  Scale  Charm  Rev  Message
db   error   1      db     1    hook failed: "departed db/1"
log  active  1      log    0    it's\nforged/0 \u{1b}[2J

Unit     Workload  Agent       Machine  Message
db/0*    error     idle        0        (old charm) hook failed: "departed db/1"
  log/0  active    allocating  0        it's\nforged/0 \u{1b}[2J
db/1     unknown   allocating  1        (dying) (old charm)
  log/1  unknown   allocating  1        (dying) (departed db/1)

Machine  State    Address  Instance  Zone  Base          Constraints  Message
0        pending           i-0             ubuntu@24.04
1        pending           i-1             ubuntu@24.04
2        pending                           ubuntu@24.04  mem=1024M    (provisioning error) no quota

Relation provider  Requirer       Interface  Type         Message
db:juju-info       log:juju-info  juju-info  subordinate
db:ring            db:ring        gossip     peer
"#;
    assert_eq!(status.to_string(), expected);
    let sent = serde_json::to_string(&status).unwrap();
    assert_eq!(serde_json::from_str::<ModelStatus>(&sent).unwrap(), status);

    world.advance(MINUTE);
    assert!(!world.view().model_status().units[0].leader);
}
