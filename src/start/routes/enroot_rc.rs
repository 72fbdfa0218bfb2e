//! Whether enroot will put a user's script in the place of the hook's. It tells its hooks nothing of
//! that, but its own command line shows `--rc` and `--conf`. The hook's script is written either way.

use crate::input_limits;

/// The script that enroot gives its shell. Its name, the root, `--rc` and `--conf` follow.
const START_SCRIPT: &str = "runtime::_start \"$@\"";

pub(crate) fn may_be_replaced(enroots_pid: i32) -> bool {
    let command_line = text_of(&format!("/proc/{enroots_pid}/cmdline"));
    let arguments = command_line
        .split('\0')
        .skip_while(|it| *it != START_SCRIPT);
    let [_, _, _, rc, config] = Vec::from_iter(arguments.take(5))[..] else {
        return false;
    };
    !rc.is_empty() || text_of(config).lines().any(defines_rc)
}

/// A config is a bash script, so it has other ways too. The relay notices those afterwards.
fn defines_rc(line: &str) -> bool {
    let compact: String = line.split_whitespace().collect();
    ["rc()", "functionrc()", "functionrc{"]
        .iter()
        .any(|it| compact.starts_with(it))
}

fn text_of(path: &str) -> String {
    input_limits::read_lossy(path, input_limits::JOB_CONFIG).unwrap_or_default()
}
