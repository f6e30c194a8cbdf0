//! A cloud that exists only in memory, and never fails.

use std::collections::{BTreeMap, BTreeSet};

use orchstate::fleet::Label;
use orchstate::{Action, ActionId, InstanceId};
use serde_json::{Value, json};

#[derive(Default)]
pub struct Cloud {
    objects: BTreeSet<String>,
    /// Each running instance, with the label that it was started with.
    instances: BTreeMap<InstanceId, Label>,
    started: u64,
}

impl Cloud {
    /// Creates an object. A repeated call with the same key returns the same object.
    pub fn create(&mut self, idempotency_key: &ActionId) -> String {
        let id = format!("obj-{idempotency_key}");
        self.objects.insert(id.clone());
        id
    }

    pub fn delete(&mut self, id: &str) {
        self.objects.remove(id);
    }

    /// Makes up an attribute's value. Where real templates index into an attribute, the value has
    /// the shape that OpenStack gives it.
    pub fn attribute(&self, of: &Action, name: &str) -> Value {
        let host = of
            .path()
            .bytes()
            .fold(7_u16, |hash, byte| hash.wrapping_mul(31) ^ u16::from(byte));
        let (address, cidr) = (format!("10.0.{}.{}", host >> 8, host & 0xff), "10.0.0.0/16");
        let subnet = json!({
           "cidr": cidr, "gateway_ip": "10.0.0.1", "ip_version": 4, "mtu": 1500,
           "dns_nameservers": [], "host_routes": [], "tags": [],
        });
        match name {
            "addresses" => json!({"ctlplane": [{"addr": address, "subnets": [subnet]}]}),
            "networks" => json!({"ctlplane": [address]}),
            "fixed_ips" => json!([{"ip_address": address, "subnet_id": "subnet"}]),
            "segments" => json!([{"id": "segment"}]),
            "subnets" => json!([subnet]),
            "network" | "show" => subnet,
            "cidr" => cidr.into(),
            _ => format!("{name} of {}", of.path()).into(),
        }
    }

    pub fn object_count(&self) -> usize {
        self.objects.len()
    }

    pub fn start(&mut self, label: &Label) -> InstanceId {
        self.started += 1;
        let id = format!("i-{:04x}", self.started);
        let id: InstanceId = id.parse().expect("it is not empty");
        self.instances.insert(id.clone(), label.clone());
        id
    }

    pub fn stop_if_labelled(&mut self, instance: &InstanceId, label: &Label) {
        if self.instances.get(instance) == Some(label) {
            self.instances.remove(instance);
        }
    }

    pub fn instances(&self) -> impl Iterator<Item = (InstanceId, Label)> {
        (self.instances.iter()).map(|(instance, label)| (instance.clone(), label.clone()))
    }
}
