//! Strategies for faults and crashes.

use proptest::prelude::*;

use crate::testing::{Crash, Fault, Tear};

/// A fault for one call to a service.
pub fn fault() -> impl Strategy<Value = Fault> {
    prop_oneof![
        2 => Just(Fault::Fails),
        2 => Just(Fault::FailsHalfway),
        1 => Just(Fault::Busy),
        1 => (1..90_u8).prop_map(Fault::Slow),
        2 => Just(Fault::Silent),
        1 => Just(Fault::Lost),
    ]
}

/// A power cut within the next few commits.
pub fn crash() -> impl Strategy<Value = Crash> {
    let tear = prop_oneof![
        1 => Just(Tear::Nothing),
        2 => Just(Tear::Whole),
        1 => (1..=255_u8).prop_map(Tear::Part),
    ];
    (0..6_u8, tear).prop_map(|(after, tear)| Crash { after, tear })
}
