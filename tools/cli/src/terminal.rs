//! Puts text on standard output: escaping, sizes, wrapping and JSON.

use std::borrow::Cow;
use std::io::{self, Write};

use anyhow::Result;
use serde::Serialize;

/// Whether a terminal would act on the character, or reorder the text around it.
fn is_active(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn replace<I: IntoIterator<Item = char>>(
    text: &str,
    unwanted: impl Fn(char) -> bool,
    spell: impl Fn(char) -> I,
) -> Cow<'_, str> {
    if !text.contains(&unwanted) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if unwanted(character) { safe.extend(spell(character)) } else { safe.push(character) }
    }
    safe.into()
}

/// Text from a file, made safe to print on one line.
pub fn escape(text: &str) -> Cow<'_, str> {
    replace(text, is_active, char::escape_default)
}

/// A message without its middle if it is long, as names from a file can make it.
pub fn shorten(message: &str) -> Cow<'_, str> {
    const KEPT: usize = 2000;
    if message.len() <= 3 * KEPT {
        return message.into();
    }
    let start = &message[..message.floor_char_boundary(KEPT)];
    let end = &message[message.ceil_char_boundary(message.len() - KEPT)..];
    format!("{start} [{} bytes left out] {end}", message.len() - start.len() - end.len()).into()
}

pub fn print(text: &str) -> Result<()> {
    Ok(io::stdout().write_all(text.as_bytes())?)
}

/// JSON itself requires escapes only below U+0020.
fn escape_json(json: &str) -> Cow<'_, str> {
    let spell = |character| format!("\\u{:04x}", character as u32).chars().collect::<Vec<_>>();
    replace(json, |character| character >= '\x7f' && is_active(character), spell)
}

pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(escape_json(&serde_json::to_string_pretty(value)?).into_owned() + "\n")
}

/// JSON without line breaks.
pub fn json_line(value: &impl Serialize) -> Result<String> {
    Ok(escape_json(&serde_json::to_string(value)?).into_owned())
}

/// The columns that output should stay within. A pipe has no limit, unless `COLUMNS` gives one.
pub fn width() -> usize {
    let chosen = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let measured = || console::Term::stdout().size_checked().map(|(_, columns)| columns.into());
    chosen.or_else(measured).unwrap_or(usize::MAX)
}

/// As `1 card` or `2 cards`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_message_keeps_its_ends() {
        let expected = format!("a{} [16004 bytes left out] {}z", "é".repeat(999), "é".repeat(999));
        assert_eq!(shorten(&format!("a{}z", "é".repeat(10_000))), expected);
    }

    #[test]
    fn only_what_a_terminal_acts_on_is_escaped() {
        assert_eq!(escape("f<'é'>(\"\\\")"), "f<'é'>(\"\\\")");
        assert_eq!(escape("a\x1b[2J\n\u{9b}\u{202e}"), r"a\u{1b}[2J\n\u{9b}\u{202e}");
    }
}
