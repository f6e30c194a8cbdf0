//! Taking a backup, and going back to one. Each judge's records go back with the state, and the clouds do not.

use super::controller::Published;
use super::tally::{Excuse::NoBackupToGoBackTo, Situation::*};
use super::world::World;
use super::{host, machines, secrets, stacks, units};

pub struct Backup {
    host: host::Backup,
    machines: machines::Judge,
    stacks: stacks::Backup,
    units: units::Judge,
    secrets: secrets::Model,
    published: Published,
    was_restored: bool,
}

impl World {
    pub fn back_up(&mut self) {
        self.backups.push(Backup {
            host: self.host.back_up(),
            machines: self.machines.judge.clone(),
            stacks: self.stacks.back_up(&self.host.view()),
            units: self.units.judge.clone(),
            secrets: self.units.secrets.model.clone(),
            published: self.controller.published.clone(),
            was_restored: false,
        });
    }

    /// The backup may itself be of a history that was lost.
    pub fn go_back(&mut self, age: u8) {
        let (host, backups) = (&mut self.host, self.backups.iter_mut().rev());
        let backup = orchstate::testing::pick(backups, age);
        let Some(backup) = host.seen.needs(backup, NoBackupToGoBackTo) else {
            return;
        };
        host.seen.note(WentBackToABackup);
        (host.seen).note_if(
            std::mem::replace(&mut backup.was_restored, true),
            WentBackToOneBackupTwice,
        );
        host.go_back(&backup.host);
        self.leases.go_back();
        self.machines.go_back(host, backup.machines.clone());
        self.stacks.go_back(host, &backup.stacks);
        (self.units).go_back(host, backup.units.clone(), backup.secrets.clone());
        self.controller.go_back(host, &backup.published);
        self.replace_all_but_provisioners();
        self.repeat_reports();
    }
}
