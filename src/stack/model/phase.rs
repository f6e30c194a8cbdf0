//! The state of a stack or a resource, such as `CREATE_COMPLETE`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use smol_str::SmolStr;

use crate::stack::StackError;

/// What was last done to a stack or a resource, and how far it got. It prints, parses and
/// serializes as Heat spells it.
///
/// ```
/// use orchstate::{Operation, Phase, Progress};
///
/// let phase: Phase = "DELETE_IN_PROGRESS".parse()?;
/// assert_eq!(phase, Phase::DELETE_IN_PROGRESS);
/// assert_eq!((phase.operation, phase.progress), (Operation::Delete, Progress::InProgress));
/// # Ok::<(), orchstate::StackError>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Phase {
    /// What was done, which Heat calls the action.
    pub operation: Operation,
    /// How far it got, which Heat calls the status.
    pub progress: Progress,
}

/// The first half of a [`Phase`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// A resource has a record, and nothing more yet.
    Init,
    /// It is made.
    Create,
    /// Its objects are looked up, for drift or for attributes, or an `external_id` is adopted.
    Check,
    /// It is brought in line with a new template.
    Update,
    /// A stack goes back to the last template that it reached.
    Rollback,
    /// It is removed.
    Delete,
}

/// The second half of a [`Phase`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Progress {
    /// It has begun. For a resource, an action is in flight.
    InProgress,
    /// It succeeded.
    Complete,
    /// It failed, timed out or was cancelled.
    Failed,
}

macro_rules! phases {
    ($($name:ident = $operation:ident $progress:ident,)*) => {
        impl Phase {
            $(
                #[doc = concat!("[`Operation::", stringify!($operation), "`] with ")]
                #[doc = concat!("[`Progress::", stringify!($progress), "`].")]
                pub const $name: Self = Operation::$operation.at(Progress::$progress);
            )*
        }
    };
}

phases! {
    INIT_COMPLETE = Init Complete,
    CREATE_IN_PROGRESS = Create InProgress,
    CREATE_COMPLETE = Create Complete,
    CREATE_FAILED = Create Failed,
    CHECK_IN_PROGRESS = Check InProgress,
    CHECK_COMPLETE = Check Complete,
    CHECK_FAILED = Check Failed,
    UPDATE_IN_PROGRESS = Update InProgress,
    UPDATE_COMPLETE = Update Complete,
    UPDATE_FAILED = Update Failed,
    ROLLBACK_IN_PROGRESS = Rollback InProgress,
    ROLLBACK_COMPLETE = Rollback Complete,
    ROLLBACK_FAILED = Rollback Failed,
    DELETE_IN_PROGRESS = Delete InProgress,
    DELETE_COMPLETE = Delete Complete,
    DELETE_FAILED = Delete Failed,
}

impl Phase {
    /// Whether the operation has begun and not ended.
    #[must_use]
    pub fn is_in_progress(self) -> bool {
        self.progress == Progress::InProgress
    }
}

impl Operation {
    pub(crate) const fn at(self, progress: Progress) -> Phase {
        let operation = self;
        Phase {
            operation,
            progress,
        }
    }
}

macro_rules! words {
    ($type:ident, $what:literal, $example:literal, $($variant:ident = $word:literal),*) => {
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $(Self::$variant => $word,)*
                })
            }
        }

        impl FromStr for $type {
            type Err = StackError;

            fn from_str(text: &str) -> Result<Self, StackError> {
                match text {
                    $($word => Ok(Self::$variant),)*
                    _ => Err(StackError::malformed($what, text, $example)),
                }
            }
        }
    };
}

words! {
    Operation, "operation", "a word such as CREATE",
    Init = "INIT", Create = "CREATE", Check = "CHECK",
    Update = "UPDATE", Rollback = "ROLLBACK", Delete = "DELETE"
}

words! {
    Progress, "progress", "IN_PROGRESS, COMPLETE or FAILED",
    InProgress = "IN_PROGRESS", Complete = "COMPLETE", Failed = "FAILED"
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (operation, progress) = (self.operation, self.progress);
        f.pad(&smol_str::format_smolstr!("{operation}_{progress}"))
    }
}

impl fmt::Debug for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Phase {
    type Err = StackError;

    fn from_str(text: &str) -> Result<Self, StackError> {
        let phase = text.split_once('_').and_then(|(operation, progress)| {
            Some(Operation::at(
                operation.parse().ok()?,
                progress.parse().ok()?,
            ))
        });
        phase.ok_or_else(|| StackError::malformed("state", text, "one such as CREATE_COMPLETE"))
    }
}

impl Serialize for Phase {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&smol_str::format_smolstr!("{self}"))
    }
}

impl<'de> Deserialize<'de> for Phase {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = SmolStr::deserialize(deserializer)?;
        text.parse().map_err(de::Error::custom)
    }
}
