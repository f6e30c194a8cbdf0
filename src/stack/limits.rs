//! How large a stack may grow, and how much history is kept.

use super::data::MAX_DEPTH;

/// The limits of every stack in a state, set with
/// [`StateBuilder::stack_limits`](crate::StateBuilder::stack_limits).
///
/// ```
/// use orchstate::{ResourceSpec, StackLimits, StackSpec, State, Template};
///
/// let state = State::builder().stack_limits(StackLimits::new().resources(1)).build()?;
/// let template = Template::new()
///     .resource("a", ResourceSpec::new("Server"))
///     .resource("b", ResourceSpec::new("Server"));
/// let refused = state.transact(|tx| tx.create_stack("web", StackSpec::new(template)));
/// assert_eq!(
///     refused.unwrap_err().to_string(),
///     "invalid template: it has 2 resources, and the limit is 1",
/// );
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct StackLimits {
    pub(crate) resources: usize,
    pub(crate) nesting: usize,
    pub(crate) depth: usize,
    pub(crate) template_bytes: usize,
    pub(crate) filled_bytes: usize,
    pub(crate) events: u64,
    pub(crate) deleted_stacks: u64,
}

impl StackLimits {
    /// The default limits.
    pub const fn new() -> Self {
        Self {
            resources: 100_000,
            nesting: 16,
            depth: 128,
            template_bytes: 1 << 30,
            filled_bytes: 256 << 20,
            events: 1000,
            deleted_stacks: 1000,
        }
    }

    /// How many resources a stack may have, including those of its nested stacks. The default is
    /// 100,000.
    pub const fn resources(mut self, resources: usize) -> Self {
        self.resources = resources;
        self
    }

    /// How deep stacks may be nested. A group is one level. The default is 16, and anything above
    /// 64 counts as 64.
    pub const fn nesting(mut self, levels: usize) -> Self {
        self.nesting = if levels < 64 { levels } else { 64 };
        self
    }

    /// How many events a tree with this many records keeps.
    pub(crate) fn events_for(self, records: u64) -> u64 {
        self.events.saturating_mul(records.div_ceil(250).max(1))
    }

    pub(crate) const fn with_most_depth(self) -> Self {
        self.depth(MAX_DEPTH)
    }

    /// How deep lists and maps may nest in a property, parameter, attribute or output. The
    /// default is 128. Anything above 200 counts as 200, so that every row can be encoded.
    pub const fn depth(mut self, depth: usize) -> Self {
        self.depth = if depth < MAX_DEPTH { depth } else { MAX_DEPTH };
        self
    }

    /// Roughly how much memory a tree's templates and files may take. This counts expanded aliases,
    /// the results of functions, and every copy made on the way to the journal. The default is 1
    /// GiB, which is about 200 MB of text, or half of that in a root
    /// template, which is stored twice. To read a larger template, use
    /// [`Template::deserialize_within`](crate::Template::deserialize_within).
    pub const fn template_bytes(mut self, bytes: usize) -> Self {
        self.template_bytes = bytes;
        self
    }

    /// Roughly how much memory references may fill in: parameters across one template, and
    /// attributes in one resource or output. The limit keeps a small template that repeats a large
    /// value from exhausting memory. The default is 256 MiB.
    pub const fn filled_bytes(mut self, bytes: usize) -> Self {
        self.filled_bytes = bytes;
        self
    }

    /// How many of a tree's newest events are kept per 250 resources, rounding the resources up.
    /// The default is 1,000.
    pub const fn events(mut self, events: u64) -> Self {
        self.events = events;
        self
    }

    /// How many of the most recently deleted stacks stay readable. The default is 1,000.
    pub const fn deleted_stacks(mut self, stacks: u64) -> Self {
        self.deleted_stacks = stacks;
        self
    }
}

impl Default for StackLimits {
    fn default() -> Self {
        Self::new()
    }
}
