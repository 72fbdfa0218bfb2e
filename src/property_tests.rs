//! Properties over generated hosts and selections. The seed is fixed, so a failure can be repeated.

use std::cell::Cell;
use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::admin::snapshot;
use crate::admin::snapshot::GuidReplacements;
use crate::host::{Device, Host};
use crate::policy::{Management, Policy};
use crate::selection::Selection;
use crate::start::pipeline::{ContainerSoFar, Decision, Start};
use crate::start::request::{Container, Platform, Request};
use crate::variables::Variables;

#[derive(Clone, Debug)]
struct Card {
    driver: &'static str,
    address: String,
    is_vf: bool,
    is_infiniband: bool,
    ports: usize,
    /// Gives the numbers in its names, which follow no order of the cards'.
    serial: usize,
}

fn cards() -> impl Strategy<Value = Vec<Card>> {
    let driver = prop::sample::select(&["mlx5_core", "mlx5_core", "mlx4_core", "efa"][..]);
    let traits = (driver, any::<bool>(), any::<bool>(), 1..3_usize);
    let by_address = prop::collection::btree_map((0..2_u8, any::<u8>(), 0..8_u8), traits, 1..14);
    by_address
        .prop_flat_map(|cards| Just(Vec::from_iter(cards)).prop_shuffle())
        .prop_map(|cards| {
            let card =
                |(serial, ((domain, bus, function), (driver, is_vf, is_infiniband, ports)))| Card {
                    driver,
                    address: format!("{domain:04x}:{bus:02x}:00.{function}"),
                    is_vf,
                    is_infiniband,
                    ports,
                    serial,
                };
            cards.into_iter().enumerate().map(card).collect()
        })
}

/// Bit N of `held` puts the card with serial N into a pod, which also gives it another verbs
/// number.
fn host(cards: &[Card], held: u16) -> Host {
    let mut text =
        "rdma-hook snapshot 1\nclass infiniband\nclass infiniband_verbs\nclass infiniband_mad\n"
            .to_owned();
    for Card {
        driver,
        address,
        is_vf,
        is_infiniband,
        ports,
        serial,
    } in cards
    {
        let is_held = held >> serial & 1 == 1;
        let verbs = if is_held { 40 - serial } else { *serial };
        let link = if *is_infiniband {
            "InfiniBand"
        } else {
            "Ethernet"
        };
        text += &format!(
            "function pci0000:00/{address} driver={driver} numa={}",
            serial % 2
        );
        text += if *is_vf { " physfn=00:00.0\n" } else { "\n" };
        text += &format!(
            "device dev{serial}{}\nnode uverbs{verbs} 1:{verbs}\n",
            if is_held { " held" } else { "" }
        );
        for port in 1..=*ports {
            let number = 50 - 2 * serial - port;
            text += &format!("port {port} link={link}\nnode umad{number} 2:{number}\n");
        }
    }
    snapshot::parse(&text).unwrap().host
}

fn terms() -> impl Strategy<Value = String> {
    let sets = [
        "all",
        "link=ib",
        "kind=vf",
        "numa=1",
        "driver=efa",
        "dev1*",
        "dev?",
        "link=ethernet+kind=pf",
        "allocated",
    ];
    let term = prop_oneof![
        4 => prop::sample::select(sets.to_vec()).prop_map(str::to_owned),
        1 => (0..4_u8).prop_map(|index| index.to_string()),
        1 => (0..4_u8).prop_map(|serial| format!("dev{serial}")),
    ];
    prop::collection::vec(term, 1..4).prop_map(|terms| terms.join(","))
}

/// The device's name, its address and the node's name, for each node that a container gets.
type Nodes = BTreeSet<(String, String, String)>;

/// The nodes and the names that a container gets. `None` if the request is refused.
fn serve(host: &Host, selection: &str, allow: &str) -> Option<(Nodes, BTreeSet<String>)> {
    let mut variables = Variables::default();
    variables.set(
        b"PCIDEVICE_POOL",
        host.devices()[0].function.address().as_bytes(),
    );
    variables.set(b"RDMA_VISIBLE_DEVICES", selection.as_bytes());
    let policy = Policy {
        allow: Selection::parse(allow).unwrap().unwrap(),
        management: Management::Always,
        ..Policy::default()
    };
    let container = Container::new(Platform::Enroot, false);
    let request = Request::of(&variables, &policy, &container)
        .unwrap()
        .unwrap();
    let start = Start::for_request(container, policy, request);
    let decision = Decision::of(&start, host, ContainerSoFar::Imagined).ok()?;
    decision.ensure_accepted(start.task.origin()).ok()?;

    let mut nodes = Nodes::new();
    for pin in &decision.view.pins {
        let (device, node) = pin.owner.unwrap();
        let address = device.function.address().to_owned();
        nodes.insert((node.ibdev.clone().unwrap(), address, pin.name.clone()));
    }
    Some((nodes, decision.given().into_iter().collect()))
}

fn nodes_of(card: &Card) -> Nodes {
    let mut names = vec![format!("uverbs{}", card.serial)];
    for port in 1..=card.ports {
        names.push(format!("umad{}", 50 - 2 * card.serial - port));
    }
    let names = names.into_iter();
    names
        .map(|node| (format!("dev{}", card.serial), card.address.clone(), node))
        .collect()
}

fn labels(host: &Host) -> Vec<String> {
    host.devices().iter().map(Device::label).collect()
}

fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Runs a property that can judge only a request that is served. It returns `None` for any other.
#[track_caller]
fn holds_for_served<S: Strategy>(cases: S, property: impl Fn(S::Value) -> Option<()>) {
    let judged = Cell::new(0);
    let outcome = TestRunner::new(seeded()).run(&cases, |case| {
        judged.set(judged.get() + u32::from(property(case).is_some()));
        Ok(())
    });
    outcome.unwrap();
    let (judged, all) = (judged.get(), seeded().cases);
    assert!(
        judged * 4 >= all,
        "only {judged} of {all} cases were judged"
    );
}

#[test]
fn a_container_gets_all_of_a_devices_nodes_and_no_others() {
    holds_for_served(
        (cards(), any::<u16>(), terms()),
        |(cards, held, selection)| {
            let (nodes, given) = serve(&host(&cards, held), &selection, "all")?;
            let is_given = |card: &&Card| given.contains(&format!("dev{}", card.serial));
            assert_eq!(
                nodes,
                cards.iter().filter(is_given).flat_map(nodes_of).collect()
            );
            Some(())
        },
    );
}

#[test]
fn the_result_is_within_allow() {
    let cases = (cards(), any::<u16>(), terms(), terms());
    holds_for_served(cases, |(cards, held, selection, allow)| {
        let (host, allow) = (host(&cards, held), allow.replace("allocated", "numa=0"));
        let (_, given) = serve(&host, &selection, &allow)?;
        let (_, allowed) = serve(&host, &allow, "all")?;
        let (_, uncapped) = serve(&host, &selection, "all").unwrap();
        assert_eq!(given, &uncapped & &allowed);
        Some(())
    });
}

#[test]
fn an_exclusion_never_adds() {
    let cases = (cards(), any::<u16>(), terms(), terms());
    holds_for_served(cases, |(cards, held, selection, exclusion)| {
        let host = host(&cards, held);
        let (_, without) = serve(&host, &selection, "all")?;
        // A request that misses all that the device plugin gave is refused.
        let (_, with) = serve(&host, &format!("{selection},^{exclusion}"), "all")?;
        assert!(with.is_subset(&without));
        Some(())
    });
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn holding_devices_changes_no_index(cards in cards(), held: u16) {
        prop_assert_eq!(labels(&host(&cards, held)), labels(&host(&cards, 0)));
    }

    #[test]
    fn indices_follow_the_glob_of_enroots_script(cards in cards()) {
        let mellanox = cards.iter().filter(|card| card.driver.starts_with("mlx"));
        let globbed: BTreeSet<_> = mellanox
            .map(|card| (format!("{}/{}/", card.driver, card.address), card.serial))
            .collect();
        for (index, (_, serial)) in globbed.into_iter().enumerate() {
            let (_, given) = serve(&host(&cards, 0), &index.to_string(), "all").unwrap();
            prop_assert_eq!(given, BTreeSet::from([format!("dev{serial}")]));
        }
    }

    #[test]
    fn a_snapshot_reads_back_as_it_was_written(cards in cards(), held: u16) {
        let host = host(&cards, held);
        let text = snapshot::write(&host, &snapshot::Setup::default(), &GuidReplacements::default());
        let read_back = snapshot::parse(&text).unwrap().host;
        // Writing reads what is still unread, so both are written before they are compared.
        prop_assert_eq!(snapshot::write(&read_back, &snapshot::Setup::default(), &GuidReplacements::default()), text);
        prop_assert_eq!(format!("{read_back:?}"), format!("{host:?}"));
    }
}
