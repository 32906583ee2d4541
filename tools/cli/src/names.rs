//! Demangles and matches the names of kernels.

pub use hsa_core::report::{demangle, demangle_counted};

/// Pieces of text that a name must contain in order.
pub struct Pattern<'a>(Vec<&'a str>);

impl<'a> Pattern<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(text.strip_suffix(".kd").unwrap_or(text).split('*').collect())
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().try_fold(name, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_its_pieces_in_order() {
        let name = "void saxpy<float>(float, float const*)";
        for pattern in ["", "saxpy", "sax*const", "*", name] {
            assert!(Pattern::new(pattern).matches(name), "{pattern}");
        }
        assert!(!Pattern::new("const*sax").matches(name));
    }
}
