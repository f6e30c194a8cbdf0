//! The tools for a unit's own options, statuses, addresses, ports and task.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{HookContext, Values};
use crate::Error;
use crate::fleet::application::{Ports, checked_version};
use crate::fleet::{
    Address, AddressScope, HookKind, Machine, Status, TaskError, TaskId, UnitId, WorkloadStatus,
};
use crate::store::{Transaction, View};
use crate::text::bounded;

impl HookContext {
    pub(super) fn options(&self, view: &View, key: Option<String>) -> Result<Value, Error> {
        let options = view.unit_options(self.unit())?;
        let value = key.map_or_else(
            || serde_json::to_value(&options),
            |key| serde_json::to_value(options.get(&key)),
        );
        Ok(value.unwrap_or_default())
    }

    pub(super) fn status(&self, tx: &Transaction<'_>, application: bool) -> Result<Value, Error> {
        let shown = |status: Status<WorkloadStatus>| json!({"status": status.value(), "message": status.message(), "status-data": {}});
        if !application {
            return Ok(shown(tx.unit(self.unit())?.workload_status()));
        }
        tx.require_leader("read the application's status", self.unit())?;
        let name = self.unit().application();
        let units = tx
            .units_of(name)
            .map(|unit| (unit.id().to_string(), shown(unit.workload_status())));
        Ok(
            json!({"application-status": shown(tx.application_status(name)?), "units": Value::from_iter(units)}),
        )
    }

    pub(super) fn set_workload_version(&mut self, version: &str) -> Result<(), Error> {
        self.outcome.workload_version = Some(checked_version(version)?);
        Ok(())
    }

    fn machine<'v>(&self, view: &'v View) -> Result<Option<&'v Machine>, Error> {
        let unit = view.unit(self.unit())?;
        Ok(unit
            .machine()
            .and_then(|id| Some(&**view.peek::<Machine>(id)?)))
    }

    pub(super) fn address(&self, view: &View, is_public: bool) -> Result<Value, Error> {
        let address = |machine| {
            if is_public {
                Machine::public_address(machine)
            } else {
                Machine::private_address(machine)
            }
        };
        Ok(self.machine(view)?.and_then(address).into())
    }

    /// The engine knows no interfaces or subnets, so every endpoint is bound to all the addresses.
    pub(super) fn network(&self, view: &View) -> Result<Value, Error> {
        let machine = self.machine(view)?;
        let private = machine.and_then(Machine::private_address);
        let is_other = |address: &&Address| {
            Some(address.value()) != private && address.scope() != AddressScope::Machine
        };
        let others = machine
            .into_iter()
            .flat_map(Machine::addresses)
            .filter(is_other);
        let all = Vec::from_iter(private.into_iter().chain(others.map(Address::value)));
        let bound = all.iter().map(
            |address| json!({"hostname": "", "value": address, "address": address, "cidr": ""}),
        );
        let interface =
            json!({"interface-name": "", "mac-address": "", "addresses": Value::from_iter(bound)});
        let subnet = private.and_then(|address| match address.parse().ok()? {
            std::net::IpAddr::V4(_) => Some(format!("{address}/32")),
            std::net::IpAddr::V6(_) => Some(format!("{address}/128")),
        });
        Ok(
            json!({"bind-addresses": [interface], "ingress-addresses": all, "egress-subnets": Vec::from_iter(subnet)}),
        )
    }

    /// Changes the ports that the unit is to have. The first change copies them into the outcome.
    pub(super) fn change_ports(
        &mut self,
        view: &View,
        change: impl FnOnce(&UnitId, &mut Ports) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let unit = self.hook.unit();
        if let Some(ports) = &mut self.outcome.ports {
            return change(unit, ports);
        }
        let mut ports = view.unit(unit)?.ports.clone();
        change(unit, &mut ports)?;
        self.outcome.ports = Some(ports);
        Ok(())
    }

    pub(super) fn opened_ports(&self, view: &View, with_endpoints: bool) -> Result<Value, Error> {
        let (unit, mut by_range) = (view.unit(self.unit())?, BTreeMap::<_, Vec<_>>::new());
        for open in self.outcome.ports.as_ref().unwrap_or(&unit.ports) {
            by_range
                .entry(open.range())
                .or_default()
                .push(open.endpoint().unwrap_or("*"));
        }
        let lines = by_range
            .into_iter()
            .map(|(range, endpoints)| match with_endpoints {
                true => format!("{range} ({})", endpoints.join(",")),
                false => range.to_string(),
            });
        Ok(lines.collect())
    }

    pub(super) fn task(&self) -> Result<TaskId, TaskError> {
        match *self.hook.kind() {
            HookKind::Task { task, .. } => Ok(task),
            _ => Err(TaskError::NotATask {
                unit: self.unit().clone(),
            }),
        }
    }

    pub(super) fn parameters(&self, view: &View, key: Option<String>) -> Result<Value, Error> {
        let all = view.task(&self.task()?)?.parameters();
        let steps = key.iter().flat_map(|key| key.split('.'));
        Ok(steps.fold(&all, |value, step| &value[step]).clone())
    }

    pub(super) fn add_results(&mut self, values: &Values) -> Result<(), Error> {
        self.task()?;
        let values = values.iter().map(|(key, value)| (&**key, &**value));
        self.outcome.results.add(values)
    }

    pub(super) fn fail_task(&mut self, message: &str) -> Result<(), Error> {
        self.task()?;
        self.outcome.task_failure = Some(bounded(message));
        Ok(())
    }
}
