//! What a name that no device has was probably meant to be. A name that is just another host's
//! gets no advice, so that one value fits a fleet.

use crate::host::{Device, Node};
use crate::phrase::quote;
use crate::selection::eval::{every_name, is_driver};
use crate::selection::syntax::{Groups, Part, parse_number, parse_property};

pub(crate) struct Adviser<'a> {
    devices: Vec<&'a Device>,
    groups: &'a Groups,
    /// Whether a name might have been meant as the start or the middle of longer ones.
    may_be_partial: bool,
}

impl<'a> Adviser<'a> {
    pub(crate) fn new(devices: Vec<&'a Device>, groups: &'a Groups, may_be_partial: bool) -> Self {
        Self {
            devices,
            groups,
            may_be_partial,
        }
    }

    pub(crate) fn on(&self, part: &Part) -> Option<String> {
        match part {
            Part::Name(name) => self.on_name(name),
            Part::Glob(pattern) => self.on_glob(pattern.as_str()),
            Part::Driver(name) => self.on_driver(name),
            Part::AnyOf(parts) => match parts.first() {
                Some(Part::Name(name)) => spelling_advice(name, &self.names()),
                _ => None,
            },
            _ => None,
        }
    }

    fn on_name(&self, name: &str) -> Option<String> {
        let names = self.names();
        self.group_advice(name)
            .or_else(|| management_advice(name, &self.devices))
            .or_else(|| prefix_advice(name, &names).filter(|_| self.may_be_partial))
            .or_else(|| self.property_advice(name))
            .or_else(|| two_names_advice(name, &names))
            .or_else(|| spelling_advice(name, &names))
    }

    /// A regular expression writes `.*` for a glob's `*`, and a glob must match a whole name.
    fn on_glob(&self, pattern: &str) -> Option<String> {
        let mut guesses = vec![
            pattern.trim_matches(['[', ']']).to_owned(),
            pattern.replace(".*", "*"),
            pattern.replace('-', "_"),
        ];
        if self.may_be_partial {
            guesses.extend([format!("*{pattern}"), format!("{pattern}*")]);
        }
        let names = self.names();
        let guess = guesses.into_iter().find(|guess| {
            let glob = glob::Pattern::new(guess);
            glob.is_ok_and(|glob| names.iter().any(|name| glob.matches(name)))
        })?;
        Some(format!("did you mean {}?", quote(&guess)))
    }

    fn on_driver(&self, name: &str) -> Option<String> {
        let is_like_it = |known: &&str| known.starts_with(name) || is_slip_for(name, known);
        let known = self.drivers().find(is_like_it)?;
        Some(format!("did you mean driver={known}?"))
    }

    fn group_advice(&self, name: &str) -> Option<String> {
        self.groups.get(name).ok()?;
        Some(format!("for the policy's group, write @{name}"))
    }

    fn property_advice(&self, name: &str) -> Option<String> {
        let mut properties = ["link", "kind", "state"].into_iter();
        let property = match properties.find(|it| parse_property(it, name).is_ok()) {
            Some(property) => property,
            None if self.may_be_partial && self.drivers().any(|it| is_driver(it, name)) => "driver",
            None => return None,
        };
        Some(format!("for that kind of device, write {property}={name}"))
    }

    fn names(&self) -> Vec<&str> {
        self.devices.iter().copied().flat_map(every_name).collect()
    }

    fn drivers(&self) -> impl Iterator<Item = &str> {
        let devices = self.devices.iter();
        devices.filter_map(|device| device.function.driver().known())
    }
}

/// `mlx5_` and `10`, for `mlx5_10`.
pub(crate) fn stem_and_number(name: &str) -> Option<(&str, usize)> {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    Some((stem, parse_number(name.strip_prefix(stem)?)?))
}

/// For `mlx5_1-mlx5_3`, `mlx5_1-3` and `mlx5_1:mlx5_2`.
fn two_names_advice(text: &str, names: &[&str]) -> Option<String> {
    let is_known = |name: &str| names.iter().any(|known| known.eq_ignore_ascii_case(name));
    for mark in ["..", "-", ":", "."] {
        let Some((first, second)) = text.split_once(mark).filter(|(first, _)| is_known(first))
        else {
            continue;
        };
        if matches!(mark, ".." | "-")
            && let Some((stem, low)) = stem_and_number(first)
            && let Some(high) = parse_number(second.trim_start_matches(stem))
        {
            return Some(format!("for a range, write {stem}[{low}-{high}]"));
        }
        if is_known(second) {
            return Some(format!("for two devices, write {first},{second}"));
        }
    }
    None
}

fn management_advice(name: &str, devices: &[&Device]) -> Option<String> {
    if !Node::is_management_name(name) {
        return None;
    }
    let has_it = |device: &&Device| device.nodes().any(|node| node.name == name);
    let owner = devices.iter().copied().find(has_it)?.name()?;
    Some(format!(
        "name its device, {owner}; the policy's \"management\" says who gets such nodes"
    ))
}

fn prefix_advice(name: &str, names: &[&str]) -> Option<String> {
    let longer = names
        .iter()
        .find(|known| known.to_ascii_lowercase().starts_with(name))?;
    Some(format!(
        "a name is exact here, and no prefix as it is to NCCL; for {longer}, write {name}*"
    ))
}

fn spelling_advice(name: &str, names: &[&str]) -> Option<String> {
    let close = names.iter().filter(|known| is_slip_for(name, known));
    let known = close.min_by_key(|known| strsim::osa_distance(name, known))?;
    Some(format!("did you mean {}?", quote(known)))
}

/// Two names that differ only in their numbers are two devices, and not a slip of the pen.
fn is_slip_for(name: &str, known: &str) -> bool {
    let known = known.to_ascii_lowercase();
    let is_close = strsim::osa_distance(name, &known) <= (known.len() / 3).min(2);
    is_close
        && !known.starts_with(name)
        && last_digit(name) == last_digit(&known)
        && shape_of(name) != shape_of(&known)
}

fn last_digit(name: &str) -> Option<char> {
    name.chars().rfind(char::is_ascii_digit)
}

/// The name with each number as one `0`.
fn shape_of(name: &str) -> Vec<char> {
    let mut shape: Vec<_> = name
        .chars()
        .map(|c| if c.is_ascii_digit() { '0' } else { c })
        .collect();
    shape.dedup_by(|a, b| *a == '0' && *b == '0');
    shape
}
