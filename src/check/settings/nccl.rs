//! NCCL's variables, as its release 2.30 reads them.

use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::ports::{GivenPort, empty_gid_entries, names_of};
use crate::check::image_files::ImageFiles;
use crate::input_limits;
use crate::phrase::quote;
use crate::variables::Variables;

const NAMES: [&str; 4] = [
    "NCCL_IB_DISABLE",
    "NCCL_NET",
    "NCCL_IB_HCA",
    "NCCL_IB_GID_INDEX",
];

/// Each value, with the file that has set it unless the environment has.
pub(crate) struct NcclSettings(BTreeMap<&'static str, (String, Option<PathBuf>)>);

impl NcclSettings {
    /// The environment beats the user's file, and that beats the system's.
    pub(crate) fn read(variables: &Variables, root: Option<BorrowedFd>) -> Result<Self> {
        let mut settings = BTreeMap::new();
        for name in NAMES
            .into_iter()
            .filter(|name| !variables.value(name).is_empty())
        {
            settings.insert(name, (variables.value(name).to_owned(), None));
        }
        let Some(files) = root.map(ImageFiles::below) else {
            return Ok(Self(settings));
        };
        let users = match variables.value("NCCL_CONF_FILE") {
            "" => Path::new(variables.value("HOME")).join(".nccl.conf"),
            path => path.into(),
        };
        for path in [users, "/etc/nccl.conf".into()]
            .iter()
            .filter(|path| path.is_absolute())
        {
            let bytes = files
                .read(path, input_limits::JOB_CONFIG)?
                .unwrap_or_default();
            for (key, value) in String::from_utf8_lossy(&bytes)
                .lines()
                .filter_map(|line| line.split_once('='))
            {
                if let Some(name) = NAMES.into_iter().find(|name| *name == key) {
                    settings
                        .entry(name)
                        .or_insert_with(|| (value.to_owned(), Some(path.clone())));
                }
            }
        }
        Ok(Self(settings))
    }

    /// `knows_gids` says that the container's GID tables are as they will stay.
    pub(crate) fn faults(&self, ports: &[GivenPort], knows_gids: bool) -> Vec<String> {
        let mut faults = Vec::new();
        if self
            .number("NCCL_IB_DISABLE")
            .is_some_and(|number| number != 0)
        {
            faults.push(format!(
                "{} puts NCCL on TCP (unset it)",
                self.shown("NCCL_IB_DISABLE")
            ));
        }
        if self.value("NCCL_NET").eq_ignore_ascii_case("socket") {
            faults.push(format!(
                "{} puts NCCL on TCP (unset it)",
                self.shown("NCCL_NET")
            ));
        }
        let chosen: Vec<_> = ports.iter().filter(|port| self.takes(port)).collect();
        if chosen.is_empty() {
            let (setting, names) = (self.shown("NCCL_IB_HCA"), names_of(ports));
            faults.push(format!("{setting} leaves NCCL none of {names}, so it uses TCP (unset it, or name one of these)"));
        }
        // A negative index asks NCCL to find one.
        if let Some(index) = self
            .number("NCCL_IB_GID_INDEX")
            .and_then(|it| it.try_into().ok())
            && knows_gids
        {
            faults.extend(empty_gid_entries(
                &self.shown("NCCL_IB_GID_INDEX"),
                index,
                &chosen,
            ));
        }
        faults
    }

    /// The list is `[^][=]name[:port[:rail[:plane]]],…`. Without `=`, a name is a prefix.
    pub(crate) fn takes(&self, port: &GivenPort) -> bool {
        let list = self.value("NCCL_IB_HCA");
        let (excludes, list) = list
            .strip_prefix('^')
            .map_or((false, list), |rest| (true, rest));
        let (is_exact, list) = list
            .strip_prefix('=')
            .map_or((false, list), |rest| (true, rest));
        let matches = |entry: &str| {
            let mut fields = entry.split(':');
            let name = fields.next().unwrap_or_default();
            let number = fields.next().and_then(|number| number.parse::<u32>().ok());
            (port.name == name || (!is_exact && port.name.starts_with(name)))
                && number.is_none_or(|number| number == port.port.number)
        };
        let mut entries = list.split(',').filter(|entry| !entry.is_empty()).peekable();
        (entries.peek().is_none() || entries.any(matches)) != excludes
    }

    fn value(&self, name: &str) -> &str {
        self.0.get(name).map_or("", |(value, _)| value)
    }

    fn number(&self, name: &str) -> Option<i64> {
        self.value(name).trim().parse().ok()
    }

    fn shown(&self, name: &str) -> String {
        let setting = format!("{name}={}", quote(self.value(name)));
        match self.0.get(name) {
            Some((_, Some(path))) => format!("{setting} in {}", quote(&path.to_string_lossy())),
            _ => setting,
        }
    }
}
