//! What one copy of a library has said. None of it is trusted.

use std::collections::{BTreeMap, BTreeSet};

use nix::sys::signal::Signal;

use crate::phrase::{quote, quote_up_to};

/// The probe's own lines start with this. All others are the library's.
const MARK: &str = "@probe\t";
const LOCKING_CALLS: [&str; 3] = ["ibv_reg_mr", "ibv_create_cq", "ibv_create_qp"];
pub(super) const LAST_LINE: &[u8] = b"\n@probe\tdone\n";

#[derive(Default)]
pub(crate) struct Answer {
    /// The name that the loader was given, and then the path at which it found the library.
    pub library: String,
    /// That name alone. It may be of a library that passes its calls on to the other.
    pub asked_as: String,
    /// Whether the probe got as far as its own first line.
    pub has_started: bool,
    /// Whether the loader has opened it. It may still lack a function, which is a `load_error` too.
    pub has_opened: bool,
    pub is_whole: bool,
    pub load_error: Option<String>,
    /// `None` if it never finished its list.
    pub devices: Option<BTreeSet<String>>,
    pub has_dma_buf: bool,
    /// `None` if no libmlx5 has been loaded.
    pub has_data_direct: Option<bool>,
    /// For each device that was tried, what failed.
    pub trials: BTreeMap<String, Result<(), String>>,
    /// Those of them that did not even open.
    pub closed: BTreeSet<String>,
    /// Whether a trial has failed in a call that locks memory.
    pub has_failed_for_memory: bool,
    /// libfabric's providers, each with a domain, the best first.
    pub offers: Vec<(String, String)>,
    /// The directories in which the loader looks on the library's behalf.
    pub searched: Vec<String>,
    /// For each end of a trial with a peer that has not failed, by its place.
    pub rows: BTreeMap<String, Vec<u64>>,
    /// Single values, such as a version.
    values: BTreeMap<String, String>,
    /// The lines that the library and the loader have printed.
    pub remarks: Vec<String>,
    pub ending: Ending,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Ending {
    #[default]
    Exited,
    Crashed(Signal),
    Hung,
    Flooded,
}

impl Answer {
    pub(super) fn parse(library: &str, output: &[u8], ending: Ending) -> Self {
        let mut answer = Self {
            library: library.to_owned(),
            asked_as: library.to_owned(),
            ending,
            ..Self::default()
        };
        let mut listed = BTreeSet::new();
        for line in String::from_utf8_lossy(output)
            .lines()
            .filter(|line| !line.is_empty())
        {
            let Some(fields) = line.strip_prefix(MARK) else {
                answer.remarks.push(line.to_owned());
                continue;
            };
            match Vec::from_iter(fields.splitn(4, '\t'))[..] {
                ["started"] => answer.has_started = true,
                ["searches", directory] => answer.searched.push(directory.to_owned()),
                ["row", place, numbers] => {
                    let numbers = numbers.split_whitespace().filter_map(|it| it.parse().ok());
                    answer.rows.insert(place.to_owned(), numbers.collect());
                }
                ["opened"] => answer.has_opened = true,
                ["done"] => answer.is_whole = true,
                ["unloadable", reason, ..] => answer.load_error = Some(reason.to_owned()),
                ["loaded", path] => path.clone_into(&mut answer.library),
                ["lists", name] => drop(listed.insert(name.to_owned())),
                ["listed"] => answer.devices = Some(std::mem::take(&mut listed)),
                ["dma-buf", has] => answer.has_dma_buf = has == "yes",
                ["data-direct", has] => answer.has_data_direct = Some(has == "yes"),
                ["works", name] => drop(answer.trials.insert(name.to_owned(), Ok(()))),
                ["fails", name, call, reason] => {
                    answer.has_failed_for_memory |= LOCKING_CALLS.contains(&call);
                    answer
                        .closed
                        .extend((call == "ibv_open_device").then(|| name.to_owned()));
                    let failure = format!("{call} failed with {}", quote(reason));
                    answer.trials.insert(name.to_owned(), Err(failure));
                }
                ["offers", provider, domain] => {
                    answer.offers.push((provider.to_owned(), domain.to_owned()))
                }
                [name, value] => drop(answer.values.insert(name.to_owned(), value.to_owned())),
                _ => {}
            }
        }
        answer
    }

    pub(crate) fn value(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    pub(crate) fn number(&self, name: &str) -> Option<u32> {
        self.value(name)?.parse().ok()
    }

    /// As UCX and libfabric give it.
    pub(crate) fn version(&self) -> Option<String> {
        Some(format!(
            "{}.{}",
            self.number("major")?,
            self.number("minor")?
        ))
    }

    pub(crate) fn has_exited(&self) -> bool {
        self.ending == Ending::Exited
    }

    /// Why it is no answer, if it is none.
    pub(crate) fn lack(&self) -> Option<String> {
        match &self.load_error {
            Some(error) => Some(format!("it cannot be loaded: {}", quote_up_to(error, 240))),
            None if self.is_whole => None,
            None => Some(format!("it {}", self.ending.text())),
        }
    }

    /// Whether the loader has found no such file, as against one that it cannot use.
    pub(crate) fn is_absent(&self) -> bool {
        let error = self.load_error.as_deref().unwrap_or_default();
        let is_about_itself = error.starts_with(&format!("{}: ", self.library))
            || error.starts_with(&format!("Error loading shared library {}: ", self.library));
        is_about_itself && error.contains("No such file")
    }

    /// Whether the image's loader could run the probe at all.
    pub(crate) fn is_of_use(&self) -> bool {
        self.has_started || self.ending != Ending::Exited
    }

    pub(crate) fn lists(&self, name: Option<&str>) -> bool {
        self.devices
            .as_ref()
            .zip(name)
            .is_some_and(|(devices, name)| devices.contains(name))
    }
}

impl Ending {
    /// What a library did that gave no answer.
    pub(crate) fn text(self) -> String {
        match self {
            Self::Exited => "ended the process".to_owned(),
            Self::Crashed(signal) => format!("crashed with {signal}"),
            Self::Hung => "did not answer in time".to_owned(),
            Self::Flooded => "printed without end".to_owned(),
        }
    }
}
