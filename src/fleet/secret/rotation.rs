//! Rotation policies, and the calendar arithmetic that they need.

use std::time::Duration;

use crate::store::Timestamp;
use crate::text::worded_enum;

worded_enum! {
    /// How often a secret's owner runs `secret-rotate`. Months are those of the calendar, in UTC.
    #[non_exhaustive]
    #[derive(Default)]
    Rotation, "rotation policy" {
        /// Never.
        #[default]
        Never = "never",
        /// Every hour.
        Hourly = "hourly",
        /// Every day.
        Daily = "daily",
        /// Every seven days.
        Weekly = "weekly",
        /// Every month.
        Monthly = "monthly",
        /// Every three months.
        Quarterly = "quarterly",
        /// Every twelve months.
        Yearly = "yearly",
    }
}

impl Rotation {
    /// The time one period after `time`. Returns `None` for `Never`, or if the time is out of
    /// range.
    pub(super) fn after(self, time: Timestamp) -> Option<Timestamp> {
        let hours = |hours| Some(time + Duration::from_hours(hours));
        let later = match self {
            Self::Never => None,
            Self::Hourly => hours(1),
            Self::Daily => hours(24),
            Self::Weekly => hours(7 * 24),
            Self::Monthly => months_after(time, 1),
            Self::Quarterly => months_after(time, 3),
            Self::Yearly => months_after(time, 12),
        };
        later.filter(|later| *later > time)
    }
}

/// The same day and time in a later month, or the last day of that month if it is too short.
fn months_after(time: Timestamp, months: u32) -> Option<Timestamp> {
    let text = time.to_string();
    let number = |digits: std::ops::Range<usize>| text.get(digits)?.parse::<u32>().ok();
    let (month, clock) = (
        number(0..4)? * 12 + number(5..7)? - 1 + months,
        text.get(10..)?,
    );
    let on = |day| {
        format!("{}-{:02}-{day:02}{clock}", month / 12, month % 12 + 1)
            .parse()
            .ok()
    };
    (1..=number(8..10)?).rev().find_map(on)
}
