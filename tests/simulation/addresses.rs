//! The host's own table in each of the program's three releases, and the judge's copy of its rows.

use std::collections::BTreeMap;

use orchstate::migration::Migration;
use orchstate::{
    Error, Index, Indexes, MachineId, Record, StateBuilder, Transaction, View, Writable,
};
use serde::{Deserialize, Serialize};

use super::controller::PUBLISH;

pub const NEWEST_RELEASE: u32 = 2;

/// The row of a provisioned machine in release 0, which keeps its zone and its boots in one text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OldAddress {
    pub machine: MachineId,
    place: String,
}

/// The same row from release 1 on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Address {
    pub machine: MachineId,
    pub zone: u8,
    pub boots: u32,
    /// How often release 2's migration has run on the row. It changes no type, so nothing else stops a second run.
    mendings: u32,
}

impl OldAddress {
    pub const BY_ZONE: Index<Self, u8> = Index::new("zone", |old| old.split().zone);

    pub fn split(&self) -> Address {
        let (zone, boots) = self.place.split_once('/').unwrap();
        Address {
            zone: zone.parse().unwrap(),
            boots: boots.parse().unwrap(),
            ..Address::first(&self.machine)
        }
    }
}

impl Address {
    pub const BY_ZONE: Index<Self, u8> = Index::new("zone", |address| address.zone);

    pub fn first(machine: &MachineId) -> Self {
        Self {
            machine: machine.clone(),
            zone: 0,
            boots: 0,
            mendings: 0,
        }
    }

    pub fn rebooted_in(&self, zone: u8) -> Self {
        Self {
            zone,
            boots: self.boots + 1,
            ..self.clone()
        }
    }

    /// What the controller publishes. No migration changes it.
    pub fn published(&self) -> (u8, u32) {
        (self.zone, self.boots)
    }
}

macro_rules! address_table {
    ($($record:ty),*) => {$(
        impl Record for $record {
            const TABLE: &'static str = "addresses";
            type Key = MachineId;

            fn key(&self) -> MachineId {
                self.machine.clone()
            }

            fn indexes(indexes: &mut Indexes<Self>) {
                indexes.add(Self::BY_ZONE);
            }
        }

        impl Writable for $record {}
    )*};
}

address_table!(OldAddress, Address);

/// Adds one release's table, its rule and its migrations to a builder.
pub fn declare(builder: StateBuilder, release: u32) -> StateBuilder {
    fn table<R: Writable<Key = MachineId>>(builder: StateBuilder) -> StateBuilder {
        (builder.table::<R>()).on_change::<R>(|tx, change| tx.enqueue(PUBLISH, change.key.clone()))
    }
    let split = || Migration::new(1).convert(OldAddress::split);
    let mend = |tx: &mut Transaction<'_>| {
        let machines = Vec::from_iter(tx.rows::<Address>().map(|row| row.key()));
        (machines.iter()).try_for_each(|id| {
            tx.update(id, |row: &mut Address| row.mendings += 1)
                .map(drop)
        })
    };
    match release {
        0 => table::<OldAddress>(builder),
        1 => table::<Address>(builder).migration(split()),
        _ => (table::<Address>(builder).migration(split())).migration(Migration::new(2).run(mend)),
    }
}

pub fn is_old(view: &View) -> bool {
    view.data_version().get() == 0
}

/// The rows of both types, of which one has none.
pub fn all(view: &View) -> impl Iterator<Item = Address> {
    let old = view.rows::<OldAddress>().map(|old| old.split());
    old.chain(view.rows::<Address>().map(|row| Address::clone(row)))
}

pub fn put(tx: &mut Transaction<'_>, address: Address) -> Result<(), Error> {
    match is_old(tx) {
        true => tx.put(OldAddress {
            place: format!("{}/{}", address.zone, address.boots),
            machine: address.machine,
        }),
        false => tx.put(address),
    }
}

pub fn remove(tx: &mut Transaction<'_>, machine: &MachineId) -> Result<(), Error> {
    match is_old(tx) {
        true => tx.remove::<OldAddress>(machine).map(drop),
        false => tx.remove::<Address>(machine).map(drop),
    }
}

/// The rows that the host has written, as its migrations should have left them.
#[derive(Clone, Default)]
pub struct Ledger {
    pub rows: BTreeMap<MachineId, Address>,
    pub release: u32,
}

impl Ledger {
    pub fn put(&mut self, address: Address) {
        self.rows.insert(address.machine.clone(), address);
    }

    pub fn migrate(&mut self, release: u32) {
        if self.release < 2 && release >= 2 {
            self.rows.values_mut().for_each(|row| row.mendings += 1);
        }
        self.release = release;
    }

    pub fn check(&self, view: &View) {
        assert_eq!(view.data_version().get(), self.release);
        assert!(
            all(view).eq(self.rows.values().cloned()),
            "the addresses are {:?}, and not {:?}",
            Vec::from_iter(all(view)),
            self.rows
        );
        let other_type = match self.release {
            0 => view.count::<Address>(),
            _ => view.count::<OldAddress>(),
        };
        assert_eq!(other_type, 0, "rows were not converted");
    }
}
