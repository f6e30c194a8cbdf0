//! Numbers as Python reads them from text.

/// Removes the underscores from a number. Returns `None` unless each is between two digits.
pub(super) fn without_underscores(text: &str) -> Option<String> {
    let is_digit = |character: char| character.is_ascii_digit();
    let mut neighbours = text.split('_').zip(text.split('_').skip(1));
    let are_between = neighbours.all(|(a, b)| a.ends_with(is_digit) && b.starts_with(is_digit));
    are_between.then(|| text.replace('_', ""))
}
