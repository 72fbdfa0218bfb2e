//! Having enroot run the last step, through the script that it prefers to the image's `/etc/rc`.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use anyhow::Result;

use crate::input_limits;
use crate::start::request::EnrootRc;

const STEP: &str = include_str!("rc_step.sh");
const DEFAULT: &str = include_str!("rc_default.sh");

pub(crate) struct RcScript {
    pub file: File,
}

impl RcScript {
    /// A script that an earlier hook has written stays, behind the step.
    pub(crate) fn write(rc: &EnrootRc) -> Result<Self> {
        let login = if rc.is_for_login_shell {
            "rdma_hook_login=y\n"
        } else {
            ""
        };
        let earlier = input_limits::read_optional_file(&rc.path, input_limits::JOB_CONFIG)?;
        let rest = earlier.unwrap_or_else(|| [login, DEFAULT].concat().into());
        if !rest.starts_with(STEP.as_bytes()) {
            fs::write(&rc.path, [STEP.as_bytes(), &rest].concat())?;
        }
        Ok(Self {
            file: File::open(&rc.path)?,
        })
    }

    pub(crate) fn has_lost_step(&self) -> bool {
        let mut start = vec![0; STEP.len()];
        self.file.read_exact_at(&mut start, 0).is_err() || start != STEP.as_bytes()
    }
}
