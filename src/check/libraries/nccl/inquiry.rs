//! What can be asked for a copy of NCCL: its release, its plugin, and the libibverbs that it loads.

use std::path::PathBuf;

use anyhow::Result;

use super::plugin::{NONE_FOUND, Plugin};
use super::release::Release;
use super::settings::NcclSettings;
use crate::check::libibverbs::LIBIBVERBS;
use crate::check::libraries::asker::Asker;
use crate::check::libraries::copies::{Kind, LibraryCopy};
use crate::check::probe::{Answer, Question, Trial};

pub(crate) const KIND: Kind = Kind {
    names: &[("libnccl", 2), ("librccl", 1)],
    last_resorts: &["/opt/rocm/lib"],
};
pub(super) const OWN_LIBIBVERBS: &str = "NCCL_IBVERBS_LIB";

pub(crate) struct Inquiry {
    /// Whether a copy that was not found is worth the questions.
    pub is_expected: bool,
    /// `None` if nobody has looked.
    pub has_plugin_file: Option<bool>,
    pub is_on_efa: bool,
    pub trials: Vec<Trial>,
}

pub(crate) struct Asked {
    pub(super) release: Option<Release>,
    pub(super) settings: NcclSettings,
    pub(super) plugin: Plugin,
    /// From the copy that NCCL loads, or the last that it tries. `None` if none was asked.
    pub(super) libibverbs: Option<Answer>,
    /// The answer of the one that `NCCL_IBVERBS_LIB` names, if that does not even load.
    pub(super) unloadable: Option<Answer>,
    pub(super) uses_own_libibverbs: bool,
}

impl Inquiry {
    /// An error says that a file is past its limit.
    pub(crate) fn ask(&self, copy: &LibraryCopy, asker: &Asker) -> Result<Asked> {
        let answer = asker.ask(copy, Question::nccl).ok();
        let release = answer
            .as_ref()
            .and_then(|it| it.number("version"))
            .map(Release::of_code);
        let home = answer.as_ref().and_then(|it| it.value("home"));
        let mut asked = Asked {
            release,
            settings: NcclSettings::read(
                asker.variables,
                asker.root,
                release.unwrap_or_default(),
                home,
            )?,
            plugin: Plugin::None(NONE_FOUND.to_owned()),
            libibverbs: None,
            unloadable: None,
            uses_own_libibverbs: false,
        };
        let copy = &with_own_search_path(copy, answer.as_ref());
        match &asker.probe {
            Ok(_) if copy.path.is_some() || self.is_expected => {
                asked.plugin = Plugin::ask(copy, &asked.settings, self.is_on_efa, asker);
                self.ask_libibverbs(&mut asked, copy, asker);
            }
            Err(why) if self.may_have_plugin(&asked.settings) => {
                asked.plugin = Plugin::Unknown(format!("a plugin may decide, and {why}"));
            }
            _ => {}
        }
        Ok(asked)
    }

    /// Where the files are out of sight, only the job's settings can speak of a plugin.
    fn may_have_plugin(&self, settings: &NcclSettings) -> bool {
        let names_one = |name| {
            settings
                .text(name)
                .is_some_and(|it| !it.is_empty() && !it.eq_ignore_ascii_case("none"))
        };
        self.has_plugin_file
            .unwrap_or_else(|| names_one("NCCL_NET_PLUGIN") || names_one("NCCL_NET"))
    }

    /// NCCL keeps the first that the loader opens, whether or not that works.
    fn ask_libibverbs(&self, asked: &mut Asked, copy: &LibraryCopy, asker: &Asker) {
        let ask = |name: &str| {
            asker
                .put(&Question::verbs(name, &self.trials).looking_first_in(&copy.directories))
                .ok()
        };
        let is_read = asked.settings.release.reads_ibverbs_variable()
            && !matches!(asked.plugin, Plugin::ForVerbs(_));
        let own = asked
            .settings
            .text(OWN_LIBIBVERBS)
            .filter(|_| is_read)
            .and_then(ask);
        // One that crashes the loader would crash the job too.
        let is_kept = |answer: &Answer| answer.has_opened || answer.load_error.is_none();
        if own.as_ref().is_some_and(is_kept) {
            (asked.libibverbs, asked.uses_own_libibverbs) = (own, true);
        } else {
            asked.unloadable = own;
            asked.libibverbs = ask("libibverbs.so")
                .filter(is_kept)
                .or_else(|| ask(LIBIBVERBS));
        }
    }
}

/// What NCCL opens is also looked for along its own RPATH, as Spack sets one. The system's directories
/// must not come before the loader's cache.
fn with_own_search_path(copy: &LibraryCopy, answer: Option<&Answer>) -> LibraryCopy {
    let is_systems = |it: &&String| it.starts_with("/lib") || it.starts_with("/usr/lib");
    let own = answer
        .iter()
        .flat_map(|it| &it.searched)
        .filter(|it| !is_systems(it));
    LibraryCopy {
        path: copy.path.clone(),
        directories: copy
            .directories
            .iter()
            .cloned()
            .chain(own.map(PathBuf::from))
            .collect(),
    }
}
