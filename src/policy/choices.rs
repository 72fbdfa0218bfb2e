//! The keys whose value is one of a few.

use std::fmt;

use serde::{Deserialize, Serialize};
use toml::Value;

use crate::host::{Fact, Function, Kind, is_file_name};

/// Whether, under OCI, the hook may add devices that the config does not pass.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) enum Grant {
    Never,
    /// Everywhere but in Kubernetes.
    Auto,
    Always,
}

impl TryFrom<Value> for Grant {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match (value.as_bool(), value.as_str()) {
            (Some(true), _) | (_, Some("true")) => Ok(Self::Always),
            (Some(false), _) | (_, Some("false")) => Ok(Self::Never),
            (_, Some("auto")) => Ok(Self::Auto),
            _ => Err("must be true, false or \"auto\""),
        }
    }
}

/// What the wrapper runs.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) enum WrappedProgram {
    /// runc, or else crun.
    Usual,
    Named(String),
    /// A file with errors seems to name one, but it is not clear which.
    Unclear,
}

impl TryFrom<Value> for WrappedProgram {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        // A relative path would be looked up in the bundle, which is the working directory of a
        // hook and of a runtime.
        match value {
            Value::String(name) if name.starts_with('/') || is_file_name(&name) => {
                Ok(Self::Named(name))
            }
            _ => Err("must be a program's name or absolute path, in quotes"),
        }
    }
}

/// Whom the policy's `require` stops.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Enforce {
    /// Nobody. Each start that it would have stopped gets a warning.
    Never,
    /// As `Verbs`, but a Slurm step on one node is only warned.
    MultiNode,
    /// The containers that have a libibverbs.
    Verbs,
    #[default]
    Always,
}

/// Who gets umad and issm.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Management {
    Never,
    Privileged,
    Always,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum OnUnavailable {
    Skip,
    FailPf,
    Fail,
}

impl OnUnavailable {
    /// Whether it is an error for a device on `function` to be selected while it is held or broken.
    pub(crate) fn refuses(self, function: &Function) -> bool {
        match self {
            Self::Skip => false,
            Self::FailPf => matches!(function.kind(), Fact::Known(Kind::Pf) | Fact::Unreadable),
            Self::Fail => true,
        }
    }
}

impl fmt::Display for OnUnavailable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}
