//! NCCL's variables and files, read as NCCL reads them.

use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::name_list::{NameList, leading_number};
use super::release::Release;
use crate::check::facts::Facts;
use crate::check::image::ImageFiles;
use crate::input_limits;
use crate::phrase::{quote, quote_up_to};
use crate::variables::{Variables, is_setting};

pub(super) const DEVICES: &str = "NCCL_IB_HCA";
pub(super) const NETWORK: &str = "NCCL_NET";
pub(super) const PKEY_INDEX: &str = "NCCL_IB_PKEY";
const PREFIX: &str = "NCCL_";

#[derive(Default)]
pub(crate) struct NcclSettings {
    /// Each with the file that has set it, unless the environment has.
    values: BTreeMap<String, (String, Option<Arc<Path>>)>,
    pub(super) release: Release,
}

impl NcclSettings {
    /// For a caller that has not asked the job's NCCL for its release.
    pub(crate) fn of_job(facts: &Facts) -> Result<Self> {
        Self::read(
            facts.variables,
            facts.witness.final_root(),
            Release::default(),
            None,
        )
    }

    /// The environment beats the user's file, even with an empty value, and that beats the system's.
    /// `accounts_home` is what the user database says.
    pub(super) fn read(
        variables: &Variables,
        root: Option<BorrowedFd>,
        release: Release,
        accounts_home: Option<&str>,
    ) -> Result<Self> {
        let mut values = BTreeMap::new();
        for (name, value) in variables
            .of_the_job()
            .filter(|(name, _)| name.starts_with(PREFIX))
        {
            values.insert(name.clone(), (value.clone(), None));
        }
        let Some(files) = root.map(ImageFiles::below) else {
            return Ok(Self { values, release });
        };
        let home = if release.reads_home_variable() {
            variables.literal("HOME")
        } else {
            accounts_home
        };
        let users = match variables.literal("NCCL_CONF_FILE") {
            Some(path) if !path.is_empty() && release.reads_conf_file_variable() => {
                Some(PathBuf::from(path))
            }
            _ => home.map(|home| Path::new(home).join(".nccl.conf")),
        };
        // A relative path depends on the program's working directory.
        for path in users
            .into_iter()
            .filter(|it| it.is_absolute())
            .chain(["/etc/nccl.conf".into()])
        {
            let bytes = files
                .read(&path, input_limits::JOB_CONFIG)?
                .unwrap_or_default();
            let path = Arc::<Path>::from(path);
            for line in String::from_utf8_lossy(&bytes).split('\n') {
                let line = line
                    .strip_suffix('\r')
                    .filter(|_| release.drops_carriage_returns())
                    .unwrap_or(line);
                if let Some((name, value)) =
                    line.split_once('=').filter(|_| line.starts_with(PREFIX))
                {
                    values
                        .entry(name.to_owned())
                        .or_insert_with(|| (value.to_owned(), Some(Arc::clone(&path))));
                }
            }
        }
        Ok(Self { values, release })
    }

    pub(crate) fn has_any(&self) -> bool {
        self.values.keys().any(|name| is_setting(name))
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(|(value, _)| value.as_str())
    }

    /// `None` where NCCL takes its default.
    pub(super) fn number(&self, name: &str) -> Option<i64> {
        let text = self.text(name).filter(|it| !it.is_empty())?;
        match self.release.is_strict_about(name) {
            true => text.trim_start().parse().ok(),
            false => leading_number(text, 0),
        }
    }

    pub(super) fn is_on(&self, name: &str) -> bool {
        self.number(name).is_some_and(|number| number != 0)
    }

    pub(crate) fn devices(&self) -> NameList<'_> {
        NameList::parse(self.text(DEVICES).unwrap_or_default())
    }

    /// NCCL keeps only the low 16 bits.
    pub(crate) fn pkey_index(&self) -> Option<u16> {
        self.number(PKEY_INDEX).map(|index| index as u16)
    }

    pub(crate) fn traffic_class(&self) -> u8 {
        self.number("NCCL_IB_TC")
            .and_then(|it| it.try_into().ok())
            .unwrap_or(0)
    }

    pub(crate) fn service_level(&self) -> u8 {
        self.number("NCCL_IB_SL")
            .and_then(|it| it.try_into().ok())
            .unwrap_or(0)
    }

    pub(crate) fn keeps_to_rails(&self) -> bool {
        self.number("NCCL_CROSS_NIC") == Some(0)
    }

    pub(crate) fn uses_data_direct(&self) -> bool {
        self.number("NCCL_IB_DATA_DIRECT").is_none_or(|it| it > 0)
    }

    /// The setting that turns GPUDirect off.
    pub(crate) fn against_gpu_direct(&self) -> Option<String> {
        const LEVEL: &str = "NCCL_NET_GDR_LEVEL";
        let level = self.text(LEVEL)?;
        // 0 is the old name of that level.
        let is_zero = level.starts_with('0') && self.number(LEVEL) == Some(0);
        (level == "LOC" || is_zero).then(|| self.shown(LEVEL))
    }

    /// With its value in quotes, so that a stray character shows.
    pub(super) fn shown(&self, name: &str) -> String {
        let setting = format!(
            "{name}={}",
            quote_up_to(self.text(name).unwrap_or_default(), 400)
        );
        match self.values.get(name) {
            Some((_, Some(path))) => format!("{setting} in {}", quote(&path.to_string_lossy())),
            _ => setting,
        }
    }
}
