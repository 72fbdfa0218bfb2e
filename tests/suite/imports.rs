//! The source's imports run one way, as `docs/architecture.md` says.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::support::CHECKOUT;

/// A module imports only from those that come after it.
const TOP_LEVEL: [&str; 13] = [
    "fuzz",
    "manual_tables",
    "property_tests",
    "program",
    "nri",
    "admin",
    "cli",
    "start",
    "check",
    "variables",
    "policy",
    "selection",
    "host",
];
const START_PATH: [&str; 7] = [
    "routes", "pipeline", "apply", "oci", "view", "decide", "request",
];

type Module = Vec<String>;
/// For each module, the imports between its children. `mod` stands for its own file.
type Imports = BTreeMap<Module, BTreeSet<(String, String)>>;

fn modules_in(directory: &Path, module: &[String], found: &mut BTreeMap<Module, PathBuf>) {
    for entry in std::fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let child = [module, &[name]].concat();
        if path.is_dir() {
            modules_in(&path, &child, found);
        } else if path.ends_with("mod.rs") {
            found.insert(module.to_vec(), path);
        } else if path.extension().is_some_and(|ending| ending == "rs") {
            found.insert(child, path);
        }
    }
}

/// The paths of a `use` line. rustfmt leaves at most one pair of braces in the source's.
fn paths_in(statement: &str) -> Vec<Vec<&str>> {
    let (stem, list) = statement.split_once('{').unwrap_or(("", statement));
    let items = list
        .split([',', '}'])
        .map(str::trim)
        .filter(|item| !item.is_empty());
    let names = |item| stem.split("::").chain(str::split(item, "::"));
    items
        .map(|item| names(item).filter(|name| !name.is_empty()).collect())
        .collect()
}

fn imports() -> Imports {
    let mut modules = BTreeMap::new();
    modules_in(&Path::new(CHECKOUT).join("src"), &[], &mut modules);
    let mut imports = Imports::new();
    for (module, file) in &modules {
        let text = std::fs::read_to_string(file).unwrap();
        let text = text.replace("\npub(crate) use ", "\nuse ");
        for statement in text.split("\nuse ").skip(1) {
            for path in paths_in(statement.split(';').next().unwrap()) {
                let mut target = if path[0] == "crate" {
                    Vec::new()
                } else {
                    module.clone()
                };
                for name in path.into_iter().filter(|name| *name != "crate") {
                    if name == "super" {
                        target.pop();
                    } else {
                        target.push(name.to_owned());
                    }
                }
                // What follows the last module is an item, or another crate's path.
                while !target.is_empty() && !modules.contains_key(&target) {
                    target.pop();
                }
                if target != *module {
                    let shared = module
                        .iter()
                        .zip(&target)
                        .take_while(|(a, b)| a == b)
                        .count();
                    let child = |path: &Module| path.get(shared).cloned().unwrap_or("mod".into());
                    let siblings = imports.entry(module[..shared].to_vec()).or_default();
                    siblings.insert((child(module), child(&target)));
                }
            }
        }
    }
    imports
}

#[test]
fn no_imports_form_a_circle() {
    let imports = imports();
    assert!(imports.len() > 20);
    let mut circles = Vec::new();
    for (parent, mut pairs) in imports {
        // Taking away each import of a module that imports nothing leaves only the circles.
        loop {
            let importers: BTreeSet<_> = pairs.iter().map(|(from, _)| from.clone()).collect();
            let count = pairs.len();
            pairs.retain(|(_, to)| importers.contains(to));
            if pairs.len() == count {
                break;
            }
        }
        if !pairs.is_empty() {
            circles.push(format!("in {}: {pairs:?}", parent.join("::")));
        }
    }
    assert_eq!(circles, [""; 0]);
}

#[test]
fn imports_run_downward() {
    let imports = imports();
    for (parent, order) in [
        (vec![], &TOP_LEVEL[..]),
        (vec!["start".to_owned()], &START_PATH),
    ] {
        // The files that are not listed are plumbing, which comes last.
        let rank = |name: &str| {
            order
                .iter()
                .position(|it| *it == name)
                .unwrap_or(order.len())
        };
        for (from, to) in &imports[&parent] {
            assert!(rank(from) <= rank(to), "{from} imports {to}");
        }
    }
}
