//! A `State` as Raft's state machine. An entry is a batch of change sets, and a snapshot is an image.

use std::sync::Arc;
use std::{fmt, io};

use futures::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{EmptyNode, EntryPayload, RaftSnapshotBuilder, StoredMembership};
use orchstate::{ChangeSet, Error, Snapshot, State, StoreError};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

openraft::declare_raft_types!(pub Types: D = Proposal, R = Verdict, Node = EmptyNode);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proposal(pub Vec<ChangeSet>);

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} change sets", self.0.len())
    }
}

/// Whether all of an entry took effect, or else why not.
pub type Verdict = Result<(), String>;
pub type Image = SnapshotOf<Types, Arc<[u8]>>;

/// The newest image. A real host stores it durably, since Raft purges the entries that it covers.
pub type ImageStore = Arc<Mutex<Option<Image>>>;

pub struct Replica {
    state: State,
    applied: SnapshotMetaOf<Types>,
    image: ImageStore,
}

impl Replica {
    /// Restores the stored image. Raft then applies the committed entries that follow it.
    pub async fn recover(state: State, image: ImageStore) -> io::Result<Self> {
        let (stored, applied) = (image.lock().await.clone(), Default::default());
        let mut replica = Self {
            state,
            applied,
            image,
        };
        if let Some(Image { meta, snapshot }) = stored {
            replica.install_snapshot(&meta, snapshot).await?;
        }
        Ok(replica)
    }

    fn apply_changes(&self, changes: &ChangeSet) -> io::Result<Verdict> {
        match self.state.apply(changes) {
            Ok(_) | Err(Error::Store(StoreError::AlreadyApplied { .. })) => Ok(Ok(())),
            // It was prepared on another position. Every node refuses it alike.
            Err(Error::Store(
                refusal @ (StoreError::Stale { .. }
                | StoreError::Gap { .. }
                | StoreError::Diverged { .. }),
            )) => Ok(Err(refusal.to_string())),
            // Other nodes may take what this one cannot, so it must stop rather than go on.
            Err(error) => Err(io::Error::other(error)),
        }
    }
}

impl RaftStateMachine<Types> for Replica {
    type SnapshotData = Arc<[u8]>;
    type SnapshotBuilder = ImageBuilder;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        let applied = self.applied.clone();
        Ok((applied.last_log_id, applied.last_membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            let mut verdict = Ok(());
            match entry.payload {
                EntryPayload::Blank => {}
                EntryPayload::Normal(Proposal(batch)) => {
                    for changes in &batch {
                        verdict = verdict.and(self.apply_changes(changes)?);
                    }
                }
                EntryPayload::Membership(nodes) => {
                    self.applied.last_membership = StoredMembership::new(Some(entry.log_id), nodes);
                }
            }
            self.applied.last_log_id = Some(entry.log_id);
            if let Some(responder) = responder {
                responder.send(verdict);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> ImageBuilder {
        ImageBuilder {
            snapshot: self.state.snapshot(),
            meta: self.applied.clone(),
            image: Arc::clone(&self.image),
        }
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMetaOf<Types>,
        snapshot: Arc<[u8]>,
    ) -> io::Result<()> {
        self.state.restore(&*snapshot).map_err(io::Error::other)?;
        self.applied = meta.clone();
        let meta = meta.clone();
        *self.image.lock().await = Some(Image { meta, snapshot });
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Image>> {
        Ok(self.image.lock().await.clone())
    }
}

/// Encodes a snapshot while later entries are being applied.
pub struct ImageBuilder {
    snapshot: Snapshot,
    meta: SnapshotMetaOf<Types>,
    image: ImageStore,
}

impl RaftSnapshotBuilder<Types> for ImageBuilder {
    type SnapshotData = Arc<[u8]>;

    async fn build_snapshot(&mut self) -> io::Result<Image> {
        let (snapshot, mut bytes) = (self.snapshot.clone(), Vec::new());
        let encode = move || snapshot.write_image(&mut bytes).map(|()| bytes);
        let bytes = tokio::task::spawn_blocking(encode)
            .await?
            .map_err(io::Error::other)?;
        let (meta, snapshot) = (self.meta.clone(), bytes.into());
        let built = Image { meta, snapshot };
        // A newer image may have been installed meanwhile.
        let mut kept = self.image.lock().await;
        if (kept.as_ref()).is_none_or(|kept| kept.meta.last_log_id < built.meta.last_log_id) {
            *kept = Some(built.clone());
        }
        Ok(built)
    }
}
