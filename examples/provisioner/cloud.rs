//! A simulated cloud that is slow, refuses some starts, and lists its instances late.

use std::sync::{Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use orchstate::fleet::Label;
use orchstate::{InstanceId, Nonce};

/// How long a start takes.
const LATENCY: Duration = Duration::from_millis(30);
/// A listing shows the instances that were running this long ago.
const LAG: Duration = Duration::from_millis(200);
/// The cloud refuses one start in this many.
const REFUSAL_PERIOD: usize = 5;

#[derive(Default)]
pub struct Cloud(Mutex<Records>);

#[derive(Default)]
struct Records {
    starts_asked: usize,
    /// Every instance that was ever started.
    instances: Vec<Instance>,
}

struct Instance {
    id: InstanceId,
    label: Label,
    started: Instant,
    stopped: Option<Instant>,
}

impl Cloud {
    /// Starts an instance. A real cloud would pass the nonce to the instance, in its user data.
    pub fn start(&self, label: &Label, _nonce: &Nonce) -> Result<InstanceId, &'static str> {
        thread::sleep(LATENCY);
        let mut records = self.records();
        records.starts_asked += 1;
        if records.starts_asked.is_multiple_of(REFUSAL_PERIOD) {
            return Err("the zone has no capacity");
        }
        let id = format!("i-{:04}", records.instances.len() + 1);
        let id: InstanceId = id.parse().expect("the id is not empty");
        records.instances.push(Instance {
            id: id.clone(),
            label: label.clone(),
            started: Instant::now(),
            stopped: None,
        });
        Ok(id)
    }

    /// Stops an instance if it is running and has this label. Returns whether the instance was
    /// stopped.
    pub fn stop_if_labelled(&self, id: &InstanceId, label: &Label) -> bool {
        let mut records = self.records();
        let found = records.instances.iter_mut().find(|instance| {
            instance.id == *id && instance.label == *label && instance.stopped.is_none()
        });
        found
            .map(|instance| instance.stopped = Some(Instant::now()))
            .is_some()
    }

    /// Lists the instances that were running `LAG` ago, each with its label.
    pub fn list(&self) -> Vec<(InstanceId, Label)> {
        let shows = |event: Instant| event.elapsed() >= LAG;
        let records = self.records();
        (records.instances.iter())
            .filter(|instance| shows(instance.started) && !instance.stopped.is_some_and(shows))
            .map(|instance| (instance.id.clone(), instance.label.clone()))
            .collect()
    }

    /// How many instances have ever been started.
    pub fn started(&self) -> usize {
        self.records().instances.len()
    }

    /// How many instances run at this moment.
    pub fn running(&self) -> usize {
        (self.records().instances.iter())
            .filter(|instance| instance.stopped.is_none())
            .count()
    }

    fn records(&self) -> MutexGuard<'_, Records> {
        self.0.lock().expect("a caller of the cloud panicked")
    }
}
