//! Openraft's calls to a peer.

use std::io::{self, Read};
use std::time::Duration;

use openraft::errors::{NetworkError, RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::SnapshotOf;
use openraft::{RaftNetworkFactory, RaftNetworkV2};
use tokio::task::block_in_place;

use super::link::{Link, Network};
use super::protocol::{IMAGE_CHUNK_BYTES, Request, Response, within};
use crate::consensus::{Peer, Types, Vote};
use crate::encoding::invalid;
use crate::ids::NodeId;
use crate::problems::Subject;
use crate::store::Image;

/// Openraft makes three links to each peer: for entries, for heartbeats and for images. One kind of
/// traffic therefore never waits behind another.
impl RaftNetworkFactory<Types> for Network {
    type Network = Link;

    async fn new_client(&mut self, id: NodeId, peer: &Peer) -> Link {
        self.link(id, peer)
    }
}

impl RaftNetworkV2<Types> for Link {
    type SnapshotData = Image;

    async fn append_entries(
        &mut self,
        mut request: AppendEntriesRequest<Types>,
        option: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        // An append that is too long for its deadline would fail for ever, so each failure halves
        // the size of the next append. Raft resends the entries that are not acknowledged.
        request.entries.truncate(self.most_entries);
        let sent = request.entries.len();
        let (vote, previous) = (request.vote, request.prev_log_id);
        let has_acknowledged_previous = previous.is_some() && previous <= self.acknowledged(vote);
        let response = self.rpc(Request::Append(request), &option).await;
        if response.is_err() && sent > 0 {
            self.most_entries = sent.div_ceil(2);
        } else if sent == self.most_entries {
            self.most_entries += sent.div_ceil(4);
        }
        match response? {
            Response::Appended(result) => {
                let result = result.map_err(Into::into);
                match &result {
                    Ok(matched) => self.record_acknowledged(vote, *matched),
                    Err(AppendError::Conflict { .. }) if has_acknowledged_previous => {
                        self.record_reversion()
                    }
                    Err(_) => {}
                }
                Ok(result)
            }
            _ => Err(Unreachable::new(&wrong_answer()).into()),
        }
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        option: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ballot(Request::Vote(request), &option).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        option: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ballot(Request::PreVote(request), &option).await
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        option: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        match self.rpc(Request::HandOver(request), &option).await? {
            Response::HandedOver(response) => Ok(response),
            _ => Err(Unreachable::new(&wrong_answer()).into()),
        }
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        image: SnapshotOf<Types, Image>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        option: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let sent = tokio::select! {
            closed = cancel => return Err(closed.into()),
            sent = self.send_image(vote, image.snapshot, option.soft_ttl()) => sent,
        };
        self.record(Subject::Transfer, &sent);
        Ok(sent.map_err(|error| Unreachable::new(&error))?)
    }
}

impl Link {
    async fn rpc(
        &mut self,
        request: Request,
        option: &RPCOption,
    ) -> Result<Response, RPCError<Types>> {
        let response = self.call(&request, option.soft_ttl()).await;
        self.record(Subject::Link, &response);
        // Openraft backs off only from a peer that is unreachable. A call that timed out has waited
        // already.
        response.map_err(|error| match error.kind() {
            io::ErrorKind::TimedOut => NetworkError::new(&error).into(),
            _ => Unreachable::new(&error).into(),
        })
    }

    async fn ballot(
        &mut self,
        request: Request,
        option: &RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        match self.rpc(request, option).await? {
            Response::Voted(response) => Ok(response),
            _ => Err(Unreachable::new(&wrong_answer()).into()),
        }
    }

    /// Sends an image in chunks. `limit` applies to each exchange separately, so an image of any
    /// size reaches a peer that keeps answering.
    async fn send_image(
        &self,
        vote: Vote,
        image: Image,
        limit: Duration,
    ) -> io::Result<SnapshotResponse<Types>> {
        let (file, mut connection) = (image.into_file()?, self.connect(limit).await?);
        loop {
            let mut chunk = Vec::with_capacity(IMAGE_CHUNK_BYTES as usize);
            let request =
                match block_in_place(|| (&file).take(IMAGE_CHUNK_BYTES).read_to_end(&mut chunk))? {
                    0 => Request::Install {
                        vote,
                        answer_within: limit / 4,
                    },
                    _ => Request::ImageChunk(chunk.into()),
                };
            match within(limit, connection.ask(&request)).await? {
                Response::Pending => {}
                Response::Installed(response) => return Ok(response),
                _ => return Err(wrong_answer()),
            }
        }
    }
}

fn wrong_answer() -> io::Error {
    invalid("its answer does not fit the request")
}
