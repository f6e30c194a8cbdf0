//! The versions of a program and of its data.

use orchstate::View;

/// The numbers of the last migration that this program has, and of the last that has run.
#[derive(Clone, Copy)]
pub(crate) struct Versions {
    pub(crate) program: u32,
    pub(crate) data: u32,
}

impl Versions {
    pub(crate) fn of(_view: &View) -> Self {
        Self {
            program: 0,
            data: 0,
        }
    }
}
