//! Taking images, so that the log behind them can be dropped.

use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::shared::Shared;
use crate::consensus::{LogId, Metrics};
use crate::error::Error;
use crate::problems::Subject;

/// Takes an image whenever the log has grown enough. Raft then drops the entries that the image
/// covers, except for the most recent ones.
pub(crate) async fn run(shared: &Shared, growth: &AtomicU64, least: u64) -> Infallible {
    let mut grown_before = 0;
    loop {
        sleep(shared.timing.beat()).await;
        let grown = growth.load(Ordering::Relaxed);
        if grown - grown_before < least.max(1) || grown - grown_before < image_size(shared) {
            continue;
        }
        match take_image(shared).await {
            Ok(_) => grown_before = grown,
            // The disk may be full, so wait before filling it again.
            Err(_) => sleep(shared.timing.patience() * 5).await,
        }
    }
}

/// Takes an image, and tells Raft to drop all the entries that the image covers.
pub(crate) async fn compact(shared: &Shared) -> Result<(), Error> {
    if let Some(covered) = take_image(shared).await? {
        let asked = shared.raft.trigger().purge_log(covered.index).await;
        or_stopped(shared, asked).await?;
        // A leader keeps the entries that it is sending to a follower, so the purge may come later.
        let wait = shared.raft.wait(Some(shared.timing.patience()));
        drop(
            wait.metrics(|now| now.purged >= Some(covered), "a purge")
                .await,
        );
    }
    Ok(())
}

/// Takes an image, and returns the last entry that the image covers.
async fn take_image(shared: &Shared) -> Result<Option<LogId>, Error> {
    let _compacting = shared.compacting.lock().await;
    let captured =
        (shared.raft).with_state_machine(|machine| Box::pin(async { machine.capture() }));
    let (snapshot, meta) = or_stopped(shared, captured.await).await?;
    let (covered, images) = (meta.last_log_id, shared.images.clone());
    if covered > shared.metrics().snapshot {
        let written = spawn_blocking(move || images.write(&snapshot, &meta)).await;
        let written = (written.unwrap_or_else(|panic| Err(panic.into())))
            .map_err(Error::file("write", shared.images.path()));
        (shared.problems).record(Subject::Image, written.as_ref().err().map(Error::to_string));
        written?;
    }
    // Raft ignores the request while it is registering an older image, so repeat the request.
    let is_registered = |now: &Metrics| now.snapshot >= covered;
    while !is_registered(&shared.metrics()) {
        or_stopped(shared, shared.raft.trigger().snapshot().await).await?;
        let wait = shared.raft.wait(Some(shared.timing.beat()));
        drop(wait.metrics(is_registered, "an image").await);
    }
    Ok(covered)
}

fn image_size(shared: &Shared) -> u64 {
    (shared.images.path().metadata()).map_or(0, |image| image.len())
}

/// Converts Raft's error into the reason why the node stopped. Raft fails these requests only when
/// it has stopped, and the node then stops too.
async fn or_stopped<T, E>(shared: &Shared, answer: Result<T, E>) -> Result<T, Error> {
    match answer {
        Ok(value) => Ok(value),
        Err(_) => Err(shared.stopped().await),
    }
}
