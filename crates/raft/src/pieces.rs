//! Cutting a batch of commits into small entries, and joining the entries into a batch again.
//!
//! An entry is small however large its commit is, so every append fits its frame and its deadline.

use std::{fmt, mem};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

const PIECE_BYTES: usize = 64 << 10;

/// A slice of a batch of encoded change sets. The change sets are decoded only when they are
/// applied, so a node that cannot read them stops at that entry and reports why.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Piece {
    /// The number of the batch. A leader appends a blank entry before it uses a number again.
    batch: u64,
    offset: u64,
    is_last: bool,
    bytes: Bytes,
}

impl Piece {
    pub(crate) fn cut(batch: u64, mut rest: Bytes) -> Vec<Self> {
        let (mut pieces, total) = (Vec::new(), rest.len());
        while !rest.is_empty() {
            let offset = (total - rest.len()) as u64;
            let bytes = rest.split_to(PIECE_BYTES.min(rest.len()));
            pieces.push(Self {
                batch,
                offset,
                is_last: rest.is_empty(),
                bytes,
            });
        }
        pieces
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }
}

/// Omits the bytes, which hold secrets.
impl fmt::Display for Piece {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes of batch {}", self.len(), self.batch)
    }
}

impl fmt::Debug for Piece {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Collects the pieces of a batch until the last piece arrives.
#[derive(Default)]
pub(crate) struct Joiner {
    batch: u64,
    bytes: Vec<u8>,
}

pub(crate) enum Joined {
    Whole(Bytes),
    Unfinished,
    /// An earlier piece is missing, so the batch is dropped.
    Broken,
}

impl Joiner {
    pub(crate) fn push(&mut self, piece: Piece) -> Joined {
        let mut joined = mem::take(self);
        if piece.offset == 0 {
            if piece.is_last {
                return Joined::Whole(piece.bytes);
            }
            joined.batch = piece.batch;
            joined.bytes.clear();
        } else if (piece.batch, piece.offset) != (joined.batch, joined.bytes.len() as u64) {
            return Joined::Broken;
        }
        joined.bytes.extend_from_slice(&piece.bytes);
        if piece.is_last {
            return Joined::Whole(joined.bytes.into());
        }
        *self = joined;
        Joined::Unfinished
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }
}
