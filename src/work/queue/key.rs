//! A key of any type, as it is stored.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use crate::store::{Key, read_value, write_queue_key};
use crate::work::WorkError;

/// An encoded key. Keys are stored as bytes so that all queues can share one table, and a state can
/// load a queue that it does not know.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct KeyBytes(SmallVec<[u8; 16]>);

impl KeyBytes {
    /// Encodes a key. `name` is the queue's name, for the error message.
    pub(in crate::work) fn of<K>(key: &K, name: &str) -> Result<Self, WorkError>
    where
        K: Key + Serialize + DeserializeOwned,
    {
        let mut bytes = Vec::with_capacity(32);
        // Equal keys may serialize differently. Encode the decoded key, since that is the key a
        // worker receives.
        let written = write_queue_key(&mut bytes, key).and_then(|read_back| {
            bytes.clear();
            write_queue_key(&mut bytes, &read_back)
        });
        match written {
            Ok(_) => Ok(Self(SmallVec::from_slice(&bytes))),
            Err(reason) => Err(WorkError::UnencodableKey {
                name: name.into(),
                key: format!("{key:?}"),
                reason,
            }),
        }
    }

    pub(in crate::work) fn read<K: DeserializeOwned>(&self) -> Result<K, WorkError> {
        let unreadable = |reason| WorkError::refused(format!("its key cannot be read: {reason}"));
        read_value(&self.0).map_err(unreadable)
    }

    pub(super) fn as_slice(&self) -> &[u8] {
        &self.0
    }
}

/// Copies the slice at once. A derived `Clone` would copy byte by byte.
impl Clone for KeyBytes {
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
    }
}

impl Serialize for KeyBytes {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for KeyBytes {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(from).map(|bytes| Self(SmallVec::from_slice(bytes)))
    }
}
