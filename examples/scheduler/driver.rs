//! A stand-in for the nodes' container runtimes. Every third call fails.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use tokio::sync::watch;

use crate::model::Allocation;

/// The running tasks, by the id of their allocation.
pub type Tasks = BTreeMap<u64, Allocation>;

#[derive(Default)]
pub struct Driver {
    tasks: watch::Sender<Tasks>,
    calls: AtomicU32,
}

impl Driver {
    /// Starts an allocation's task, or stops the task if the allocation has been removed. The call
    /// is safe to repeat.
    pub async fn sync(&self, id: u64, wanted: Option<&Allocation>) -> Result<String, &'static str> {
        tokio::time::sleep(Duration::from_millis(5)).await;
        if self.calls.fetch_add(1, Ordering::Relaxed) % 3 == 2 {
            return Err("the runtime is busy");
        }
        self.tasks.send_modify(|tasks| match wanted {
            Some(allocation) => drop(tasks.insert(id, allocation.clone())),
            None => drop(tasks.remove(&id)),
        });
        Ok(wanted.map_or("stopped".into(), |allocation| {
            format!("{} runs on {}", allocation.job, allocation.node)
        }))
    }

    pub async fn until(&self, is_so: impl FnMut(&Tasks) -> bool) {
        _ = self.tasks.subscribe().wait_for(is_so).await;
    }
}
