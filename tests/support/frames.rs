//! The stored format, written again from `docs/format.md`, to make bytes that the crate would not.
#![allow(dead_code, reason = "each test binary uses a part")]

use serde::Serialize;
use serde_bytes::Bytes;

pub const HEADER: usize = 24;
pub const CHANGE_SET: u16 = 1;
pub const IMAGE: u16 = 2;

pub fn split(mut bytes: &[u8]) -> Vec<Vec<u8>> {
    let mut frames = Vec::new();
    while !bytes.is_empty() {
        let length = u64::from_le_bytes(bytes[8..16].try_into().unwrap()) as usize;
        frames.push(bytes.split_off(..HEADER + length).unwrap().to_vec());
    }
    frames
}

/// Makes both checksums right again.
pub fn seal(frame: &mut [u8]) {
    let checksum = crc32fast::hash(&frame[HEADER..]);
    frame[16..20].copy_from_slice(&checksum.to_le_bytes());
    let checksum = crc32fast::hash(&frame[..20]);
    frame[20..HEADER].copy_from_slice(&checksum.to_le_bytes());
}

pub fn frame(kind: u16, payload: &[u8]) -> Vec<u8> {
    let (kind, length) = (kind.to_le_bytes(), (payload.len() as u64).to_le_bytes());
    let mut frame = [b"ORCH\x01\0", &kind[..], &length, &[0; 8], payload].concat();
    seal(&mut frame);
    frame
}

pub fn pack(value: impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(&value).unwrap()
}

/// A row that revision 1 created.
pub fn row(key: u16, record: &[u8]) -> Vec<u8> {
    [&pack(key), &pack((1, 1)), record].concat()
}

/// A first commit of one section.
pub fn change_set(table: &str, count: u64, rows: &[u8]) -> Vec<u8> {
    let section = (table, count, Bytes::new(rows));
    frame(CHANGE_SET, &pack((1, (7, 7), (0, 0), [section])))
}

/// An image of one section.
pub fn image(revision: u64, table: &str, count: u64, rows: &[u8]) -> Vec<u8> {
    let section = (table, count, Bytes::new(rows));
    let first = pack((revision, (7, 7), 0, section));
    let last = pack((revision, (7, 7), 1, ()));
    [frame(IMAGE, &first), frame(IMAGE, &last)].concat()
}

/// An image that has lost the rows of one table.
pub fn without_table(image: &[u8], table: &str) -> Vec<u8> {
    type Part = (
        u64,
        (u64, u64),
        u64,
        Option<(String, u64, serde_bytes::ByteBuf, u8)>,
    );
    let frames = split(image);
    let parts = frames
        .iter()
        .map(|it| rmp_serde::from_slice::<Part>(&it[HEADER..]).unwrap());
    let kept = parts.filter(|part| part.3.as_ref().is_none_or(|section| section.0 != table));
    let renumbered = kept
        .zip(0..)
        .map(|((revision, stamp, _, section), n)| (revision, stamp, n, section));
    renumbered
        .flat_map(|part: Part| frame(IMAGE, &pack(part)))
        .collect()
}
