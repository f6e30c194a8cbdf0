//! Running migrations once every voter can apply them.
//!
//! A node that needs a migration still stands in elections, since it may be the only node whose log
//! can win. Once elected, the node serves nothing. It hands over to a voter with an older program
//! if such a voter answers.

use orchstate::Snapshot;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::peers;
use super::shared::{Duty, Shared, Tenure};
use crate::problems::Subject;

/// Returns once the data is at this program's version.
pub(crate) async fn migrate_when_ready(shared: &Shared, tenure: Tenure) {
    while shared.state.snapshot().needs_migration() {
        if let Err(obstacle) = try_to_migrate(shared, tenure).await {
            shared.problems.record(Subject::Upgrade, Some(obstacle));
            sleep(shared.timing.beat()).await;
        }
    }
    shared.problems.record(Subject::Upgrade, None);
}

async fn try_to_migrate(shared: &Shared, tenure: Tenure) -> Result<(), String> {
    let versions = |view: Snapshot| (view.program_version(), view.data_version());
    let (program, data) = versions(shared.state.snapshot());
    // The lock keeps the voters from changing between the check of their versions and the
    // migration's commit.
    let changing = shared.changing.lock().await;
    let voters = shared.metrics().membership_config.voter_ids().collect();
    let answers = peers::versions_of(shared, &voters).await;
    if let Some((older, version)) = peers::oldest_compatible(&answers, data)
        && version < program
    {
        if peers::catch_up(shared, older).await.is_ok() {
            shared.switch_duty(tenure, Duty::Leaving(Some(older)));
        }
        return Err(format!("node {older} is at version {version}"));
    }
    for (voter, answer) in answers {
        match answer {
            Ok(version) if version >= program => {}
            Ok(version) => return Err(format!("node {voter} is at version {version}")),
            Err(refusal) => {
                return Err(format!(
                    "node {voter} has not told its version, as {refusal}"
                ));
            }
        }
    }
    // The migrations are the host's code, and may take long.
    let state = shared.state.clone();
    let migrated = spawn_blocking(move || state.transact(|tx| tx.migrate())).await;
    let failure = match migrated {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(error)) => error.to_string(),
        Err(panic) => panic.to_string(),
    };
    drop(changing);
    // A failed migration is likely to fail again, so wait longer than one beat before retrying.
    shared
        .problems
        .record(Subject::Upgrade, Some(failure.clone()));
    sleep(shared.timing.patience()).await;
    Err(failure)
}
