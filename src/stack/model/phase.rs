//! The state of a stack or a resource, such as `CREATE_COMPLETE`.

use std::fmt;

use crate::text::{Parse, Syntax, TextError, serde_as_text, worded_enum};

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

worded_enum! {
    /// What was done: the first half of a [`Phase`].
    #[non_exhaustive]
    Operation, "operation" {
        /// The resource has a record, but no action on it has started.
        Init = "INIT",
        /// The stack or resource is created.
        Create = "CREATE",
        /// Objects are looked up for drift or for attributes, or an `external_id` is adopted.
        Check = "CHECK",
        /// The stack or resource is changed to match a new template.
        Update = "UPDATE",
        /// A stack goes back to the last template that it reached.
        Rollback = "ROLLBACK",
        /// The stack or resource is removed.
        Delete = "DELETE",
    }
}

worded_enum! {
    /// How far the operation got: the second half of a [`Phase`].
    Progress, "progress" {
        /// The operation has begun. For a resource, an action is in flight.
        InProgress = "IN_PROGRESS",
        /// The operation succeeded.
        Complete = "COMPLETE",
        /// The operation failed, timed out or was cancelled.
        Failed = "FAILED",
    }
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

        impl fmt::Display for Phase {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match *self {
                    $(Self::$name => f.pad(stringify!($name)),)*
                    Self { operation, progress } => f.pad(&format!("{operation}_{progress}")),
                }
            }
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
        Phase {
            operation: self,
            progress,
        }
    }
}

impl fmt::Debug for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Parse for Phase {
    fn parse(text: &str) -> Result<Self, TextError> {
        let (what, expected) = ("state", "one such as CREATE_COMPLETE");
        let phase = text.split_once('_').and_then(|(operation, progress)| {
            let operation = Operation::parse(operation).ok()?;
            Some(operation.at(Progress::parse(progress).ok()?))
        });
        phase.ok_or_else(|| Syntax { what, expected }.refuse(text))
    }
}

serde_as_text!(Phase);
