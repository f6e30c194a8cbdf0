//! The ids of machines and of their instances.

use std::fmt::{self, Write};
use std::sync::Arc;

use smol_str::{SmolStr, SmolStrBuilder, format_smolstr};

use crate::store::View;
use crate::text::{Parse, Syntax, TextError, as_str, as_text, number};

/// How deeply containers may nest. An id includes all its ancestors, so the limit keeps ids small.
pub(super) const MAX_DEPTH: usize = 16;

/// A machine's id: `3`, or `3/lxd/0` for a container. No id is issued twice.
///
/// Ids sort by number, with each machine's containers straight after it.
///
/// ```
/// use orchstate::MachineId;
///
/// let container: MachineId = "2/lxd/0".parse()?;
/// assert_eq!(container.parent(), Some("2".parse()?));
/// assert!(container < "10".parse()?);
/// # Ok::<(), orchstate::FleetError>(())
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MachineId {
    root: u64,
    /// The type and number of each container, from the outermost in. The list is never empty.
    nesting: Option<Arc<[(SmolStr, u64)]>>,
}

impl MachineId {
    /// The counter that numbers top-level machines.
    pub(in crate::fleet) const COUNTER: &str = "machines";

    pub(super) const fn top_level(root: u64) -> Self {
        Self {
            root,
            nesting: None,
        }
    }

    fn new(root: u64, nesting: &[(SmolStr, u64)]) -> Self {
        let nesting = (!nesting.is_empty()).then(|| nesting.into());
        Self { root, nesting }
    }

    /// The id of a container in this machine, unless that would be nested too deep.
    pub(super) fn container(&self, kind: SmolStr, number: u64) -> Option<Self> {
        let nesting = [self.nesting(), &[(kind, number)]].concat();
        (nesting.len() <= MAX_DEPTH).then(|| Self::new(self.root, &nesting))
    }

    /// The machine that directly hosts this container.
    #[must_use]
    pub fn parent(&self) -> Option<Self> {
        let (_, outer) = self.nesting().split_last()?;
        Some(Self::new(self.root, outer))
    }

    /// The top-level machine that this machine is, or is nested in.
    pub(in crate::fleet) fn root(&self) -> Self {
        Self::top_level(self.root)
    }

    /// The type of a container, such as `lxd`.
    #[must_use]
    pub fn container_type(&self) -> Option<&str> {
        self.nesting().last().map(|(kind, _)| kind.as_str())
    }

    /// Whether this is `other`, or a container in it at any depth.
    pub(in crate::fleet) fn is_within(&self, other: &Self) -> bool {
        self.root == other.root && self.nesting().starts_with(other.nesting())
    }

    /// The counter that numbers this machine's containers of one type.
    pub(super) fn container_counter(&self, kind: &str) -> SmolStr {
        format_smolstr!("{}{kind}", self.counter_prefix())
    }

    /// The common prefix of the counters of this machine's containers, at any depth.
    pub(in crate::fleet) fn counter_prefix(&self) -> SmolStr {
        format_smolstr!("{}/{self}/", Self::COUNTER)
    }

    /// The machine whose containers a counter numbers.
    pub(in crate::fleet) fn of_counter(counter: &str) -> Option<Self> {
        let path = counter.strip_prefix(Self::COUNTER)?.strip_prefix('/')?;
        Self::read(path.rsplit_once('/')?.0)
    }

    pub(in crate::fleet) fn was_issued(&self, view: &View) -> bool {
        match self.parent().zip(self.nesting().last()) {
            Some((parent, (kind, number))) => {
                *number < view.issued(&parent.container_counter(kind))
            }
            None => self.root < view.issued(Self::COUNTER),
        }
    }

    fn nesting(&self) -> &[(SmolStr, u64)] {
        self.nesting.as_deref().unwrap_or_default()
    }

    fn read(text: &str) -> Option<Self> {
        let mut parts = text.split('/');
        let mut id = Self::top_level(number(parts.next()?)?);
        while let Some(kind) = parts.next() {
            let (kind, number) = (container_type(kind).ok()?, number(parts.next()?)?);
            id = id.container(kind, number)?;
        }
        Some(id)
    }
}

impl Parse for MachineId {
    fn parse(text: &str) -> Result<Self, TextError> {
        const SYNTAX: Syntax = Syntax {
            what: "machine id",
            expected: "a number without leading zeros, then /TYPE/NUMBER for each of at most 16 containers",
        };
        Self::read(text).ok_or_else(|| SYNTAX.refuse(text))
    }
}

impl fmt::Display for MachineId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = SmolStrBuilder::new();
        write!(text, "{}", self.root)?;
        for (kind, number) in self.nesting() {
            write!(text, "/{kind}/{number}")?;
        }
        f.pad(&text.finish())
    }
}

as_text!(MachineId);

pub(super) fn container_type(text: &str) -> Result<SmolStr, TextError> {
    const SYNTAX: Syntax = Syntax {
        what: "container type",
        expected: "lower-case letters",
    };
    SYNTAX.name(text, |text| text.bytes().all(|b| b.is_ascii_lowercase()))
}

/// The name that a cloud gives an instance: any text that is not empty.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InstanceId(SmolStr);

impl Parse for InstanceId {
    fn parse(text: &str) -> Result<Self, TextError> {
        if text.is_empty() {
            let what = "instance id";
            return Err(TextError::Empty { what });
        }
        Ok(Self(text.into()))
    }
}

as_str!(InstanceId);
as_text!(InstanceId);
