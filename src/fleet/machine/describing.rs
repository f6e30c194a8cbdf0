//! Setting a machine's addresses, hardware, zone and tags.

use super::{Address, Hardware, Machine, MachineId, Tags};
use crate::Error;
use crate::fleet::FleetError;
use crate::store::{Row, Transaction, View};

/// The most bytes in an address, a zone, a name of hardware, or a tag's key or value.
const MAX_TEXT: usize = 255;
const MAX_ADDRESSES: usize = 256;
const MAX_TAGS: usize = 64;

/// # Machines: addresses, hardware and tags
impl Transaction<'_> {
    /// Replaces a machine's addresses, whatever its life. List the preferred addresses first. The
    /// addresses in its units' relation settings are updated too. A unit with a charm runs
    /// `config-changed` before that update.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`], [`FleetError::Empty`] or [`FleetError::TooLong`] unless each has 1
    /// to 255 bytes, and [`FleetError::TooMany`] for more than 256.
    pub fn set_addresses(
        &mut self,
        id: &MachineId,
        addresses: impl IntoIterator<Item = Address>,
    ) -> Result<(), Error> {
        let machine = self.machine(id)?;
        let addresses = Vec::from_iter(addresses.into_iter().take(MAX_ADDRESSES + 1));
        check_count("addresses", addresses.len(), MAX_ADDRESSES)?;
        (addresses.iter()).try_for_each(|address| check_text("address", address.value()))?;
        if machine.addresses == addresses {
            return Ok(());
        }
        self.cascade(|tx| {
            tx.modify(id, |machine: &mut Machine| machine.addresses = addresses)?;
            tx.propagate_addresses(id)
        })
    }

    /// Replaces what is known of a machine's hardware, whatever its life.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`], and [`FleetError::Empty`] or [`FleetError::TooLong`] unless each
    /// name has 1 to 255 bytes.
    pub fn set_hardware(&mut self, id: &MachineId, hardware: Hardware) -> Result<(), Error> {
        self.machine(id)?;
        (hardware.arch.iter()).try_for_each(|arch| check_text("architecture", arch))?;
        (hardware.instance_type.iter()).try_for_each(|name| check_text("instance type", name))?;
        self.modify(id, |machine: &mut Machine| {
            machine.hardware = Some(Box::new(hardware))
        })
    }

    /// Sets the availability zone that a machine's instance is in, whatever the machine's life.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`], and [`FleetError::Empty`] or [`FleetError::TooLong`] unless it has
    /// 1 to 255 bytes.
    pub fn set_zone(&mut self, id: &MachineId, zone: &str) -> Result<(), Error> {
        self.machine(id)?;
        check_text("zone", zone)?;
        self.modify(id, |machine: &mut Machine| machine.zone = Some(zone.into()))
    }

    /// Merges tags into a machine's tags, whatever its life. An empty value deletes its key.
    ///
    /// ```
    /// use orchstate::{MachineSpec, State};
    ///
    /// let state = State::new();
    /// let id = state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04").tag("tenant", "north")))?;
    /// state.transact(|tx| tx.set_tags(&id, [("tenant", "south"), ("role", "db")]))?;
    /// assert_eq!(state.snapshot().machines_tagged("tenant", "north").count(), 0);
    /// assert_eq!(state.snapshot().machines_tagged("tenant", "south").count(), 1);
    /// # Ok::<(), orchstate::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`], [`FleetError::Empty`] for an empty key, [`FleetError::TooLong`]
    /// for a key or a value of more than 255 bytes, and [`FleetError::TooMany`] if the machine
    /// would have more than 64.
    pub fn set_tags(
        &mut self,
        id: &MachineId,
        tags: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<(), Error> {
        let mut merged = self.machine(id)?.tags.clone();
        merged.extend(
            tags.into_iter()
                .map(|(key, value)| (key.into(), value.into())),
        );
        let tags = checked_tags(merged)?;
        self.modify(id, |machine: &mut Machine| machine.tags = tags)
    }
}

/// # Machines: tags
impl View {
    /// The machines that have a tag with this value, in the order of their ids.
    pub fn machines_tagged<'a>(
        &'a self,
        key: &str,
        value: &str,
    ) -> impl DoubleEndedIterator<Item = &'a Row<Machine>> + use<'a> {
        self.lookup(Machine::BY_TAG, &(key.into(), value.into()))
    }
}

/// Drops the tags whose values are empty, and validates the rest.
pub(super) fn checked_tags(mut tags: Tags) -> Result<Tags, FleetError> {
    tags.retain(|_, value| !value.is_empty());
    check_count("tags", tags.len(), MAX_TAGS)?;
    for (key, value) in &tags {
        check_text("tag's key", key).and_then(|()| check_text("tag's value", value))?;
    }
    Ok(tags)
}

fn check_text(what: &'static str, text: &str) -> Result<(), FleetError> {
    match (text.len(), MAX_TEXT) {
        (0, _) => Err(FleetError::Empty { what }),
        (length, limit) if length > limit => Err(FleetError::TooLong {
            what,
            length,
            limit,
        }),
        _ => Ok(()),
    }
}

fn check_count(what: &'static str, count: usize, limit: usize) -> Result<(), FleetError> {
    (count <= limit)
        .then_some(())
        .ok_or(FleetError::TooMany { what, limit })
}
