//! Keeps the hardware contract's notes on tests in step with these tests.

use std::collections::BTreeSet;
use std::fs;

const CONTRACT: &str = include_str!("../../../../docs/internals/hardware-contract.md");
const RESULTS: &str = include_str!("../../../../docs/results/correctness.md");

/// The first two name tests, and the others say why there is none.
const STATES: [&str; 4] = ["Broken by", "Shown by", "Not observable", "Not emulated"];

struct Rule {
    id: &'static str,
    state: &'static str,
    tests: Vec<&'static str>,
}

fn is_id(word: &str) -> bool {
    word.strip_prefix(char::is_alphabetic).is_some_and(|number| number.parse::<u8>().is_ok())
}

fn rule(section: &'static str) -> Rule {
    let heading = section.lines().next().unwrap();
    let (anchor, name) = heading.split_once("</a>").expect("a rule has an anchor");
    let (id, _title) = name.split_once(". ").expect("a rule has a title");
    assert!(is_id(id) && anchor == format!("<a id=\"{}\">", id.to_lowercase()), "{heading}");
    let notes = section.split("\n- ").filter_map(|note| note.split_once(':'));
    let notes: Vec<_> = notes.filter(|(state, _)| STATES.contains(state)).collect();
    let [(state, text)] = notes[..] else { panic!("{id} needs exactly one of {STATES:?}") };
    let is_tested = STATES[..2].contains(&state);
    let tests: Vec<_> = text.split('`').skip(1).step_by(2).filter(|_| is_tested).collect();
    assert_eq!(is_tested, !tests.is_empty(), "{id} names no test");
    Rule { id, state, tests }
}

fn rules() -> Vec<Rule> {
    CONTRACT.split("\n### ").skip(1).map(rule).collect()
}

#[test]
fn each_rule_stands_once_and_the_totals_are_right() {
    let rules = rules();
    assert_eq!(rules.iter().map(|rule| rule.id).collect::<BTreeSet<_>>().len(), rules.len());
    for state in STATES {
        let count = rules.iter().filter(|rule| rule.state == state).count();
        let total = format!("| {} | {count} |", state.trim_end_matches(" by"));
        assert!(RESULTS.contains(&total), "docs/results/correctness.md has no {total}");
    }
}

#[test]
fn the_rules_name_exactly_their_tests() {
    let mut written = BTreeSet::new();
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rules")).unwrap() {
        let path = entry.unwrap().path();
        let source = if path.is_file() { fs::read_to_string(path).unwrap() } else { continue };
        for test in source.split("\n#[test]\nfn ").skip(1) {
            let name = test.split('(').next().unwrap();
            let id = name.split('_').next().unwrap().to_uppercase();
            written.extend(is_id(&id).then(|| format!("{id} {name}")));
        }
    }
    let mut listed = BTreeSet::new();
    for Rule { id, tests, .. } in rules() {
        listed.extend(tests.iter().map(|name| format!("{id} {name}")));
    }
    let on_one_side: Vec<_> = written.symmetric_difference(&listed).collect();
    assert!(on_one_side.is_empty(), "written or listed, but not both: {on_one_side:?}");
}
