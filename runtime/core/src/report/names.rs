//! Names from code objects, as errors show them and as their source has them.

use std::borrow::Cow;
use std::collections::HashMap;

use super::demangle;
use crate::error::{Error, ErrorKind, Result};

/// A C++ template's name may have a mebibyte.
const MOST_CHARACTERS: usize = 200;

pub fn shortened(name: &str) -> Cow<'_, str> {
    match name.char_indices().nth(MOST_CHARACTERS) {
        Some((end, _)) => format!("{}... ({} bytes)", &name[..end], name.len()).into(),
        None => name.into(),
    }
}

/// The symbols of some kernels, by each form of their demangled names, without spaces.
pub struct SourceNames(HashMap<String, Vec<String>>);

impl SourceNames {
    pub fn of<'a>(symbols: impl Iterator<Item = &'a str>) -> Self {
        let mut names = HashMap::<_, Vec<_>>::new();
        for symbol in symbols {
            let whole = demangle(symbol);
            // Only a template's name starts with its result, which for a kernel is always this.
            let declared = whole.strip_prefix("void ").unwrap_or(&whole);
            let instance = without_last_brackets(declared, '(', ')');
            let mut forms =
                vec![&whole, declared, instance, without_last_brackets(instance, '<', '>')];
            forms.dedup();
            for form in forms {
                names.entry(form.replace(' ', "")).or_default().push(symbol.to_owned());
            }
        }
        Self(names)
    }

    /// It fails if several kernels fit.
    pub fn symbol(&self, name: &str) -> Result<Option<&str>> {
        match self.0.get(&name.replace(' ', "")).map(Vec::as_slice).unwrap_or_default() {
            all @ [first, second, ..] => {
                let [first, second] =
                    [first, second].map(|it| shortened(&demangle(it)).into_owned());
                let (count, name) = (all.len(), shortened(name));
                let cause =
                    format!("{count} kernels fit {name:?}, such as {first:?} and {second:?}");
                Err(Error::new(ErrorKind::NotFound, cause).advice("give more of the name"))
            }
            one => Ok(one.first().map(String::as_str)),
        }
    }
}

/// `name` up to the bracket that its last character closes, or else all of it.
fn without_last_brackets(name: &str, open: char, close: char) -> &str {
    let mut depth = 0;
    let opening = name.rmatch_indices([open, close]).find(|(_, bracket)| {
        depth += if bracket.starts_with(close) { 1 } else { -1 };
        depth == 0
    });
    opening.filter(|_| name.ends_with(close)).map_or(name, |(at, _)| &name[..at])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_is_found_by_each_form_of_its_name_that_fits_no_other() {
        let symbols = [
            "_Z5scaleIfEvPT_",
            "_Z5scaleIdEvPT_",
            "_ZN2ml3sumEPKfi",
            "_ZN4demo5saxpy17h0123456789abcdefE",
        ];
        let names = SourceNames::of(symbols.into_iter());
        for (name, position) in [
            ("void scale<float>(float*)", 0),
            ("scale<double>(double *)", 1),
            ("scale<double>", 1),
            ("ml::sum(float const*, int)", 2),
            ("ml::sum", 2),
            ("demo::saxpy", 3),
        ] {
            assert_eq!(names.symbol(name).unwrap(), Some(symbols[position]), "{name}");
        }
        assert_eq!(names.symbol("sum").unwrap(), None);
        let error = names.symbol("scale").unwrap_err().to_string();
        assert!(error.contains("2 kernels fit") && error.contains("scale<double>"), "{error}");
    }

    #[test]
    fn only_a_long_name_is_cut_and_between_characters() {
        let longest = "é".repeat(MOST_CHARACTERS);
        assert_eq!(shortened(&longest), longest);
        assert_eq!(shortened(&"é".repeat(1000)), format!("{longest}... (2000 bytes)"));
    }
}
