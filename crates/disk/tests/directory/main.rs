//! A directory on a disk that works. `src/faults` has the tests in which the disk fails.
#![cfg(unix)]

mod backups;
mod damage;
mod migrations;
mod running;
mod support;

use orchstate_disk::Directory;
