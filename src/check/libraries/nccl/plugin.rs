//! The network plugin, which NCCL prefers to its own transports.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::settings::NcclSettings;
use crate::check::libraries::asker::Asker;
use crate::check::libraries::copies::{LibraryCopy, Search};
use crate::check::libraries::libfabric;
use crate::check::probe::Question;
use crate::phrase::{quote, quote_up_to};

const PLUGINS: &str = "NCCL_NET_PLUGIN";
/// NCCL reads no more.
const MOST_PLUGINS: usize = 14;
/// The versions of its table that a plugin may have. The last few are still to come.
const TABLE_VERSIONS: std::ops::RangeInclusive<u32> = 4..=20;
/// The job's program has loaded these by the time that NCCL opens a plugin, wherever they lie.
const GPU_LIBRARIES: [&str; 4] = ["libcuda", "libnvidia-ml", "libamdhip", "libhsa-runtime"];
/// The names of HPC-X's plugin, which makes the same choices as NCCL's own transport for verbs.
const LIKE_NCCLS_OWN: [&str; 2] = ["IBext", "NCCL RDMA Plugin"];

pub(super) enum Plugin {
    /// With what the loader says of one that is there and does not load.
    None(Option<String>),
    /// With its name.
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
    /// The first that loads.
    pub(super) fn ask(copy: &LibraryCopy, settings: &NcclSettings, asker: &Asker) -> Self {
        let tables = Vec::from_iter(
            TABLE_VERSIONS
                .rev()
                .map(|it| format!("ncclNetPlugin_v{it}")),
        );
        let mut complaint = None;
        for file in file_names(settings, is_rccl(copy)) {
            // This one is a part of the job's program.
            if file.eq_ignore_ascii_case("STATIC_PLUGIN") {
                return Self::Unknown("its plugin is linked into the job's program".to_owned());
            }
            let answer = match asker.put(
                &Question::nccl_plugin(&file, tables.clone()).looking_first_in(&copy.directories),
            ) {
                Ok(answer) => answer,
                Err(why) => return Self::Unknown(why),
            };
            match (answer.value("name"), &answer.load_error) {
                (Some(name), _) if LIKE_NCCLS_OWN.iter().any(|it| name.starts_with(it)) => {
                    return Self::ForVerbs(name.to_owned());
                }
                (Some(name), _) => {
                    let plugin = LibraryCopy {
                        path: Some(PathBuf::from(file)),
                        ..copy.clone()
                    };
                    return Self::Other(name.to_owned(), Box::new(libfabric::ask(&plugin, asker)));
                }
                (None, Some(_)) if answer.is_absent() => {}
                (None, Some(error)) if !GPU_LIBRARIES.iter().any(|it| error.contains(it)) => {
                    complaint = complaint.or(Some(quote_up_to(error, 240)));
                }
                (None, _) => {
                    if let Some(lack) = answer.lack() {
                        return Self::Unknown(format!("of its plugin {}, {lack}", quote(&file)));
                    }
                }
            }
        }
        Self::None(complaint)
    }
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
    let Some(list) = settings.text(PLUGINS) else {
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
