//! Constructors for the errors that many operations share, and conversions from parsing errors.

use super::FleetError;
use crate::fleet::{
    ApplicationName, EndpointId, Entity, HookId, InstanceId, Job, Label, Life, MachineId,
    OptionType, PortRange, Protocol, RelationId, UnitId,
};
use crate::text::{TextError, from_str};

impl FleetError {
    pub(in crate::fleet) fn subordinate(request: &'static str, entity: impl Into<Entity>) -> Self {
        let entity = entity.into();
        Self::Subordinate { request, entity }
    }

    pub(in crate::fleet) fn not_found(entity: impl Into<Entity>) -> Self {
        let entity = entity.into();
        Self::NotFound { entity }
    }

    pub(in crate::fleet) fn invalid_status(
        entity: impl Into<Entity>,
        status: &'static str,
        reason: &'static str,
    ) -> Self {
        Self::InvalidStatus {
            entity: entity.into(),
            status,
            reason,
        }
    }
}

impl Life {
    pub(in crate::fleet) fn require_alive(
        self,
        request: &'static str,
        entity: impl Into<Entity>,
    ) -> Result<(), FleetError> {
        if self.is_alive() {
            return Ok(());
        }
        let entity = entity.into();
        Err(FleetError::NotAlive { request, entity })
    }
}

impl From<TextError> for FleetError {
    fn from(error: TextError) -> Self {
        match error {
            TextError::Empty { what } => Self::Empty { what },
            TextError::TooLong {
                what,
                length,
                limit,
            } => Self::TooLong {
                what,
                length,
                limit,
            },
            TextError::Malformed {
                what,
                text,
                expected,
            } => Self::Malformed {
                what,
                text,
                expected,
            },
        }
    }
}

from_str!(FleetError: ApplicationName, EndpointId, HookId, InstanceId, MachineId, RelationId, UnitId);
from_str!(FleetError: Job, Label, Life, OptionType, PortRange, Protocol);
