//! Spells out the names of C++ and Rust kernels.

use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, Symbol};

/// A short C++ symbol can expand without bound. Past this many bytes it stays mangled.
const LONGEST_NAME: usize = 64 << 10;

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LONGEST_NAME { Err(fmt::Error) } else { Ok(()) }
    }
}

/// The name as in the source, or the symbol itself if it is not one of C++ or Rust.
pub fn demangle(symbol: &str) -> String {
    demangle_counted(symbol).0
}

/// Also gives how many bytes were spelt out, which a name that stays mangled does not show.
pub fn demangle_counted(symbol: &str) -> (String, usize) {
    let mut name = Bounded(String::new());
    let written = match rustc_demangle::try_demangle(symbol) {
        Ok(parsed) => write!(name, "{parsed:#}").ok(),
        // Without the prefix it would read a name such as `f` as a type.
        Err(_) => (symbol.starts_with("_Z").then(|| Symbol::new(symbol).ok()).flatten())
            .and_then(|parsed| parsed.structured_demangle(&mut name, &DemangleOptions::new()).ok()),
    };
    let bytes = name.0.len();
    (written.map_or_else(|| symbol.to_owned(), |()| name.0), bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mangled_names_change() {
        assert_eq!(demangle("_Z5saxpyIfEvT_PKS0_"), "void saxpy<float>(float, float const*)");
        assert_eq!(demangle("_ZN4demo5saxpy17h0123456789abcdefE"), "demo::saxpy");
        assert_eq!(demangle("f"), "f");
        assert_eq!(demangle("_Zebra"), "_Zebra");
    }

    #[test]
    fn a_name_that_doubles_at_each_step_stays_mangled() {
        let step = |digit| format!("S_IS{digit}_S{digit}_E");
        let steps = |count| ('0'..='9').chain('A'..='Z').take(count).map(step).collect::<String>();
        assert!(demangle(&format!("_Z1f1pIiiE{}", steps(2))).starts_with("f(p<int, int>, p<p<"));
        let huge = format!("_Z1f1pIiiE{}", steps(36));
        assert_eq!(demangle(&huge), huge);
    }
}
