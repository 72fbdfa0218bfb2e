//! A part of the form `property=value`.

use anyhow::{Result, anyhow, bail};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::foreign::{EXCLUDE, NEGATIONS};
use super::terms::Part;
use crate::host::PciAddress;
use crate::vocabulary::one_of;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Property {
    Link,
    Kind,
    Driver,
    Vendor,
    Numa,
    State,
    MinRate,
    Near,
}

pub(crate) fn parse_property(name: &str, value: &str) -> Result<Part> {
    if name.starts_with(NEGATIONS) || name.ends_with('!') {
        bail!("{EXCLUDE}");
    }
    let property = one_of(name).map_err(|unknown| {
        let (name, choices) = (unknown.with_suggestion(), unknown.choices());
        anyhow!("unknown property {name}; the properties are {choices}")
    })?;
    Ok(match property {
        Property::Link => Part::Link(word_for(name, value)?),
        Property::Kind => Part::Kind(word_for(name, value)?),
        Property::State => Part::State(word_for(name, value)?),
        Property::Driver if value.is_empty() => {
            bail!("driver takes a name such as mlx5_core or efa")
        }
        Property::Driver => Part::Driver(value.to_owned()),
        Property::Vendor => match u16::from_str_radix(value.trim_start_matches("0x"), 16) {
            Ok(vendor) => Part::Vendor(vendor),
            Err(_) => bail!("vendor takes a PCI id such as 15b3"),
        },
        Property::Numa => match value.parse() {
            Ok(node) => Part::Numa(node),
            Err(_) => bail!("numa takes a node's number such as 0, or several as in numa=[0-1]"),
        },
        Property::MinRate => match value.parse::<f64>() {
            Ok(rate) if rate.is_finite() && rate >= 0.0 => Part::MinRate(rate),
            _ => bail!("min-rate takes Gb/s as a plain number such as 400"),
        },
        Property::Near if matches!(value, "gpus" | "gpu") => Part::NearGpus,
        Property::Near => match PciAddress::parse(value) {
            Some(address) => Part::Near(address),
            None => bail!(
                "near takes a PCI address such as 0000:1b:00.0, or gpus for the container's own"
            ),
        },
    })
}

fn word_for<T: DeserializeOwned>(property: &str, value: &str) -> Result<T> {
    one_of(value).map_err(|unknown| {
        let (value, choices) = (unknown.with_suggestion(), unknown.choices());
        anyhow!("unknown value {value}; {property} is one of {choices}")
    })
}
