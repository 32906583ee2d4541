//! Names from code objects, as errors show them.

use std::borrow::Cow;

/// A C++ template's name may have a mebibyte.
const MOST_CHARACTERS: usize = 200;

pub(crate) fn shortened(name: &str) -> Cow<'_, str> {
    match name.char_indices().nth(MOST_CHARACTERS) {
        Some((end, _)) => format!("{}... ({} bytes)", &name[..end], name.len()).into(),
        None => name.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_name_is_cut_and_between_characters() {
        let longest = "é".repeat(MOST_CHARACTERS);
        assert_eq!(shortened(&longest), longest);
        assert_eq!(shortened(&"é".repeat(1000)), format!("{longest}... (2000 bytes)"));
    }
}
