//! Compares what the command promises with the records in `tests/baselines`, a fact to a line.
//! `UPDATE_BASELINES=1` records additions. A promise is withdrawn only by editing the record.

#[allow(dead_code)]
mod common;

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::{env, fs};

use common::hsa;
use serde_json::Value;

type Facts = BTreeSet<String>;

fn in_project(path: &str) -> String {
    format!("{}/../../{path}", env!("CARGO_MANIFEST_DIR"))
}

fn read(path: &str) -> String {
    fs::read_to_string(in_project(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

#[track_caller]
fn compare(name: &str, found: &Facts) {
    let path = format!("tests/baselines/{name}.txt");
    let recorded: Facts = read(&path).lines().map(String::from).collect();
    let beyond = |these: &Facts, those| -> String {
        these.difference(those).map(|fact| format!("{fact}\n")).collect()
    };
    let (gone, new) = (beyond(&recorded, found), beyond(found, &recorded));
    assert!(gone.is_empty(), "promises in {path} are broken:\n{gone}What is new:\n{new}");
    if env::var_os("UPDATE_BASELINES").is_some() {
        fs::write(in_project(&path), beyond(found, &Facts::new())).unwrap();
    } else {
        assert!(new.is_empty(), "{path} lacks these; add them with UPDATE_BASELINES=1:\n{new}");
    }
}

/// The entries under a heading of the short help, each with its description.
fn section<'a>(help: &'a str, heading: &str) -> Vec<(&'a str, &'a str)> {
    let entries = help.lines().skip_while(|line| *line != heading).skip(1);
    let entries = entries.take_while(|line| !line.is_empty()).map(str::trim);
    entries.map(|entry| entry.split_once("  ").unwrap_or((entry, ""))).collect()
}

fn describe_help(path: &[&str], facts: &mut Facts) {
    let help = hsa(&[], &[path, &["-h"]].concat()).stdout;
    let command = [&["hsa"], path].concat().join(" ");
    // One line for all that is required, so that requiring more breaks a promise.
    let usage = help.lines().find_map(|line| line.strip_prefix("Usage: ")).unwrap();
    let operands = section(&help, "Arguments:").into_iter().map(|(operand, _)| operand);
    let required = usage.split(' ').filter(|word| word.starts_with("--") && *word != "--");
    facts.insert(format!("{command}: takes {:?}", required.chain(operands).collect::<Vec<_>>()));
    for (spellings, description) in section(&help, "Options:") {
        let (short, long) = spellings.split_once(", ").unwrap_or(("", spellings));
        let name = long.split([' ', '[']).next().unwrap();
        let noted = |label| Some(description.split_once(label)?.1.split_once(']')?.0);
        facts.insert(format!("{command} {long}"));
        facts.extend((!short.is_empty()).then(|| format!("{command} {name}: also {short}")));
        facts.extend(noted("[default: ").map(|it| format!("{command} {name}: default {it}")));
        let choices = noted("[possible values: ").into_iter().flat_map(|it| it.split(", "));
        facts.extend(choices.map(|choice| format!("{command} {name}: may be {choice}")));
    }
    let forms = section(&help, "Each ARG is one of:");
    let forms = forms.iter().flat_map(|(first, rest)| [*first].into_iter().chain(rest.split(' ')));
    facts.extend(forms.filter(|it| it.contains(':')).map(|it| format!("{command}: ARG {it}")));
    for (name, _) in section(&help, "Commands:").into_iter().filter(|it| it.0 != "help") {
        describe_help(&[path, &[name]].concat(), facts);
    }
}

#[test]
fn subcommands_and_flags() {
    let mut facts = Facts::new();
    describe_help(&[], &mut facts);
    compare("command-flags", &facts);
}

/// Runs a line of `NAME=VALUE` words and then arguments. `@` starts a path in the project.
fn run(line: &str) -> common::Outcome {
    let expand = |word: &str| word.strip_prefix('@').map_or(word.to_owned(), in_project);
    let words: Vec<_> = line.split(' ').map(expand).collect();
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let variables: Vec<_> = words.iter().map_while(|word| word.split_once('=')).collect();
    hsa(&variables, &words[variables.len()..])
}

#[test]
fn exit_statuses() {
    let lines = [
        "--version",
        "unknown",
        "info --emulate",
        "info --emulate --unknown",
        "info --emulate=unknown",
        "info --emulate --json --targets",
        "HSA_VGPU_OPTIONS=deny-render=0:EACCES info --emulate",
        "doctor --emulate",
        "HSA_VGPU_OPTIONS=deny-render=0:EACCES doctor --emulate",
        "inspect @loader/tests/objects/sample-v5.hsaco --target=gfx1100",
        "inspect @loader/tests/objects/sample-v5.hsaco --target=gfx906",
        "inspect @loader/tests/objects/sample-v5.hsaco --emulate --kernel=unknown",
        "inspect @README.md",
        "selftest --emulate",
        "HSA_VGPU_OPTIONS=reset-at=1 selftest --emulate",
        "launch --emulate @runtime/examples/kernels/saxpy.bundle saxpy",
        "launch --emulate @runtime/examples/kernels/saxpy.bundle unknown --grid=1 --group=1",
        "launch --emulate @tools/cli/tests/kernels/daily.hsaco forever --grid=1 --group=1 --timeout=1ms out:/dev/null:4",
        "run --runtime @README.md -- /bin/true",
        "trace --emulate=unknown --output=/dev/null -- /bin/true",
    ];
    let fact = |line| format!("{line}: {}", run(line).status.unwrap());
    compare("command-statuses", &lines.map(fact).into());
}

/// Fields whose strings are a closed set of words.
const ENUMERATIONS: [&str; 4] = [".status", ".level", ".links[].kind", ".limited_by[]"];

/// The kinds of value that each path was seen with, and the words of enumerations.
#[derive(Default)]
struct Shapes {
    types: BTreeMap<String, BTreeSet<&'static str>>,
    words: Facts,
}

impl Shapes {
    fn add(&mut self, path: &str, value: &Value) {
        let kind = match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(number) if number.is_f64() => "float",
            Value::Number(_) => "integer",
            Value::String(word) => {
                if ENUMERATIONS.iter().any(|field| path.ends_with(field)) {
                    self.words.insert(format!("{path} may be {word}"));
                }
                "string"
            }
            Value::Array(items) => {
                items.iter().for_each(|item| self.add(&format!("{path}[]"), item));
                "array"
            }
            Value::Object(fields) => {
                fields.iter().for_each(|(key, field)| self.add(&format!("{path}.{key}"), field));
                "object"
            }
        };
        self.types.entry(path.to_owned()).or_default().insert(kind);
    }
}

#[test]
fn json_fields() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, bytes)).unwrap();
    };
    write("nodes/0/properties", b"simd_count 44\n");
    // A library that holds a whole bundle, and then the start of one.
    let bundle = fs::read(in_project("loader/tests/objects/plain.bundle")).unwrap();
    write("bundle", &bundle);
    let parts = ".balign 4096\n.incbin \"bundle\"\n.balign 4096\n.incbin \"bundle\", 0, 300\n";
    write("host.s", format!(".section .note.GNU-stack\n.section .hip_fatbin\n{parts}").as_bytes());
    let mut cc = Command::new("cc");
    cc.current_dir(&folder).args(["-shared", "host.s", "-o", "damaged"]);
    assert!(cc.status().unwrap().success());
    let mut object = fs::read(in_project("loader/tests/objects/sample-v5.hsaco")).unwrap();
    let word = memchr::memmem::find(&object, b"read_only").unwrap();
    object[word] = b'?';
    write("odd-metadata", &object);
    let scratch = folder.path().to_str().unwrap();

    // Between them, these give each field each of its types.
    let outcomes = [
        "info --emulate=gfx942:dpx,gfx942:dpx,gfx1103",
        "ROCR_VISIBLE_DEVICES=0 HSA_VGPU_OPTIONS=deny-gpu=2 info --emulate=gfx906,gfx906,gfx906",
        "HSA_VGPU_OPTIONS=small-bar,deny-render=1:EACCES doctor --emulate=gfx906,gfx906",
        "inspect @loader/tests/objects/sample-v5.hsaco --emulate=gfx906,gfx1100",
        "inspect @loader/tests/objects/linking.hsaco --emulate",
        "inspect @runtime/examples/kernels/saxpy.bundle --target=gfx1100",
        "ROCR_VISIBLE_DEVICES= inspect @tools/cli/kernels/selftest.bundle --emulate",
        "HSA_VGPU_OPTIONS=kfd=1.11,deny-render=1:EACCES selftest --emulate=gfx1100,gfx906",
        "HSA_VGPU_OPTIONS=reset-at=1 selftest --emulate",
    ]
    .map(|line| {
        (line.split(' ').find(|it| !it.contains('=')).unwrap(), run(&format!("{line} --json")))
    });
    let others = [
        ("info", hsa(&[], &["info", "--json", "--topology", scratch])),
        ("inspect", hsa(&[], &["inspect", "--json", "--emulate", &format!("{scratch}/damaged")])),
        (
            "inspect",
            run(&format!("inspect --json --emulate {scratch}/odd-metadata --extract {scratch}")),
        ),
        (
            "inspect",
            run(&format!("inspect --json --emulate --summary {}", env!("CARGO_BIN_EXE_hsa"))),
        ),
    ];
    let mut shapes = Shapes::default();
    for (name, outcome) in outcomes.iter().chain(&others) {
        shapes.add(name, &outcome.json());
    }

    let flags = read("tests/baselines/command-flags.txt");
    for name in flags.lines().filter_map(|it| it.strip_prefix("hsa ")?.strip_suffix(" --json")) {
        assert!(shapes.types.contains_key(name), "nothing here runs `hsa {name} --json`");
    }
    // One line for all of a field's types, so that a new one breaks a promise.
    let typed = shapes.types.into_iter().map(|(path, kinds)| (path, Vec::from_iter(kinds)));
    let typed = typed.map(|(path, kinds)| format!("{path}: {}", kinds.join(" or ")));
    compare("command-json", &typed.chain(shapes.words).collect());
}

/// What is quoted in the first column of a page's tables with this heading.
fn offered(page: &str, heading: &str) -> Vec<String> {
    let text = read(&format!("docs/{page}.md"));
    let tables = text.split("\n\n").filter(|it| it.starts_with(&format!("| {heading} |")));
    let cells = tables.flat_map(str::lines).filter_map(|row| row.split('|').nth(1));
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(String::from).collect()
}

fn sources(folder: &str) -> String {
    let entries = fs::read_dir(in_project(folder)).unwrap().map(Result::unwrap);
    let text = |entry: fs::DirEntry| {
        let path = format!("{folder}/{}", entry.file_name().display());
        if entry.path().is_dir() { sources(&path) } else { read(&path) }
    };
    entries.map(text).collect()
}

#[test]
fn documented_variables_options_and_findings() {
    let folders = [
        "runtime/src",
        "runtime/capi/src",
        "runtime/core/src",
        "tools/cli/src",
        "tools/vgpu/src",
        "tools/vgpu/shim/src",
    ];
    let code = folders.map(sources).concat();
    let mut facts = Facts::new();
    for name in ["reference/configuration", "reference/software-gpu"]
        .iter()
        .flat_map(|it| offered(it, "Variable"))
    {
        let stem = name.trim_end_matches("_<node>");
        assert!(code.contains(&format!("\"{stem}\"")), "nothing reads {name}");
        facts.insert(format!("variable {name}"));
    }
    for id in offered("guide/troubleshooting", "Id") {
        assert!(code.contains(&format!("\"{id}\"")), "the doctor never finds {id}");
        facts.insert(format!("doctor's finding {id}"));
    }
    for option in offered("reference/software-gpu", "Option") {
        let values = [("SIZE", "1G"), ("ERRNO", "EIO"), ("GPU", "0"), ("=N", "=8")];
        let example = values.iter().fold(option.clone(), |it, (from, to)| it.replace(from, to));
        let outcome = hsa(&[("HSA_VGPU_OPTIONS", &example)], &["info", "--emulate=gfx906,gfx906"]);
        assert_eq!(outcome.status, Some(0), "{example}: {outcome:?}");
        facts.insert(format!("software GPU option {option}"));
    }
    compare("configuration", &facts);
}
