//! A rail that differs from similar ones, and what else a device's own settings say.

use std::collections::BTreeMap;

use crate::admin::doctor::check::Check;
use crate::admin::doctor::finding::Finding;
use crate::admin::similar::{cards_of, similar_cards};
use crate::host::{Device, Host, Kind, Port};
use crate::phrase::first_few;

pub(super) fn check(host: &Host, nics: &[&Device]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for cards in like_cards(host, nics) {
        for (device, own, usual) in odd_ones(&cards, megabits) {
            if own < usual {
                let [own, usual] = [own, usual].map(|it| f64::from(it) / 1000.0);
                let message = format!("it runs at {own} Gb/s, and similar cards at {usual}");
                let remedy = "check the cable and the switch's port";
                findings.push(Check::RailRate.finding(message, remedy).about(device));
            }
        }
        for (device, own, usual) in odd_ones(&cards, |it| it.details().verbs_mtu()) {
            let message = format!(
                "its interface gives verbs an MTU of {own}, and similar cards have {usual}"
            );
            let remedy = "give the rails' interfaces one MTU";
            findings.push(Check::RailMtu.finding(message, remedy).about(device));
        }
        for (device, own, usual) in odd_ones(&cards, |it| it.details().partition()) {
            let message =
                format!("it is in the partition {own:#06x}, and similar cards in {usual:#06x}");
            let remedy = "check the subnet manager's partitions";
            findings.push(Check::RailPartition.finding(message, remedy).about(device));
        }
    }
    findings.extend(mixed_firmware(nics));
    findings.extend(limited_pkeys(nics));
    findings.extend(nics.iter().copied().filter_map(foreign_abi));
    findings
}

/// Only those of one board, whose port is up. EFA's figures are constants.
fn like_cards<'a>(host: &Host, nics: &[&'a Device]) -> Vec<Vec<&'a Device>> {
    let mut groups = Vec::new();
    for similar in similar_cards(host, nics) {
        let mut boards = BTreeMap::<_, Vec<_>>::new();
        for device in similar.devices {
            if device.function.is(Kind::Pf) && !device.is_efa() && uplink(device).is_some() {
                boards
                    .entry(&device.details().board)
                    .or_default()
                    .push(device);
            }
        }
        groups.extend(boards.into_values());
    }
    // The ports of two front-end cards make no majority.
    groups.retain(|devices| cards_of(devices).count() > 2);
    groups
}

/// Its one port, if that is active. A function in switchdev mode has many, which all show the uplink's rate.
fn uplink(device: &Device) -> Option<&Port> {
    let ports = device.ports().or_empty();
    ports
        .iter()
        .find(|port| ports.len() != 2 && port.is_in("active"))
}

fn megabits(device: &Device) -> Option<u32> {
    Some((uplink(device)?.gigabits().known()? * 1000.0) as u32)
}

/// Each with its own value and the usual one, which at least three of every four must have.
fn odd_ones<'a, T: Ord + Copy>(
    cards: &[&'a Device],
    value_of: impl Fn(&Device) -> Option<T>,
) -> Vec<(&'a Device, T, T)> {
    let with_value = |&device| Some((device, value_of(device)?));
    let values = Vec::from_iter(cards.iter().filter_map(with_value));
    let mut counts = BTreeMap::<T, usize>::new();
    for (_, value) in &values {
        *counts.entry(*value).or_default() += 1;
    }
    counts.retain(|_, count| *count * 4 >= values.len() * 3);
    let Some(usual) = counts.into_keys().next() else {
        return Vec::new();
    };
    let odd = values.into_iter().filter(|(_, own)| *own != usual);
    odd.map(|(device, own)| (device, own, usual)).collect()
}

/// Each board has firmware of its own.
fn mixed_firmware(nics: &[&Device]) -> Vec<Finding> {
    let mut boards = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for device in nics.iter().filter(|device| device.function.is(Kind::Pf)) {
        let details = device.details();
        if let (Some(board), Some(firmware)) = (&details.board, &details.firmware) {
            let versions = boards.entry(board).or_default();
            versions.entry(firmware).or_default().extend(device.name());
        }
    }
    boards.retain(|_, versions| versions.len() > 1);
    let notes = boards.into_iter().map(|(board, versions)| {
        let with_names = |(version, names)| format!("{version} ({})", first_few(names, 2));
        let versions = first_few(versions.into_iter().map(with_names), 4);
        Check::Firmware.finding(
            format!("the cards of the board {board} have different firmware: {versions}"),
            "bring them to one version",
        )
    });
    notes.collect()
}

fn limited_pkeys(nics: &[&Device]) -> Option<Finding> {
    let limited = nics
        .iter()
        .filter(|device| device.details().full_pkey.is_some());
    let names = first_few(limited.filter_map(|device| device.name()), 4);
    (!names.is_empty()).then(|| Check::Pkey.finding(format!("the P_Key at index 0 of {names} is a limited one beside a full one, so MPI may work where NCCL does not"),
        "set NCCL_IB_PKEY to the index of the full one, or have the subnet manager put that first",
    ))
}

/// These are the ranges of rdma-core's own providers.
fn foreign_abi(device: &Device) -> Option<Finding> {
    let stock = match device.function.driver().known()? {
        "mlx5_core" | "efa" | "bnxt_en" | "ionic" | "mana" => 1..=1,
        "ice" | "i40e" | "iavf" | "idpf" => 0..=5,
        _ => return None,
    };
    let abi = device.details().abi.filter(|abi| !stock.contains(abi))?;
    let finding = Check::KernelAbi.finding(
        format!("its driver has the ABI version {abi}, which no provider of rdma-core speaks"),
        "put the card maker's own provider into the images",
    );
    Some(finding.about(device))
}
