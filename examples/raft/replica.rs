//! A `State` as Raft's state machine. An entry is a change set, and a snapshot is an image.

use std::io;
use std::sync::Arc;

use futures::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{EmptyNode, EntryPayload, RaftSnapshotBuilder, StoredMembership};
use orchstate::{ChangeSet, Error, Snapshot, State, StoreError};
use parking_lot::Mutex;

openraft::declare_raft_types!(pub Types: D = ChangeSet, R = Verdict, Node = EmptyNode);

/// Whether an entry took effect, or else why not.
pub type Verdict = Result<(), String>;
pub type Image = SnapshotOf<Types, Arc<[u8]>>;

pub struct Replica {
    state: State,
    applied: SnapshotMetaOf<Types>,
    /// A real host stores this durably, since Raft purges the entries that it covers.
    image: Arc<Mutex<Option<Image>>>,
}

impl Replica {
    pub fn new(state: State) -> Self {
        Self {
            state,
            applied: Default::default(),
            image: Arc::default(),
        }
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
                EntryPayload::Normal(changes) => verdict = self.apply_changes(&changes)?,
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
        *self.image.lock() = Some(Image { meta, snapshot });
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Image>> {
        Ok(self.image.lock().clone())
    }
}

/// Encodes a snapshot while later entries are being applied.
pub struct ImageBuilder {
    snapshot: Snapshot,
    meta: SnapshotMetaOf<Types>,
    image: Arc<Mutex<Option<Image>>>,
}

impl RaftSnapshotBuilder<Types> for ImageBuilder {
    type SnapshotData = Arc<[u8]>;

    async fn build_snapshot(&mut self) -> io::Result<Image> {
        let mut bytes = Vec::new();
        (self.snapshot.write_image(&mut bytes)).map_err(io::Error::other)?;
        let (meta, snapshot) = (self.meta.clone(), bytes.into());
        let built = Image { meta, snapshot };
        // A newer image may have been installed meanwhile.
        let mut kept = self.image.lock();
        if (kept.as_ref()).is_none_or(|kept| kept.meta.last_log_id < built.meta.last_log_id) {
            *kept = Some(built.clone());
        }
        Ok(built)
    }
}
