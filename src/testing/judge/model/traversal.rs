//! Identifies each run of a request or of a rollback, and says how far it has got.

/// One run of a request, or of its rollback.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Traversal {
    pub(crate) number: usize,
    /// The number of the request. A rollback has the number of the request that it undoes.
    pub(crate) request: usize,
    pub(crate) direction: Direction,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Direction {
    #[default]
    Forward,
    /// The rollback of a request that did not reach its template.
    Back,
    /// The rollback of a request that may have reached its template.
    BackFromReached,
}

/// How far a traversal is known to have got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    #[default]
    NotYet,
    /// Every object is in place.
    Possibly,
    /// The engine has also begun to clean up.
    Surely,
    Complete,
}

impl Traversal {
    pub(crate) fn next_request(self) -> Self {
        Self {
            number: self.number + 1,
            request: self.request + 1,
            direction: Direction::Forward,
        }
    }
}
