//! Holds the core to the order of modules that `docs/internals/architecture.md` gives.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// Each module's row in the page's table.
fn rows() -> BTreeMap<String, usize> {
    let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/internals/architecture.md");
    let page = fs::read_to_string(page).unwrap();
    let table = page.lines().skip_while(|&line| line != "| Module | Job |");
    let cells = table.map_while(|line| line.split('|').nth(1)).enumerate();
    let names = cells.flat_map(|(row, cell)| {
        cell.split('`').skip(1).step_by(2).map(move |name| (name.to_owned(), row))
    });
    names.collect()
}

fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// What the paths that start with `prefix` name next. `Config` and `Runtime` count as their modules.
fn named_after(code: &str, prefix: &str) -> Vec<String> {
    let starts = code.match_indices(prefix).filter(|&(start, _)| !code[..start].ends_with(':'));
    let items = starts.flat_map(|(start, _)| match &code[start + prefix.len()..] {
        rest if rest.starts_with('{') => rest[1..rest.find('}').unwrap()].split(',').collect(),
        rest => vec![rest],
    });
    let word = |item: &str| {
        item.trim().chars().take_while(|&it| it.is_alphanumeric() || it == '_').collect()
    };
    items.map(word).map(|word: String| word.to_lowercase()).collect()
}

#[test]
fn each_module_of_the_core_uses_only_those_above_it() {
    let (root, rows) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src/raw"), rows());
    let mut uses = 0;
    for file in files(&root).into_iter().filter(|file| *file != root.join("mod.rs")) {
        let path = file.strip_prefix(&root).unwrap().with_extension("");
        let module = path.iter().next().unwrap().to_str().unwrap();
        let own = rows.get(module).unwrap_or_else(|| panic!("the page does not list {module}"));
        let text = fs::read_to_string(&file).unwrap();
        let code: Vec<_> = text.lines().filter_map(|line| line.split("//").next()).collect();
        let (code, depth) = (code.join("\n"), path.iter().filter(|&part| part != "mod").count());
        assert!(!code.contains("crate::api"), "{file:?} uses the Rust API");
        for prefix in ["crate::raw::", &"super::".repeat(depth)] {
            for name in named_after(&code, prefix) {
                let Some(row) = rows.get(&name) else { continue };
                assert!(row < own || name == module, "{file:?} uses {name}");
                uses += 1;
            }
        }
    }
    assert!(uses > rows.len());
}
