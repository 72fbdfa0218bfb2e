//! The examples in the README and the docs.

use crate::support::{CHECKOUT, Host, assert_has, fixture, on_snapshot};

fn page(path: &str) -> String {
    std::fs::read_to_string(format!("{CHECKOUT}/{path}")).unwrap()
}

fn first_block(path: &str, language: &str) -> String {
    page(path)
        .split(&format!("```{language}\n"))
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap()
        .to_owned()
}

#[test]
fn the_readmes_list_is_the_real_output() {
    assert_has(
        &first_block("README.md", "console"),
        &[&on_snapshot(&fixture("sriov-node"), "", &["list"], &[])
            .ok()
            .stdout],
    );
}

#[test]
fn the_table_of_gpus_is_the_real_output() {
    let table = on_snapshot(&fixture("gb300-infiniband"), "", &["topology"], &[]).ok();
    assert_has(&first_block("docs/gpus.md", "console"), &[&table.stdout]);
}

#[test]
fn each_recipe_gives_as_many_devices_as_it_says() {
    let page = page("docs/selection.md");
    let recipes: Vec<_> = page
        .split("## Recipes")
        .nth(1)
        .unwrap()
        .lines()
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
fn the_policy_for_slurm_fits_a_dgx() {
    let (host, policy) = (fixture("dgx-h100"), first_block("docs/slurm.md", "toml"));
    let plan = on_snapshot(&host, &policy, &["plan", "--enroot", "--json", "void"], &[]).json();
    assert!(plan["given"].as_array().unwrap().len() >= 8);
    on_snapshot(&host, &policy, &["doctor", "--strict"], &[]).succeeds();
}

#[test]
fn the_example_policy_and_snapshot_are_valid() {
    let (snapshot, policy) = (
        first_block("docs/snapshot.md", "text"),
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

#[test]
fn the_example_of_check_is_the_real_output() {
    let block = first_block("docs/requirements.md", "console");
    let (command, output) = block.split_once('\n').unwrap();
    let ran = Host::named("no-rdma").sh(command.trim_start_matches("$ "));
    assert_eq!(ran.stdout, output);
}
