//! Why a port does not reach others, where a trial or a comparison shows that.

use super::compare::{DIVIDING, Property};
use super::evidence::{Evidence, Kind, Symptom};
use super::layout::{Fabric, PortId};
use super::usual::{majority, most_common};

const SUBNET: Property = |it| Some(format!("the subnet {}", it.subnet.as_ref()?));

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    /// The port's node has it, whatever other nodes do.
    Own(String),
    /// A switch could do the same to several ports.
    OnTheWay(String),
}

impl Cause {
    pub(super) fn text(self) -> String {
        match self {
            Self::Own(text) | Self::OnTheWay(text) => text,
        }
    }
}

/// `others` are the ports that it should reach. With `is_singled_out` off, the remedy names no one port.
pub(super) fn cause_of(
    port: PortId,
    others: &[PortId],
    is_singled_out: bool,
    fabric: &Fabric,
    evidence: &Evidence,
) -> Cause {
    let facts = &fabric.port(port).facts;
    let place = if is_singled_out {
        "its switch port"
    } else {
        "the switches between them"
    };
    let differs_in = |property: &Property| {
        // A sample is enough, and keeps the work for one port small.
        let usual = majority(
            others
                .iter()
                .take(32)
                .map(|it| property(&fabric.port(*it).facts)),
        )??;
        let own = property(facts).filter(|own| *own != usual)?;
        Some(format!(
            "{} has {own}, and the rest of the rail has {usual}",
            if is_singled_out {
                "it".to_owned()
            } else {
                fabric.label(port)
            }
        ))
    };
    let symptoms = evidence
        .partners_on_rail(port, fabric)
        .filter_map(|(_, symptom)| symptom);
    let symptom = most_common(symptoms).map_or(&Symptom::NoAnswer, |(symptom, _)| symptom);
    let plain_works = evidence
        .partners(port, Kind::Plain)
        .any(|(_, symptom)| symptom.is_none());

    if let Some(class) = facts.class.as_ref().filter(|_| plain_works) {
        return Cause::OnTheWay(format!(
            "writes arrive, but not with the job's {class}; let that class through at {place}"
        ));
    }
    match symptom {
        Symptom::OnlySmall => {
            let bytes = others
                .iter()
                .take(1)
                .chain([&port])
                .filter_map(|it| fabric.port(*it).facts.mtu)
                .min();
            let large = bytes.map_or("large".to_owned(), |it| format!("{it}-byte"));
            return Cause::OnTheWay(format!(
                "small writes arrive and {large} ones do not; raise the MTU of {place}"
            ));
        }
        Symptom::Garbled => {
            return Cause::OnTheWay(
                "writes are acknowledged, and other data arrives; check the card and its PCIe link"
                    .to_owned(),
            );
        }
        Symptom::Error(..) | Symptom::NoAnswer => {}
    }
    if let Some(difference) = DIVIDING.iter().find_map(differs_in) {
        return Cause::Own(format!("{difference}; make them the same"));
    }
    if let Some(stray) = evidence
        .strays(port, fabric)
        .next()
        .filter(|_| is_singled_out)
    {
        let rail = fabric.port(stray).seat.rail;
        return Cause::Own(format!(
            "it reaches rail {rail} and not its own; look for crossed cables"
        ));
    }
    match (differs_in(&SUBNET), symptom) {
        // On a routed fabric each leaf may have its own.
        (Some(difference), _) => Cause::OnTheWay(format!(
            "no answer, and {difference}; correct the address, or add a route"
        )),
        (None, Symptom::Error(at, error)) if *at == port && is_singled_out => {
            Cause::Own(format!("{error}; see dmesg there"))
        }
        (None, Symptom::Error(at, error)) => Cause::OnTheWay(format!(
            "on {}, {error}; check the addresses and routes",
            fabric.label(*at)
        )),
        (None, _) if is_singled_out => Cause::OnTheWay(
            "no answer; check its cable, its switch port and its address".to_owned(),
        ),
        (None, _) => Cause::OnTheWay(
            "no answer; check the switches, routes and firewalls between them".to_owned(),
        ),
    }
}
