//! Starts, reconciling, agents, and what else is known of a machine.

mod agents;
mod details;
mod reconciling;
mod starts;

use orchstate::fleet::{Label, Start};
use orchstate::{InstanceId, ProvisionerPlan};

use crate::world::{World, id};

type Listed = (InstanceId, Label);

impl World {
    /// Claims the one start that is due.
    #[track_caller]
    fn start(&self) -> Start {
        let mut starts = self.ok(|tx| tx.claim_starts(9));
        assert_eq!(starts.len(), 1);
        starts.remove(0)
    }

    #[track_caller]
    fn record(&self, start: &Start, instance: &str) -> Listed {
        self.ok(|tx| tx.set_provisioned(start.machine(), instance, start.nonce()));
        listed(start, instance)
    }

    /// A new machine that is provisioned through a start.
    fn started(&self, instance: &str) -> (Start, Listed) {
        self.add_machine();
        let start = self.start();
        let listed = self.record(&start, instance);
        (start, listed)
    }

    /// It checks that a view tells the same beforehand.
    #[track_caller]
    fn reconcile(&self, listing: &[Listed]) -> ProvisionerPlan {
        let told = self.view().provisioner_plan(listing.to_vec());
        let plan = self.ok(|tx| tx.reconcile_instances(listing.to_vec()));
        assert!(plan == told || plan.refused().next().is_some());
        self.view().check_invariants().unwrap();
        plan
    }

    fn blockers(&self, start: &Start) -> Vec<String> {
        crate::world::texts(self.view().blockers(start.machine()).unwrap())
    }

    fn image(&self) -> Vec<u8> {
        let mut image = Vec::new();
        self.view().write_image(&mut image).unwrap();
        image
    }

    /// Another state, whose labels are its own.
    fn another() -> Self {
        let clock = orchstate::testing::ManualClock::new();
        let state = clock.builder().seed(2).build().unwrap();
        Self { state, clock }
    }
}

fn listed(start: &Start, instance: &str) -> Listed {
    (id(instance), start.label().clone())
}
