//! Running the example's own charms, and checking the result of each step.

use std::path::Path;

use orchstate::{ApplicationName, UnitId, WorkloadStatus};
use serde_json::json;

use crate::Result;
use crate::host::Host;

pub fn run(host: &mut Host) -> Result {
    let charms = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/agent/charms");
    println!("Deploying two units of a database, and a blog.");
    let database = host.deploy(&charms.join("database"), 2)?;
    host.deploy(&charms.join("blog"), 1)?;
    host.settle()?;
    let blog: UnitId = "blog/0".parse()?;
    let status = host.state.snapshot().unit(&blog)?.workload_status().value();
    check(
        status == WorkloadStatus::Blocked,
        "the blog is blocked without a database",
    )?;

    println!("\nRelating them. The database's leader shares a password as a secret.");
    host.state
        .transact(|tx| tx.add_relation("blog", "database"))?;
    host.settle()?;
    check_login(host, &database, &blog, 1)?;

    println!("\nBacking up the database.");
    let first_leader = leader(host, &database)?;
    let backup = host.run_action(&first_leader, "backup", &json!({"name": "monday"}))?;
    let expected = json!({"dump": {"path": "/var/dumps/monday.sql"}});
    check(
        backup.results() == expected,
        "the action got its parameter and a default",
    )?;

    println!("\nAn hour passes, so the password is rotated.");
    host.pass_minutes(60)?;
    let view = host.state.snapshot();
    let updates = host.ran.iter().filter(|(_, name)| name == "update-status");
    check(
        updates.count() == 3,
        "twelve periods gave each unit one update-status",
    )?;
    check_login(host, &database, &blog, 2)?;
    let leading = view.unit(&first_leader)?;
    let is_described = leading.workload_version() == "16.4" && leading.ports().len() == 1;
    check(
        is_described,
        "the database has set its version and opened its port",
    )?;
    print!("\n{}", view.model_status());

    println!("\nThe database loses its leader, {first_leader}.");
    host.state.transact(|tx| tx.destroy_unit(&first_leader))?;
    host.settle()?;
    check(
        leader(host, &database)? != first_leader,
        "the other unit leads",
    )?;

    println!("\nAnother hour passes, and the new leader rotates the password.");
    host.pass_minutes(60)?;
    check_login(host, &database, &blog, 3)
}

/// Asks the blog for its database login, and compares the login with the leader's address and the
/// secret.
fn check_login(
    host: &mut Host,
    database: &ApplicationName,
    blog: &UnitId,
    revision: u64,
) -> Result {
    let login = host.run_action(blog, "show-login", &json!({}))?.results();
    let view = host.state.snapshot();
    let secret = view.secrets().next().ok_or("there is no secret")?;
    let revisions = Vec::from_iter(view.secret_revisions(secret.id()));
    let [latest] = revisions[..] else {
        return Err("the database has not removed its obsolete revisions".into());
    };
    let has_password = latest.number() == revision
        && login["password"].as_str() == latest.content().get("password");
    check(
        has_password,
        &format!("the blog has read revision {revision} of the password"),
    )?;

    let leader = view.unit(&leader(host, database)?)?;
    let machine = view.machine(leader.machine().ok_or("the leader has no machine")?)?;
    let has_address = login["host"].as_str() == machine.private_address();
    check(
        has_address,
        &format!("the blog has the address of {}", leader.id()),
    )
}

fn leader(host: &Host, application: &ApplicationName) -> Result<UnitId> {
    let lease = host.state.snapshot().lease(application);
    Ok(lease.ok_or("there is no leader")?.holder().clone())
}

fn check(holds: bool, claim: &str) -> Result {
    if !holds {
        return Err(format!("expected that {claim}").into());
    }
    println!("Checked that {claim}.");
    Ok(())
}
