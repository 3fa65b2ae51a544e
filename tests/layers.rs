//! Holds the layers of `docs/architecture.md`: no folder or file imports from one above it.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The modules in the first column of the table under a heading, lowest first.
fn documented_order(sources: &str) -> Vec<String> {
    let page = fs::read_to_string(repository("docs/architecture.md")).unwrap();
    let is_heading = |line: &&str| line.starts_with('#') && line.contains(&format!("`{sources}/`"));
    let section = page.lines().skip_while(|line| !is_heading(line)).skip(1);
    let rows = section.take_while(|line| !line.starts_with('#')).filter_map(|line| line.split('|').nth(1));
    let names = rows.flat_map(|cell| cell.split('`').skip(1).step_by(2));
    names.map(|name| name.trim_end_matches('/').trim_end_matches(".rs").to_owned()).collect()
}

/// A file without its comments and its unit tests.
fn code(path: &Path) -> String {
    let text = fs::read_to_string(path).unwrap();
    let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

fn sources_under(path: &Path) -> Vec<PathBuf> {
    if path.file_stem().unwrap() == "tests" {
        Vec::new()
    } else if path.is_dir() {
        fs::read_dir(path).unwrap().flat_map(|entry| sources_under(&entry.unwrap().path())).collect()
    } else {
        Vec::from_iter(path.extension().is_some_and(|kind| kind == "rs").then(|| path.to_owned()))
    }
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The first name of each path that follows `prefix`: `a` and `d` in `crate::{a::{b, c}, d}`.
fn names_after<'a>(code: &'a str, prefix: &str) -> Vec<&'a str> {
    let first_name = |text: &'a str| text.trim_start().split(|c| !is_in_name(c)).next().unwrap();
    let mut names = Vec::new();
    for (start, _) in code.match_indices(prefix) {
        let rest = &code[start + prefix.len()..];
        names.push(first_name(rest));
        let mut depth = 0;
        for (at, c) in rest.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (..=0, _) => break,
                (1, '{' | ',') => names.push(first_name(&rest[at + 1..])),
                _ => {}
            }
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

/// The module behind each name that the crate's root passes on.
fn reexports(root: &str) -> HashMap<&str, &str> {
    let mut homes = HashMap::new();
    for statement in root.split(';').filter_map(|statement| statement.split_once("use ")) {
        let mut names =
            statement.1.split(|c| !is_in_name(c)).filter(|name| !["", "crate", "self"].contains(name));
        let module = names.next().unwrap();
        homes.extend(names.map(|name| (name, module)));
    }
    homes
}

fn check(sources: &str, crate_name: &str) {
    let (folder, order) = (repository(sources), documented_order(sources));
    let root = code(&folder.join("lib.rs"));
    let homes = reexports(&root);
    let height = |name: &str| order.iter().position(|module| module == name);
    let mut faults = Vec::new();
    for file in sources_under(&folder).iter().filter(|file| **file != folder.join("lib.rs")) {
        let inside = file.strip_prefix(&folder).unwrap();
        let module = Path::new(inside.iter().next().unwrap()).file_stem().unwrap().to_str().unwrap();
        let Some(own) = height(module) else {
            faults.push(format!("{} is not in the page's table", inside.display()));
            continue;
        };
        let depth = inside.iter().count() - usize::from(inside.ends_with("mod.rs"));
        let code = code(file);
        for prefix in ["crate::", &format!("{crate_name}::"), &"super::".repeat(depth)] {
            for name in names_after(&code, prefix) {
                if height(name).or_else(|| height(homes.get(name)?)).is_some_and(|other| other > own) {
                    faults.push(format!("{} imports `{name}` from above", inside.display()));
                }
            }
        }
    }
    let exists =
        |module: &&String| folder.join(module).exists() || folder.join(format!("{module}.rs")).exists();
    faults.extend(
        order.iter().filter(|module| !exists(module)).map(|module| format!("there is no `{module}`")),
    );
    assert!(faults.is_empty(), "in {sources}:\n{}", faults.join("\n"));
}

#[test]
fn the_model_imports_only_downward() {
    check("timing/src", "warpreel_timing");
}

#[test]
fn the_emulator_imports_only_downward() {
    check("tracer/emulator/src", "warpreel_emulator");
}

#[test]
fn the_shim_imports_only_downward() {
    check("tracer/shim/src", "warpreel_shim");
}

#[test]
fn imports_are_found_in_groups_in_paths_and_through_the_root() {
    let code = "use crate::{a::{b, c},\n d};\nfn f() { crate::e::g(x, y) }";
    assert_eq!(names_after(code, "crate::"), ["a", "d", "e"]);
    assert_eq!(reexports("mod a;\npub use crate::a::b::{C, D};")["D"], "a");
}
