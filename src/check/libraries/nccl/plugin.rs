//! The network plugin, which NCCL prefers to its own transports.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::settings::{NETWORK, NcclSettings};
use crate::check::libraries::asker::Asker;
use crate::check::libraries::copies::{LibraryCopy, Search};
use crate::check::libraries::libfabric;
use crate::check::probe::Question;
use crate::phrase::{quote, quote_up_to};

const PLUGINS: &str = "NCCL_NET_PLUGIN";
/// NCCL reads no more.
const MOST_PLUGINS: usize = 14;
/// The job's program has loaded these by the time that NCCL opens a plugin, wherever they lie.
const GPU_LIBRARIES: [&str; 4] = ["libcuda", "libnvidia-ml", "libamdhip", "libhsa-runtime"];
/// How the names of HPC-X's plugin start, and those of AWS's. Each takes another of its names as it starts.
const HPC_X: [&str; 4] = ["nccl rdma plugin", "ibext", "ucx", "spcx"];
const AWS: [&str; 3] = ["libfabric", "aws libfabric", "ofi"];
/// NVIDIA's images have these beside HPC-X's, and name one in `NCCL_NET_PLUGIN` as a shell starts on AWS.
const SPARES_FOR_EFA: [&str; 2] = ["libnccl-net-ofi.so", "libnccl-net-aws-ofi.so"];
pub(super) const NONE_FOUND: &str = "none is found";

pub(super) enum Plugin {
    /// With the reason.
    None(String),
    /// HPC-X's, with its name.
    ForVerbs(String),
    /// With its name, and what its libfabric offers if it has one.
    Other(String, Box<libfabric::Asked>),
    /// With the reason.
    Unknown(String),
}

/// For a job whose libraries may not run.
pub(crate) fn has_plugin_file(
    search: &Search,
    copies: &[LibraryCopy],
    settings: &NcclSettings,
) -> Result<bool> {
    for name in file_names(settings, false)
        .iter()
        .chain(&file_names(settings, true))
    {
        let directories = copies.iter().flat_map(|copy| &copy.directories);
        if search.loader.find(name)?.is_some()
            || search
                .loader
                .files
                .first_of(directories.map(|it| it.join(name)))?
                .is_some()
        {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Plugin {
    /// The first that loads, and that NCCL would keep.
    pub(super) fn ask(
        copy: &LibraryCopy,
        settings: &NcclSettings,
        is_on_efa: bool,
        asker: &Asker,
    ) -> Self {
        let mut why_none = NONE_FOUND.to_owned();
        for file in file_names(settings, is_rccl(copy)) {
            match Self::in_file(&file, copy, settings, asker) {
                Self::None(why) if why == NONE_FOUND => {}
                Self::None(why) => why_none = why,
                Self::ForVerbs(name) if is_on_efa => {
                    why_none = format!("the one that loads, {}, is for verbs", quote(&name))
                }
                plugin => return plugin,
            }
        }
        let has_spare = || {
            SPARES_FOR_EFA
                .iter()
                .any(|file| matches!(Self::in_file(file, copy, settings, asker), Self::Other(..)))
        };
        if is_on_efa && settings.text(PLUGINS).is_none() && has_spare() {
            Self::Unknown(format!(
                "it takes the plugin for EFA only if a script sets {PLUGINS}"
            ))
        } else if is_rccl(copy) && settings.text(NETWORK).is_some() {
            Self::Unknown("RCCL may have that network built in".to_owned())
        } else {
            Self::None(why_none)
        }
    }

    fn in_file(file: &str, copy: &LibraryCopy, settings: &NcclSettings, asker: &Asker) -> Self {
        if file.eq_ignore_ascii_case("STATIC_PLUGIN") {
            return Self::Unknown("its plugin is linked into the job's program".to_owned());
        }
        let tables = settings
            .release
            .plugin_tables()
            .rev()
            .map(|it| format!("ncclNetPlugin_v{it}"));
        let question =
            Question::nccl_plugin(file, tables.collect()).looking_first_in(&copy.directories);
        let answer = match asker.put(&question) {
            Ok(answer) => answer,
            Err(why) => return Self::Unknown(why),
        };
        match (answer.value("name"), &answer.load_error, answer.lack()) {
            (Some(name), ..) if is_ruled_out(name, settings) => {
                Self::None(format!("the one that loads is {}", quote(name)))
            }
            (Some(name), ..) if is_among(name, &HPC_X) => Self::ForVerbs(name.to_owned()),
            (Some(name), ..) => {
                let plugin = LibraryCopy {
                    path: Some(PathBuf::from(file)),
                    ..copy.clone()
                };
                Self::Other(name.to_owned(), Box::new(libfabric::ask(&plugin, asker)))
            }
            _ if answer.is_absent() => Self::None(NONE_FOUND.to_owned()),
            (_, Some(error), _) if !GPU_LIBRARIES.iter().any(|it| error.contains(it)) => {
                Self::None(format!(
                    "the one that is there does not load: {}",
                    quote_up_to(error, 240)
                ))
            }
            (.., Some(lack)) => Self::Unknown(format!("of its plugin {}, {lack}", quote(file))),
            (.., None) => Self::None(format!("{} is for another release of NCCL", quote(file))),
        }
    }
}

/// Whether `NCCL_NET` names another plugin. One that is not known here might take any name.
fn is_ruled_out(name: &str, settings: &NcclSettings) -> bool {
    let is_other = |names: &[&str], wanted| is_among(name, names) && !is_among(wanted, names);
    settings
        .text(NETWORK)
        .is_some_and(|wanted| is_other(&HPC_X, wanted) || is_other(&AWS, wanted))
}

fn is_among(name: &str, starts: &[&str]) -> bool {
    starts
        .iter()
        .any(|start| name.to_ascii_lowercase().starts_with(start))
}

pub(super) fn is_rccl(copy: &LibraryCopy) -> bool {
    let name = copy.path.as_deref().and_then(Path::file_name);
    name.is_some_and(|it| it.to_string_lossy().starts_with("librccl"))
}

/// NCCL tries each entry of the variable as a file, and then as the suffix of one.
fn file_names(settings: &NcclSettings, is_rccl: bool) -> Vec<String> {
    let stems: &[&str] = if is_rccl {
        &["librccl-net", "libnccl-net"]
    } else {
        &["libnccl-net"]
    };
    let is_read = |list: &&str| !list.is_empty() || settings.release.reads_plugin_list();
    let Some(list) = settings.text(PLUGINS).filter(is_read) else {
        return stems.iter().map(|stem| format!("{stem}.so")).collect();
    };
    let mut names = Vec::new();
    for entry in list
        .split(',')
        .filter(|it| !it.is_empty())
        .take(MOST_PLUGINS)
    {
        names.push(entry.to_owned());
        names.extend(stems.iter().map(|stem| format!("{stem}-{entry}.so")));
    }
    names
}
