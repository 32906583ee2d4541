//! Turns names from code objects into Rust identifiers, each of which is given out once.

use std::collections::{HashMap, HashSet};

const KEYWORDS: &str = "abstract as async await become box break const continue do dyn else enum \
    extern false final fn for gen if impl in let loop macro match mod move mut override priv pub ref \
    return static struct trait true try type typeof unsafe unsized use virtual where while yield";
/// Not even `r#` makes identifiers of these.
const FORBIDDEN: [&str; 5] = ["_", "crate", "self", "Self", "super"];

/// The identifiers of one module, struct or enum.
pub(crate) struct Scope(HashSet<String>);

/// An identifier stays as it is. Anything else becomes its words, joined by underscores.
fn words(text: &str) -> String {
    let name = match text.chars().all(unicode_ident::is_xid_continue) {
        true => text.to_owned(),
        false => {
            let text = text.replace('*', " ptr ").replace('-', " minus ");
            let words = text.split(|it| !unicode_ident::is_xid_continue(it));
            let words = words.map(|word| word.trim_matches('_')).filter(|word| !word.is_empty());
            words.collect::<Vec<_>>().join("_")
        }
    };
    match name.starts_with(|first| first == '_' || unicode_ident::is_xid_start(first)) {
        true => name,
        false => format!("_{name}"),
    }
}

impl Scope {
    pub fn without<'a>(reserved: impl IntoIterator<Item = &'a str>) -> Self {
        Self(reserved.into_iter().chain(FORBIDDEN).map(str::to_owned).collect())
    }

    /// Appends underscores until the name is free.
    pub fn claim(&mut self, text: &str) -> String {
        let mut name = words(text);
        while !self.0.insert(name.clone()) {
            name.push('_');
        }
        match KEYWORDS.split(' ').any(|keyword| keyword == name) {
            true => format!("r#{name}"),
            false => name,
        }
    }

    /// Gives each item the first of its choices that no other has in the same place, or its last.
    ///
    /// So a name never passes silently to another item: rivals for it all get longer ones.
    pub fn claim_each<const N: usize>(&mut self, items: &[[String; N]]) -> Vec<String> {
        let mut wishes = HashMap::<_, usize>::new();
        for (place, choice) in items.iter().flat_map(|choices| choices.iter().enumerate()) {
            *wishes.entry((place, words(choice))).or_default() += 1;
        }
        let mut claim = |choices: &[String; N]| {
            let place = (0..N).find(|&place| wishes[&(place, words(&choices[place]))] == 1);
            self.claim(&choices[place.unwrap_or(N - 1)])
        };
        items.iter().map(&mut claim).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_becomes_an_identifier_of_its_own() {
        let mut scope = Scope::without(["u8"]);
        for (text, name) in [
            ("__my_kernel", "__my_kernel"),
            ("größe", "größe"),
            ("ns::scale<__half, -4, const float *>", "ns_scale_half_minus_4_const_float_ptr"),
            ("match", "r#match"),
            ("match", "match_"),
            ("self", "self_"),
            ("u8", "u8_"),
            ("2d.blur", "_2d_blur"),
            ("", "__"),
            ("x\");\nfn evil() {}", "x_fn_evil"),
        ] {
            assert_eq!(scope.claim(text), name);
        }
    }

    #[test]
    fn rivals_all_get_their_longer_names() {
        let items = [["add", "add f32"], ["add", "add i32"], ["sum", "sum f32"]];
        let names = Scope::without([]).claim_each(&items.map(|it| it.map(str::to_owned)));
        assert_eq!(names, ["add_f32", "add_i32", "sum"]);
    }
}
