//! The administrator's policy, `/etc/rdma-hook/config.toml`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use toml::de::{DeTable, DeValue};

use crate::limits;
use crate::model::{Container, Device, Kind, is_file_name};
use crate::phrase::{first_few, joined, quote, suggestion};
use crate::request::{Part, Selection};

const DEFAULT_PATH: &str = "/etc/rdma-hook/config.toml";
const KEYS: [&str; 7] = [
    "allow",
    "grant",
    "management",
    "on_unavailable",
    "runtime",
    "log_file",
    "groups",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Management {
    Never,
    Privileged,
    Always,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnUnavailable {
    Skip,
    FailPf,
    Fail,
}

impl OnUnavailable {
    const ALL: [Self; 3] = [Self::Skip, Self::FailPf, Self::Fail];

    /// Whether it is an error for `device` to be selected while it is held or broken.
    pub fn refuses(self, device: &Device) -> bool {
        self == Self::Fail || (self == Self::FailPf && device.function.kind() == Kind::Pf)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Skip => "skip",
            Self::FailPf => "fail-pf",
            Self::Fail => "fail",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub allow: Selection,
    /// `None` is `"auto"`.
    pub grant: Option<bool>,
    pub management: Management,
    pub on_unavailable: OnUnavailable,
    pub log_file: Option<PathBuf>,
    /// By name in lower case. Every group that the policy refers to exists, and none refers to itself.
    pub groups: BTreeMap<String, Selection>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            allow: Selection::all(),
            grant: None,
            management: Management::Privileged,
            on_unavailable: OnUnavailable::Skip,
            log_file: None,
            groups: BTreeMap::new(),
        }
    }
}

impl Policy {
    /// Reads `--config`, which must exist, or else the default file, which need not.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let Some((path, bytes)) = read(path)? else {
            return Ok(Self::default());
        };
        Self::parse(limits::text(&bytes, path)?, path)
    }

    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let line_at = |span: Range<usize>| {
            text.bytes()
                .take(span.start)
                .filter(|&byte| byte == b'\n')
                .count()
        };
        let place = |key: &str, span| {
            format!(
                "{}, line {}: key {}",
                path.display(),
                line_at(span) + 1,
                quote(key)
            )
        };
        let table = DeTable::parse(text).map_err(|error| {
            let line = line_at(error.span().unwrap_or_default());
            let source = quote(text.lines().nth(line).unwrap_or_default().trim());
            anyhow!(
                "{}, line {}: not valid TOML at {source}: {}",
                path.display(),
                line + 1,
                error.message()
            )
        })?;

        let mut policy = Self::default();
        let mut group_spans = BTreeMap::new();
        for (key, value) in table.get_ref() {
            if let ("groups", Some(groups)) = (key.get_ref().as_ref(), value.get_ref().as_table()) {
                for (name, value) in groups {
                    let span = name.span();
                    let name = name.get_ref().to_ascii_lowercase();
                    policy
                        .add_group(&name, value.get_ref())
                        .with_context(|| place(&name, span.clone()))?;
                    group_spans.insert(name, span);
                }
            } else {
                policy
                    .set(key.get_ref(), value.get_ref())
                    .with_context(|| place(key.get_ref(), key.span()))?;
            }
        }

        let mut depths = BTreeMap::new();
        for (name, span) in &group_spans {
            policy
                .group_depth(name, &mut Vec::new(), &mut depths)
                .with_context(|| place(name, span.clone()))?;
        }
        let allow_span = table
            .get_ref()
            .get("allow")
            .map(|value| value.span())
            .unwrap_or_default();
        for name in policy.allow.groups() {
            policy
                .group(name)
                .with_context(|| place("allow", allow_span.clone()))?;
        }
        Ok(policy)
    }

    /// The key `runtime`, even from a file with errors: the wrapper must go on serving containers that ask for nothing.
    pub fn runtime(path: Option<&Path>) -> Option<String> {
        let (_, bytes) = read(path).ok()??;
        let text = String::from_utf8_lossy(&bytes);
        let (table, _errors) = DeTable::parse_recoverable(text.trim_start_matches('\u{feff}'));
        table
            .get_ref()
            .get("runtime")?
            .get_ref()
            .as_str()
            .filter(|name| !name.is_empty())
            .map(str::to_owned)
    }

    pub fn group(&self, name: &str) -> Result<&Selection> {
        self.groups.get(name).with_context(|| {
            let known = || self.groups.keys().map(|name| format!("@{name}"));
            let remedy = match self.groups.len() {
                0 => "the policy has no [groups]".to_owned(),
                _ => format!("the policy has {}", first_few(known(), 16)),
            };
            let name = format!("@{name}");
            format!(
                "unknown group {}{}; {remedy}",
                quote(&name),
                suggestion(&name, known())
            )
        })
    }

    /// Whether the hook may give `container` nodes that its runtime does not pass.
    pub fn grants(&self, container: &Container) -> bool {
        !container.oci || self.grant.unwrap_or(!container.kubernetes)
    }

    pub fn gives_management(&self, container: &Container) -> bool {
        match self.management {
            Management::Never => false,
            Management::Privileged => container.privileged,
            Management::Always => true,
        }
    }

    fn set(&mut self, key: &str, value: &DeValue) -> Result<()> {
        match key {
            "allow" => self.allow = selection(value)?,
            "grant" => {
                self.grant = match (value.as_bool(), value.as_str()) {
                    (Some(grant), _) => Some(grant),
                    (_, Some("auto")) => None,
                    (_, Some(word @ ("true" | "false"))) => Some(word == "true"),
                    _ => bail!("must be true, false or \"auto\""),
                }
            }
            "management" => {
                let choices = [
                    ("never", Management::Never),
                    ("privileged", Management::Privileged),
                    ("always", Management::Always),
                ];
                self.management = one_of(value, choices)?;
            }
            "on_unavailable" => {
                self.on_unavailable = one_of(value, OnUnavailable::ALL.map(|it| (it.name(), it)))?
            }
            // A relative path would be found in the bundle, which is a hook's and a runtime's working directory.
            "runtime" => ensure!(
                value
                    .as_str()
                    .is_some_and(|name| name.starts_with('/') || is_file_name(name)),
                "must be a program's name or absolute path, in quotes"
            ),
            "log_file" => {
                let path = value.as_str().filter(|path| path.starts_with('/'));
                self.log_file = Some(path.context("must be an absolute path, in quotes")?.into());
            }
            "groups" => {
                bail!("must be a table: write [groups], then lines of name = \"selection\"")
            }
            _ => bail!(
                "unknown key{}; the keys are {}",
                suggestion(key, KEYS),
                joined(KEYS, ", ")
            ),
        }
        Ok(())
    }

    fn add_group(&mut self, name: &str, value: &DeValue) -> Result<()> {
        // TOML puts every line after [groups] into that table, where such a key would silently do nothing.
        let is_misplaced_key = KEYS.contains(&name) && name != "management"
            || name == "management"
                && matches!(value.as_str(), Some("never" | "privileged" | "always"));
        ensure!(
            !is_misplaced_key,
            "this is a key of the policy, not a group; move it above [groups]"
        );
        ensure!(
            !name.is_empty()
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')),
            "a group's name takes letters, digits, '-', '_' and '.'"
        );
        let replaced = self.groups.insert(name.to_owned(), selection(value)?);
        ensure!(
            replaced.is_none(),
            "another group has this name; letter case makes no difference"
        );
        Ok(())
    }

    /// How many groups deep `name` goes; an error if it refers to itself or to a group that does not exist.
    fn group_depth<'a>(
        &'a self,
        name: &'a str,
        path: &mut Vec<&'a str>,
        depths: &mut BTreeMap<&'a str, usize>,
    ) -> Result<usize> {
        let too_deep = || {
            anyhow!(
                "groups nest deeper than the limit of {}",
                limits::GROUP_DEPTH
            )
        };
        if let Some(&depth) = depths.get(name) {
            return Ok(depth);
        }
        ensure!(
            !path.contains(&name),
            "the group refers to itself: @{} -> @{name}",
            path.join(" -> @")
        );
        ensure!(path.len() < limits::GROUP_DEPTH, too_deep());
        path.push(name);
        let mut depth = 1;
        for inner in self.group(name)?.groups() {
            depth = depth.max(1 + self.group_depth(inner, path, depths)?);
        }
        path.pop();
        ensure!(depth <= limits::GROUP_DEPTH, too_deep());
        depths.insert(name, depth);
        Ok(depth)
    }
}

fn read(path: Option<&Path>) -> Result<Option<(&Path, Vec<u8>)>> {
    let default = Path::new(DEFAULT_PATH);
    Ok(match path {
        Some(path) => Some((path, limits::read_file(path, limits::POLICY)?)),
        None => limits::read_optional_file(default, limits::POLICY)?.map(|bytes| (default, bytes)),
    })
}

fn selection(value: &DeValue) -> Result<Selection> {
    let text = value
        .as_str()
        .context("must be a selection in quotes, such as \"link=ib\" or \"mlx5_0,mlx5_1\"")?;
    let selection = Selection::parse(text)?.context("is empty; write \"none\" for no device")?;
    ensure!(
        !selection.parts().any(|part| *part == Part::Allocated),
        "\"allocated\" comes from a container's variables, which must not shape the policy; use grant = false"
    );
    Ok(selection)
}

fn one_of<T: Copy>(value: &DeValue, choices: [(&str, T); 3]) -> Result<T> {
    let found = choices
        .iter()
        .find(|(name, _)| value.as_str() == Some(name))
        .map(|(_, choice)| *choice);
    found.with_context(|| {
        format!(
            "must be one of {}",
            joined(choices.map(|(name, _)| quote(name)), ", ")
        )
    })
}
