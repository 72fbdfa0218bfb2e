//! The examples in the README and the docs.

use std::path::Path;

use crate::support::{CHECKOUT, Host, fixture, fixture_names, host_name, on_snapshot};

fn page(path: &str) -> String {
    std::fs::read_to_string(format!("{CHECKOUT}/{path}")).unwrap()
}

fn page_paths() -> Vec<String> {
    let mut paths = Vec::new();
    for directory in [".", "docs"] {
        for entry in std::fs::read_dir(format!("{CHECKOUT}/{directory}")).unwrap() {
            paths.push(format!(
                "{directory}/{}",
                entry.unwrap().file_name().display()
            ));
        }
    }
    paths.retain(|path| path.ends_with(".md"));
    paths
}

fn blocks(path: &str, language: &str) -> Vec<String> {
    page(path)
        .split(&format!("```{language}\n"))
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap().to_owned())
        .collect()
}

fn first_block(path: &str, language: &str) -> String {
    blocks(path, language).remove(0)
}

#[test]
fn each_console_example_shows_the_real_output() {
    let host = Host::named("no-rdma");
    std::fs::create_dir(host.path("/run/scratch/testdata")).unwrap();
    for name in fixture_names() {
        host.write(&format!("/run/scratch/testdata/{name}.txt"), fixture(&name));
    }
    let mut commands_run = 0;
    for path in page_paths() {
        for block in blocks(&path, "console") {
            for example in format!("\n{block}").split("\n$ ").skip(1) {
                let (command, shown) = example.split_once('\n').unwrap_or((example, ""));
                let printed = host.sh(&format!("exec 2>&1; {command}")).stdout;
                let printed = printed.replace(&format!("host: {}\n", host_name()), "host: gpu17\n");
                let (printed, shown) = match shown.trim_end().strip_suffix("\n...") {
                    Some(start) => (printed.get(..start.len()).unwrap_or(&printed), start),
                    None => (printed.trim_end(), shown.trim_end()),
                };
                assert_eq!(printed, shown, "{path}: {command}");
                commands_run += 1;
            }
        }
    }
    assert!(commands_run > 8);
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let words = heading
        .trim_start_matches(['#', ' '])
        .to_lowercase()
        .replace(' ', "-");
    words.replace(
        |letter: char| !letter.is_alphanumeric() && !"-_".contains(letter),
        "",
    )
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    for path in page_paths() {
        for rest in page(&path).split("](").skip(1) {
            let link = rest.split(')').next().unwrap();
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => Path::new(&path).to_owned(),
                _ => Path::new(&path).with_file_name(file),
            };
            let text = std::fs::read_to_string(Path::new(CHECKOUT).join(target))
                .unwrap_or_else(|error| panic!("{path}: {link}: {error}"));
            let mut headings = text.lines().filter(|line| line.starts_with('#'));
            assert!(
                wanted.is_empty() || headings.any(|heading| anchor(heading) == wanted),
                "{path}: {link}"
            );
        }
    }
}

#[test]
fn each_recipe_gives_as_many_devices_as_it_says() {
    let page = page("docs/selection.md");
    let recipes: Vec<_> = page
        .split("## Recipes")
        .nth(1)
        .unwrap()
        .lines()
        .take_while(|line| !line.starts_with("## "))
        .filter(|line| line.starts_with("| `"))
        .collect();
    assert!(recipes.len() >= 10);
    for recipe in recipes {
        let cells: Vec<_> = recipe
            .split('|')
            .map(|cell| cell.trim().trim_matches('`'))
            .collect();
        let plan = on_snapshot(&fixture(cells[1]), "", &["plan", "--json", cells[3]], &[])
            .quietly()
            .json();
        assert_eq!(
            plan["given"].as_array().unwrap().len().to_string(),
            cells[4],
            "{recipe}"
        );
    }
}

#[test]
fn the_example_policy_and_snapshot_are_valid() {
    let (snapshot, policy) = (
        first_block("docs/reference.md", "text"),
        first_block("docs/policy.md", "toml"),
    );
    assert_eq!(
        on_snapshot(&snapshot, "", &["plan", "--json", "ib0"], &[]).json()["given"][0],
        "mlx5_0"
    );
    let plan = on_snapshot(
        &fixture("dgx-h100"),
        &policy,
        &["plan", "--json", "all"],
        &[],
    )
    .json();
    assert_eq!(plan["given"].as_array().unwrap().len(), 8);
}
