//! Which ports of different nodes belong together. Names differ between nodes and boots, so a port is
//! known by its subnet, else by its PCI address, and only then by its position.

use super::usual::most_common;
use crate::check::peers::wire::{PortFacts, Text};
use crate::input_limits;

#[derive(Clone, Copy, Default)]
pub(crate) struct Seat {
    pub rail: usize,
    /// It is there by its position, though something speaks against that. So it may be on a rail that
    /// no other node of the job has.
    pub is_guess: bool,
}

const MOST_RAILS: usize = 2 * input_limits::RANK_PORTS;

type Key = fn(&PortFacts) -> Option<(&Text, &Text)>;
const BY_SUBNET: Key = |it| Some((&it.link, it.subnet.as_ref()?));
const BY_PLACE: Key = |it| Some((&it.link, it.place.as_ref()?));

/// One for each port of each node, in that order. The rails are those of the most usual node, and
/// then any that others have beyond those.
pub(super) fn seats_of(nodes: &[Vec<&PortFacts>]) -> Vec<Seat> {
    let with_ports = || nodes.iter().filter(|it| !it.is_empty());
    let usual_count = most_common(with_ports().map(Vec::len)).map(|(count, _)| count);
    let mut candidates = Vec::from_iter(with_ports().filter(|it| Some(it.len()) == usual_count));
    for key in [BY_SUBNET, BY_PLACE] {
        let usual = most_common(candidates.iter().map(|it| keys_of(it, key))).map(|(keys, _)| keys);
        candidates.retain(|it| Some(keys_of(it, key)) == usual);
    }
    // In some clouds each VM has addresses of its own, and then they speak against nothing.
    let places_agree = most_common(with_ports().map(|it| keys_of(it, BY_PLACE)))
        .is_some_and(|(_, count)| count > 1);
    let mut rails = candidates.first().map(|it| it.to_vec()).unwrap_or_default();
    let usual_rails = rails.len();
    nodes
        .iter()
        .flat_map(|node| seat_node(node, &mut rails, usual_rails, places_agree))
        .collect()
}

/// `rails` has a port that stands for each.
fn seat_node<'a>(
    ports: &[&'a PortFacts],
    rails: &mut Vec<&'a PortFacts>,
    usual_rails: usize,
    places_agree: bool,
) -> Vec<Seat> {
    let mut seats = vec![None; ports.len()];
    let is_free =
        |seats: &[Option<Seat>], rail: usize| !seats.iter().flatten().any(|it| it.rail == rail);
    for key in [BY_SUBNET, BY_PLACE] {
        for (place, port) in ports.iter().enumerate() {
            let rail = key(port)
                .and_then(|own| only_one_with(own, key, ports).and(only_one_with(own, key, rails)));
            if let Some(rail) = rail.filter(|rail| is_free(&seats, *rail))
                && let Some(seat @ None) = seats.get_mut(place)
            {
                *seat = Some(Seat {
                    rail,
                    is_guess: false,
                });
            }
        }
    }

    let mut free_rails = Vec::from_iter((0..rails.len()).filter(|rail| is_free(&seats, *rail)));
    let left = seats.iter().filter(|it| it.is_none()).count();
    let is_one_for_one = left
        == free_rails
            .iter()
            .filter(|rail| **rail < usual_rails)
            .count();
    let mut by_position = |port: &'a PortFacts| {
        let has_its_link = |rail: &usize| rails.get(*rail).is_some_and(|it| it.link == port.link);
        // A port of the wrong kind in the place of a missing one is a fault, and no rail of its own.
        let takes_any = (is_one_for_one || rails.len() >= MOST_RAILS) && !free_rails.is_empty();
        match free_rails
            .iter()
            .position(has_its_link)
            .or(takes_any.then_some(0))
        {
            Some(free) => Seat {
                rail: free_rails.remove(free),
                is_guess: !is_one_for_one || (places_agree && port.place.is_some()),
            },
            None => {
                rails.push(port);
                Seat {
                    rail: rails.len() - 1,
                    is_guess: true,
                }
            }
        }
    };
    seats
        .into_iter()
        .zip(ports)
        .map(|(seat, port)| seat.unwrap_or_else(|| by_position(port)))
        .collect()
}

fn keys_of<'a>(ports: &[&'a PortFacts], key: Key) -> Vec<Option<(&'a Text, &'a Text)>> {
    ports.iter().map(|it| key(it)).collect()
}

fn only_one_with(wanted: (&Text, &Text), key: Key, ports: &[&PortFacts]) -> Option<usize> {
    let mut places = (0..).zip(ports).filter(|(_, it)| key(it) == Some(wanted));
    places
        .next()
        .filter(|_| places.next().is_none())
        .map(|(place, _)| place)
}
