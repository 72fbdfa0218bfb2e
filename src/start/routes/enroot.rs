//! enroot runs its hooks inside the container's namespaces, before it changes the root. It tells
//! them the rest through their environment. stdin is the user's own, and is never read.
//! enroot gives a hook no verb, so any program name that ends in `.sh` leads here too.
#![expect(
    clippy::disallowed_methods,
    reason = "enroot speaks to its hooks through their environment"
)]

use std::env::var_os;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::enroot_rc;
use crate::check::step::STEP_DIRECTORY;
use crate::host::Source;
use crate::logging::Log;
use crate::selection::Scope;
use crate::start::apply::ContainerMounts;
use crate::start::pipeline::asking;
use crate::start::request::{
    Container, EnrootRc, GpuSigns, Platform, SiteRequest, StepCaller, memlock_of_tasks,
};
use crate::variables::{ANSWERS, GIVEN_DEVICES, Variables};
use crate::vocabulary::is_among;
use crate::{input_limits, process};

/// What a shell searches if it is given no `PATH`.
const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub(crate) fn run(policy_path: Option<&Path>, log: &mut Log) -> Result<()> {
    let loaded = asking::read_policy(policy_path, log);
    let mut environment_file = EnvironmentFile::read()?;
    let mut variables = Variables::from_enroot_file(&environment_file.content);
    // The hook's own environment beats the file, as it does for enroot's script.
    let own_variables = Variables::of_this_process();
    variables.take_request_of(&own_variables);
    environment_file.drop_stale_answers(&variables, &own_variables)?;
    if asking::is_unconcerned(&variables, &loaded, log) {
        return Ok(());
    }

    let rootfs = path_in("ENROOT_ROOTFS")?;
    // pyxis gives the hook the job's variables, and gives its tasks those that the image does not set.
    if is_under_pyxis() {
        variables.fill_in(
            own_variables
                .of_the_job()
                .filter(|(name, _)| *name != "PATH"),
        );
    }
    log.add_names(variables.slurm_job());
    // enroot has no id for a container, but keeps it in a directory of its name.
    if let Some(name) = rootfs.as_deref().and_then(Path::file_name) {
        log.add_names([("container", name.to_string_lossy().into_owned())]);
    }
    log.source_of_request = source_of_request(&variables, &own_variables)?;
    let container = Container {
        gpus: GpuSigns::Enroot(rootfs.clone()),
        rootfs: rootfs.clone(),
        ..Container::new(Platform::Enroot, is_superuser())
    };
    let Some(mut start) = asking::start_of(container, &variables, loaded, log)? else {
        return Ok(());
    };

    let rootfs = rootfs.context(
        "ENROOT_ROOTFS is not set: this command is for enroot to run; `rdma-hook try` runs it by \
         hand",
    )?;
    if start.task.requirements().has_words() {
        start.container.memlock = memlock_of_tasks(&variables);
        start.container.step_caller = enroots_rc()?.map(StepCaller::Rc);
    }
    let mounts = ContainerMounts::already(&rootfs, Source::in_own_cgroup()?)?;
    let mut answers = start.serve_with_mounts(&mounts, log)?;
    answers.extend(path_with_check(&variables).map(|path| ("PATH", path)));
    environment_file.add(&answers)
}

/// `rdma-hook check` is found this way, and no file of the image has to change.
fn path_with_check(variables: &Variables) -> Option<String> {
    // Where the image sets none, pyxis gives the tasks the job's own, which the hook cannot see.
    let default = (!is_under_pyxis()).then_some(USUAL_PATH);
    let path = variables.literal("PATH").or(default)?;
    // A path that is no UTF-8 would not be written back as it was.
    let is_left = path.contains(char::REPLACEMENT_CHARACTER)
        || path.split(':').any(|it| it == STEP_DIRECTORY);
    (!is_left).then(|| format!("{path}:{STEP_DIRECTORY}"))
}

fn is_under_pyxis() -> bool {
    var_os("PYXIS_VERSION").is_some()
}

/// `None` if the hook is run by hand.
fn enroots_rc() -> Result<Option<EnrootRc>> {
    let pid = var_os("ENROOT_PID").and_then(|pid| pid.to_str()?.parse().ok());
    Ok(path_in("ENROOT_RUNTIME_PATH")?
        .zip(pid)
        .map(|(directory, pid)| EnrootRc {
            path: directory.join("rc"),
            pid,
            is_for_login_shell: is_true("ENROOT_LOGIN_SHELL"),
            may_be_replaced: enroot_rc::may_be_replaced(pid),
        }))
}

/// `None` if the user has set the variable, or nobody has.
fn source_of_request(variables: &Variables, own_variables: &Variables) -> Result<Option<String>> {
    let scope = match variables.selection() {
        Ok(Some((_, scope))) => scope,
        _ if variables.value(Scope::AllVendors.variable()).is_empty() => Scope::Mellanox,
        _ => Scope::AllVendors,
    };
    let (name, value) = (scope.variable(), variables.value(scope.variable()));
    if !variables.has_selection() {
        return Ok(None);
    }
    if own_variables.value(name).is_empty() {
        return Ok(Some(format!(
            "{name} comes from the image, --env or enroot's environ.d"
        )));
    }
    let directory = path_in("ENROOT_SYSCONF_PATH")?.unwrap_or_else(|| "/etc/enroot".into());
    let of_site = (scope == Scope::Mellanox).then(|| SiteRequest::in_enroot_conf(&directory));
    Ok(of_site
        .flatten()
        .filter(|it| it.value == value)
        .map(|it| it.to_string()))
}

/// The file from which enroot will set the container's variables.
#[derive(Default)]
struct EnvironmentFile {
    path: Option<PathBuf>,
    content: Vec<u8>,
}

impl EnvironmentFile {
    fn read() -> Result<Self> {
        let Some(path) = path_in("ENROOT_ENVIRON")? else {
            return Ok(Self::default());
        };
        let content = input_limits::read_optional_file(&path, input_limits::ENVIRONMENT_FILE)?;
        Ok(Self {
            path: Some(path),
            content: content.unwrap_or_default(),
        })
    }

    fn drop_stale_answers(
        &mut self,
        variables: &Variables,
        own_variables: &Variables,
    ) -> Result<()> {
        let Some(path) = self
            .path
            .as_ref()
            .filter(|_| !variables.stale_answers().is_empty())
        else {
            return Ok(());
        };
        // pyxis can replace a variable of the job's, but not unset it.
        let of_job = own_variables
            .stale_answers()
            .into_iter()
            .filter(|_| is_under_pyxis());
        let mut content = String::from_iter(of_job.map(|name| format!("{name}=\n"))).into_bytes();
        for line in input_limits::without_bom(&self.content).split_inclusive(|&byte| byte == b'\n')
        {
            let name = line.trim_ascii_start().split(|&byte| byte == b'=').next();
            if !name.is_some_and(|name| is_among(name, &ANSWERS)) {
                content.extend(line);
            }
        }
        fs::write(path, &content).with_context(|| format!("cannot write {}", path.display()))?;
        self.content = content;
        Ok(())
    }

    fn add(&self, variables: &[(&str, String)]) -> Result<()> {
        let Some(path) = &self.path else {
            return Ok(());
        };
        let ends_mid_line = self.content.last().is_some_and(|&byte| byte != b'\n');
        let mut text = if ends_mid_line { "\n" } else { "" }.to_owned();
        for (name, value) in variables {
            text += &format!("{name}={value}\n");
        }
        append(path, &text)
            .with_context(|| format!("cannot add {GIVEN_DEVICES} to {}", path.display()))
    }
}

fn append(path: &Path, text: &str) -> io::Result<()> {
    let mut file = OpenOptions::new().append(true).create(true).open(path)?;
    file.write_all(text.as_bytes())
}

/// Whether the container runs as the host's root.
fn is_superuser() -> bool {
    is_true("ENROOT_ALLOW_SUPERUSER") && process::is_root_outside_too()
}

/// enroot unsets a variable that is false, so any value is true.
fn is_true(variable: &str) -> bool {
    var_os(variable).is_some_and(|value| !value.is_empty())
}

/// The path is made absolute, because the hook changes its working directory.
fn path_in(variable: &str) -> Result<Option<PathBuf>> {
    let Some(path) = var_os(variable).filter(|path| !path.is_empty()) else {
        return Ok(None);
    };
    let absolute =
        std::path::absolute(path).with_context(|| format!("cannot resolve {variable}"))?;
    Ok(Some(absolute))
}
