//! Settings of the whole model: its id, and how often its units run `update-status`.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, ToSmolStr};

use super::cascade::{Cascade, cloned_rows};
use super::hook::{Audience, Notice, Subject};
use super::{Agent, FleetError, Unit, UnitId};
use crate::Error;
use crate::rows::tables;
use crate::store::{Scale, Transaction, View};

/// The kind of the deadline at which a unit's `update-status` falls due. Its subject is the unit's
/// id.
pub(crate) const UPDATE_STATUS: &str = "update-status";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Model {
    id: Option<SmolStr>,
    update_status_period: Option<Duration>,
}

tables! {
    Model in "orchstate.model" by () = |_model| ();
}

impl Model {
    fn of(view: &View) -> Self {
        view.peek::<Self>(&())
            .map_or_else(Self::default, |model| Self::clone(model))
    }
}

/// # Model: id and update-status
impl Transaction<'_> {
    /// Returns the UUID by which charms tell this model from others. The first call generates the
    /// UUID, which then never changes.
    ///
    /// # Errors
    ///
    /// None are expected.
    pub fn model_id(&mut self) -> Result<String, Error> {
        let mut model = Model::of(self);
        let drawn = || uuid::Builder::from_random_bytes(self.secret_for("model")).into_uuid();
        let id = model
            .id
            .get_or_insert_with(|| drawn().to_smolstr())
            .to_string();
        self.write(model).map(|()| id)
    }

    /// Makes each Alive unit run `update-status` this long after its `start`, and after each
    /// `update-status`. `None`, the default, turns the hook off. A new period counts from now, and
    /// setting the same period again changes nothing. The host must run a [`Timer`](crate::Timer).
    ///
    /// # Errors
    ///
    /// [`FleetError::Empty`] for a period of zero.
    pub fn set_update_status_period(&mut self, period: Option<Duration>) -> Result<(), Error> {
        if period == Some(Duration::ZERO) {
            let what = "period for update-status";
            return Err(FleetError::Empty { what }.into());
        }
        if self.update_status_period() == period {
            return Ok(());
        }
        self.cascade(|tx| {
            let model = Model::of(tx);
            tx.write(Model {
                update_status_period: period,
                ..model
            })?;
            for unit in cloned_rows(tx.units()) {
                let notice = (Audience::Unit(unit.id().clone()), Subject::UpdateStatus);
                if period.is_none() {
                    tx.withdraw_notice(notice.0, notice.1)?;
                    tx.cancel_update_status(unit.id())?;
                } else if tx.peek::<Notice>(&notice).is_none() {
                    tx.schedule_update_status(unit.id())?;
                }
            }
            Ok(())
        })
    }

    /// Posts a unit's `update-status` notice when its deadline arrives.
    pub(crate) fn post_update_status(&mut self, subject: &str) -> Result<(), Error> {
        let unit = subject
            .parse()
            .ok()
            .filter(|unit| self.peek::<Unit>(unit).is_some());
        unit.map_or(Ok(()), |unit| {
            self.cascade(|tx| tx.post_notice(Audience::Unit(unit), Subject::UpdateStatus))
        })
    }
}

impl Cascade<'_, '_> {
    /// Sets the deadline for a unit's next `update-status`, if the unit has started and the model
    /// has a period.
    pub(super) fn schedule_update_status(&mut self, unit: &UnitId) -> Result<(), Error> {
        let has_started = |_: &_| {
            self.peek::<Agent>(unit)
                .is_some_and(|agent| agent.has_started())
        };
        let Some(period) = self.update_status_period().filter(has_started) else {
            return Ok(());
        };
        let end = self.time().after(Scale::Passed, period);
        self.set_due(UPDATE_STATUS, &unit.to_smolstr(), Some(end))
    }

    pub(super) fn cancel_update_status(&mut self, unit: &UnitId) -> Result<(), Error> {
        match self.has_dues() {
            true => self.set_due(UPDATE_STATUS, &unit.to_smolstr(), None),
            false => Ok(()),
        }
    }
}

/// # Model: update-status
impl View {
    /// How often units run `update-status`, if that has been
    /// [set](Transaction::set_update_status_period).
    #[must_use]
    pub fn update_status_period(&self) -> Option<Duration> {
        self.peek::<Model>(&())?.update_status_period
    }
}
