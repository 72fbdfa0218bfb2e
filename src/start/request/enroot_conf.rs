//! `MELLANOX_VISIBLE_DEVICES` in `enroot.conf`. enroot sets it for every job that does not, so it
//! passes for the job's own request, and the policy's `default` never applies.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::input_limits;
use crate::phrase::quote;
use crate::selection::{Scope, is_quote};
use crate::variables::Variables;

pub(crate) struct SiteRequest {
    pub value: String,
    file: PathBuf,
    line: usize,
}

impl SiteRequest {
    /// `directory` is enroot's `ENROOT_SYSCONF_PATH`. The first value that is not empty counts.
    pub(crate) fn in_enroot_conf(directory: &Path) -> Option<Self> {
        let drop_ins = std::fs::read_dir(directory.join("enroot.conf.d"))
            .into_iter()
            .flatten();
        let mut files: Vec<_> = drop_ins.flatten().map(|entry| entry.path()).collect();
        files.retain(|path| path.extension().is_some_and(|ending| ending == "conf"));
        files.sort();
        files.insert(0, directory.join("enroot.conf"));
        let request = files.into_iter().find_map(Self::in_file)?;
        let mut variables = Variables::default();
        variables.set(
            Scope::Mellanox.variable().as_bytes(),
            request.value.as_bytes(),
        );
        variables.has_selection().then_some(request)
    }

    fn in_file(file: PathBuf) -> Option<Self> {
        let text = input_limits::read_lossy(&file, input_limits::JOB_CONFIG)?;
        for (index, line) in text.lines().enumerate() {
            let (key, value) = line
                .trim_start()
                .split_once([' ', '\t', '='])
                .unwrap_or_default();
            // enroot lets a shell read the value, which drops a comment and quotes.
            let value = value.split(" #").next().unwrap_or_default();
            let value = value.trim_matches(|c: char| c == '=' || c.is_whitespace() || is_quote(c));
            if key == Scope::Mellanox.variable() && !value.is_empty() {
                return Some(Self {
                    value: value.to_owned(),
                    file,
                    line: index + 1,
                });
            }
        }
        None
    }
}

impl fmt::Display for SiteRequest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (file, variable) = (self.file.display(), Scope::Mellanox.variable());
        write!(
            f,
            "{file}, line {}, sets {variable} to {} for every job",
            self.line,
            quote(&self.value)
        )
    }
}
