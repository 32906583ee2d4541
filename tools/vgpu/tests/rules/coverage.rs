//! Keeps the table of `docs/internals/rule-coverage.md` in step with the contract and with these tests.

use std::collections::BTreeSet;
use std::fs;

const CONTRACT: &str = include_str!("../../../../docs/internals/hardware-contract.md");
const COVERAGE: &str = include_str!("../../../../docs/internals/rule-coverage.md");

const STATES: [&str; 4] = ["broken", "shown", "unobservable", "not yet"];

struct Row {
    rule: &'static str,
    state: &'static str,
    tests: Vec<&'static str>,
}

fn is_rule(word: &str) -> bool {
    word.strip_prefix(char::is_alphabetic).is_some_and(|number| number.parse::<u8>().is_ok())
}

fn rows() -> Vec<Row> {
    let row = |line: &'static str| match line.split('|').map(str::trim).collect::<Vec<_>>()[..] {
        ["", rule, state, tests, reason, ""] if is_rule(rule) && !reason.is_empty() => {
            Some(Row { rule, state, tests: tests.split('`').skip(1).step_by(2).collect() })
        }
        _ => None,
    };
    COVERAGE.lines().filter_map(row).collect()
}

#[test]
fn each_rule_has_one_row_and_the_totals_are_right() {
    let rules = CONTRACT.lines().filter_map(|line| line.strip_prefix("- **")?.split("**").next());
    let rows = rows();
    assert_eq!(rows.iter().map(|row| row.rule).collect::<Vec<_>>(), rules.collect::<Vec<_>>());
    for Row { rule, state, tests } in &rows {
        assert!(STATES.contains(state), "{rule} is {state:?}");
        assert_eq!(STATES[..2].contains(state), !tests.is_empty(), "{rule} is {state:?}");
    }
    for state in STATES {
        let total =
            format!("| {state} | {} |", rows.iter().filter(|row| row.state == state).count());
        assert!(COVERAGE.contains(&total), "there is no {total}");
    }
}

#[test]
fn the_rows_name_exactly_the_tests_of_their_rules() {
    let mut written = BTreeSet::new();
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rules")).unwrap() {
        let path = entry.unwrap().path();
        let source = if path.is_file() { fs::read_to_string(path).unwrap() } else { continue };
        for test in source.split("\n#[test]\nfn ").skip(1) {
            let name = test.split('(').next().unwrap();
            let rule = name.split('_').next().unwrap().to_uppercase();
            written.extend(is_rule(&rule).then(|| format!("{rule} {name}")));
        }
    }
    let mut listed = BTreeSet::new();
    for Row { rule, tests, .. } in rows() {
        listed.extend(tests.iter().map(|name| format!("{rule} {name}")));
    }
    let on_one_side: Vec<_> = written.symmetric_difference(&listed).collect();
    assert!(on_one_side.is_empty(), "written or listed, but not both: {on_one_side:?}");
}
