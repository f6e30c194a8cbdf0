//! The messages between nodes. A connection begins with a greeting, and then carries one request at
//! a time.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use openraft::raft::{
    AppendEntriesRequest, SnapshotResponse, StreamAppendError, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use orchstate::store::SchemaVersion;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio_util::codec::{Framed, LengthDelimitedCodec};

use crate::consensus::{LogId, Types, Vote};
use crate::encoding::{decode, encode};
use crate::ids::{ClusterId, DirectoryId, NodeId};
use crate::security::Channel;

pub(super) const PROTOCOL: u32 = 1;
pub(super) const IMAGE_CHUNK_BYTES: u64 = 256 << 10;
/// The greatest length of a frame. A frame that states a greater length is not read, and ends its
/// connection.
const FRAME_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Hello {
    pub(super) protocol: u32,
    pub(super) cluster: ClusterId,
    pub(super) to: NodeId,
    /// The receiver's directory, as the membership records it. This is `None` while a leader is
    /// adding the node.
    pub(super) directory: Option<DirectoryId>,
}

/// The answer to a greeting that is accepted.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Welcome {
    pub(crate) directory: DirectoryId,
    /// The number of the last migration that the node's program has.
    pub(crate) version: SchemaVersion,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    HandOver(TransferLeaderRequest<Types>),
    /// The next bytes of an image. A connection carries at most one image.
    ImageChunk(Bytes),
    /// Installs the image. The leader repeats this for as long as the answer is `Pending`.
    Install {
        vote: Vote,
        answer_within: Duration,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) enum Response {
    Appended(Result<Option<LogId>, StreamAppendError<Types>>),
    Voted(VoteResponse<Types>),
    HandedOver(TransferLeaderResponse<Types>),
    Pending,
    Installed(SnapshotResponse<Types>),
}

/// A response or a refusal. A refusal is a sentence about the refusing node, and ends the
/// connection.
pub(super) type Answer<T> = Result<T, String>;

pub(super) struct Connection(Framed<Box<dyn Channel>, LengthDelimitedCodec>);

impl Connection {
    pub(super) fn new(channel: Box<dyn Channel>) -> Self {
        let mut frames = LengthDelimitedCodec::builder();
        Self(frames.max_frame_length(FRAME_BYTES).new_framed(channel))
    }

    pub(super) async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.0.send(Bytes::from(encode(message)?)).await
    }

    pub(super) async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let closed = || io::Error::new(io::ErrorKind::UnexpectedEof, "it closed the connection");
        decode(&self.0.next().await.ok_or_else(closed)??)
    }

    pub(super) async fn ask<T: DeserializeOwned>(
        &mut self,
        question: &impl Serialize,
    ) -> io::Result<T> {
        self.send(question).await?;
        (self.receive::<Answer<T>>().await?).map_err(io::Error::other)
    }
}

pub(super) async fn within<T>(
    limit: Duration,
    exchange: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let late = |_| {
        let reason = format!("it did not answer within {limit:?}");
        io::Error::new(io::ErrorKind::TimedOut, reason)
    };
    tokio::time::timeout(limit, exchange).await.map_err(late)?
}
