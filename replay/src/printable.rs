//! Text from outside, made safe for a terminal.

use std::borrow::Cow;

/// The text with its control characters spelt out, as `\u{1b}`, apart from tabs and line breaks. Names of
/// files and symbols come from outside, and a terminal would obey an escape code in one.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_code = |character: char| character.is_control() && !matches!(character, '\t' | '\n');
    if !text.contains(is_code) {
        return text.into();
    }
    let mut shown = String::new();
    for character in text.chars() {
        if is_code(character) { shown.extend(character.escape_default()) } else { shown.push(character) }
    }
    shown.into()
}
