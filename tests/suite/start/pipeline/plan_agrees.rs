//! `plan` says what the hook does, for generated hosts, selections, policies and passed nodes. The
//! seed is fixed, so a failure can be repeated.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use crate::support::{Bundle, Host, Ran, host_name};

#[derive(Clone, Debug)]
struct Card {
    driver: &'static str,
    is_vf: bool,
    link: &'static str,
    /// `?` cannot be read.
    state: &'static str,
    listing: &'static str,
    verbs_file: &'static str,
}

#[derive(Clone, Debug)]
struct Start {
    is_mellanox: bool,
    selection: String,
    /// Whether the policy's `default` has the selection, and no variable.
    is_default: bool,
    /// `RDMA_MIN_DEVICES` or `RDMA_REQUIRE`, with its value.
    need: &'static str,
    policy: String,
    /// Bit 2N passes card N's verbs node, and the next bit its umad.
    passed: u16,
    in_kubernetes: bool,
}

fn cards() -> impl Strategy<Value = Vec<Card>> {
    let traits = (
        select(&["mlx5_core", "mlx5_core", "mlx4_core", "efa"][..]),
        any::<bool>(),
        select(&["InfiniBand", "Ethernet"][..]),
        select(&["active", "active", "down", "?"][..]),
        select(&["", "", "", "held"][..]),
        select(&["", "", "", "", "", "file=missing"][..]),
    );
    let card = traits.prop_map(|(driver, is_vf, link, state, listing, verbs_file)| Card {
        driver,
        is_vf,
        link,
        state,
        listing,
        verbs_file,
    });
    prop::collection::vec(card, 2..7)
}

fn snapshot_of(cards: &[Card]) -> String {
    let mut text =
        "rdma-hook snapshot 1\nclass infiniband\nclass infiniband_verbs abi=6\n".to_owned();
    text += "class infiniband_mad abi=5\nnode rdma_cm 1:3\nlink by-ibdev/uverbs-dev0 uverbs0\n";
    for (n, card) in cards.iter().enumerate() {
        let Card {
            driver,
            link,
            state,
            listing,
            verbs_file,
            ..
        } = card;
        let physfn = if card.is_vf { "physfn=01:00.0" } else { "" };
        let gid = ["routable", "none", "routable", "link-local"][n % 4];
        let (root, numa) = (n / 2, n % 2);
        text += &format!("function pci0000:0{root}/0000:1{n}:00.0 driver={driver} numa={numa} ");
        text += &format!("net=net{n} {physfn}\ndevice dev{n} {listing}\n");
        text += &format!("port 1 link={link} state={state} gid={gid}\n");
        // A replay gives every node this number.
        text += &format!("node uverbs{n} 1:3 {verbs_file}\nnode umad{n} 1:3\n");
    }
    text
}

fn selection() -> impl Strategy<Value = String> {
    const TERMS: [&str; 14] = [
        "all",
        "all",
        "0",
        "0-1",
        "dev1",
        "net0",
        "dev*",
        "link=ib",
        "kind=vf",
        "numa=1",
        "state=active",
        "driver=efa",
        "near=10:00.0",
        "@slow",
    ];
    let exclusion = select(
        &[
            "",
            "",
            "",
            ",^dev0",
            ",^state=down",
            ",^link=ethernet+kind=pf",
        ][..],
    );
    (prop::collection::vec(select(&TERMS[..]), 1..3), exclusion)
        .prop_map(|(terms, exclusion)| terms.join(",") + exclusion)
}

fn policy() -> impl Strategy<Value = String> {
    let keys = (
        prop_oneof![2 => Just("all".to_owned()), 1 => selection()],
        select(&["auto", "true", "false"][..]),
        select(&["never", "always"][..]),
        select(&["skip", "skip", "fail-pf", "fail"][..]),
    );
    keys.prop_map(|(allow, grant, management, on_unavailable)| {
        format!(
            "allow = '{allow}'\ngrant = '{grant}'\nmanagement = '{management}'\n\
             on_unavailable = '{on_unavailable}'\n[groups]\nslow = '^link=ib'"
        )
    })
}

fn starts() -> impl Strategy<Value = Vec<Start>> {
    const NEEDS: [&str; 7] = [
        "RDMA_MIN_DEVICES=0",
        "RDMA_MIN_DEVICES=0",
        "RDMA_MIN_DEVICES=1",
        "RDMA_MIN_DEVICES=2",
        "RDMA_REQUIRE=device",
        "RDMA_REQUIRE=active",
        "RDMA_REQUIRE=gid",
    ];
    let flags = (any::<bool>(), prop::bool::weighted(0.25), any::<bool>());
    let parts = (
        flags,
        selection(),
        select(&NEEDS[..]),
        policy(),
        any::<u16>(),
    );
    let start = parts.prop_map(|(flags, selection, need, mut policy, passed)| {
        let (is_mellanox, is_default, in_kubernetes) = flags;
        if is_default {
            policy = format!("default = '{selection}'\n{policy}");
        }
        Start {
            is_mellanox,
            selection,
            is_default,
            need,
            policy,
            passed,
            in_kubernetes,
        }
    });
    prop::collection::vec(start, 5)
}

impl Start {
    fn value(&self) -> &str {
        if self.is_default {
            "void"
        } else {
            &self.selection
        }
    }

    fn variables(&self) -> [String; 2] {
        let vendor = if self.is_mellanox { "MELLANOX" } else { "RDMA" };
        [
            format!("{vendor}_VISIBLE_DEVICES={}", self.value()),
            self.need.to_owned(),
        ]
    }
}

/// What a start comes to: the paths in the container and the warning, or else the error.
type Outcome = Result<(BTreeSet<String>, String), String>;

/// Prints the paths of the nodes, files and links in the directories that the hook covers.
const LIST_PATHS: &str = "find dev/infiniband sys/class/infiniband* -mindepth 1 -name .rdma-hook -prune -o ! -type d \
    -printf '/%p\\n' 2>/dev/null || true";

fn planned(plan: &Value) -> Outcome {
    if let Some(refusal) = plan["refusal"].as_str() {
        return Err(without_culprit(refusal).to_owned());
    }
    let mut paths = Vec::from_iter(plan["files"].as_array().unwrap());
    paths.extend(
        plan["links"]
            .as_array()
            .unwrap()
            .iter()
            .map(|link| &link["path"]),
    );
    for mount in plan["mounts"].as_array().unwrap() {
        if mount["type"] == "bind" {
            paths.push(&mount["destination"]);
        }
    }
    let paths = paths.iter().map(|path| path.as_str().unwrap().to_owned());
    Ok((
        paths.collect(),
        plan["warnings"][0].as_str().unwrap_or("").to_owned(),
    ))
}

/// The hook and the step each have a line. A refusal stands for all that came before it.
fn message_of(ran: &Ran) -> String {
    let mut messages = Vec::new();
    for line in ran.stderr.lines() {
        let message = line.splitn(3, ": ").nth(2).unwrap_or("");
        let message = message.trim_start_matches(&format!("{}: ", host_name()));
        if line.starts_with("rdma-hook: error: ") {
            let refusal = message.trim_end_matches("; see `rdma-hook plan` and `rdma-hook doctor`");
            return without_culprit(refusal).to_owned();
        }
        messages.push(message);
    }
    messages.join("; ")
}

/// The hook starts every refusal with it, and `plan` only those about requirements.
fn without_culprit(message: &str) -> &str {
    message
        .trim_start_matches("the node is at fault: ")
        .trim_start_matches("the job is at fault: ")
}

fn done(hook: &Ran, paths: &str) -> Outcome {
    match hook.code {
        Some(0) => Ok((paths.lines().map(str::to_owned).collect(), message_of(hook))),
        _ => Err(message_of(hook)),
    }
}

fn under_enroot(host: &Host, start: &Start) -> [Outcome; 2] {
    let [request, need] = start.variables();
    let flag = if start.is_mellanox { "--mellanox" } else { "" };
    let plan = host.sh(&format!(
        "{need} rdma-hook plan --json --enroot {flag} '{}'",
        start.value()
    ));
    let hook = host.sh(&format!(
        "env '{request}' {need} enroot-start sh -c \"{LIST_PATHS}\""
    ));
    let planned = match serde_json::from_str(&plan.stdout) {
        Ok(plan) => planned(&plan),
        Err(_) => Err(message_of(&plan)),
    };
    [planned, done(&hook, &hook.stdout)]
}

/// The command has no flag for passed nodes, so this calls the function that it prints. `None` if
/// the policy's default does not apply.
fn under_oci(host: &Host, cards: &[Card], start: &Start) -> Option<[Outcome; 2]> {
    let [request, need] = start.variables();
    let mut bundle = Bundle::new(host, &[&request, &need]);
    if start.in_kubernetes {
        bundle = bundle.in_kubernetes();
    }
    for (n, card) in cards.iter().enumerate() {
        if start.passed >> (2 * n) & 1 == 1 && card.verbs_file.is_empty() {
            bundle = bundle.passing(&format!("uverbs{n}"));
        }
        if start.passed >> (2 * n + 1) & 1 == 1 {
            bundle = bundle.passing(&format!("umad{n}"));
        }
    }

    let config = bundle.config.to_string();
    let plan =
        rdma_hook::plan_for_oci_config(config.as_bytes(), &snapshot_of(cards), &start.policy);
    let planned = match plan {
        Ok(plan) => planned(&plan?),
        Err(error) => Err(format!("{error:#}")),
    };

    let stage = bundle.stage();
    let hook = stage.prestart();
    let rootfs = format!("/proc/{}/root{}/rootfs", stage.pid, stage.bundle.directory);
    let paths = host.sh(&format!("cd {rootfs}; {LIST_PATHS}")).ok().stdout;
    Some([planned, done(&hook, &paths)])
}

proptest! {
    #![proptest_config(Config {
        cases: 24,
        max_shrink_iters: 32,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn plan_says_what_the_hook_does(cards in cards(), starts in starts()) {
        let host = Host::replay(&snapshot_of(&cards));
        for start in starts {
            host.set_policy(&start.policy);
            let routes = [Some(under_enroot(&host, &start)), under_oci(&host, &cards, &start)];
            for [planned, done] in routes.into_iter().flatten() {
                prop_assert_eq!(planned, done, "{:?}", start);
            }
        }
    }
}
