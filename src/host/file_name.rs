//! Names that come from sysfs, a config or a person, and go into paths.

/// Whether `name` is safe as one path component, and as part of one line in a file.
pub(crate) fn is_file_name(name: &str) -> bool {
    // A scan asks this of every component of every device's path, and bytes are quicker to check.
    let has_odd_character = if name.is_ascii() {
        name.bytes()
            .any(|byte| byte == b'/' || byte.is_ascii_control())
    } else {
        name.chars().any(|c| c == '/' || c.is_control())
    };
    !has_odd_character && !matches!(name, "" | "." | "..") && name.len() <= 255
}

/// A key that sorts names with the same stem by their number.
pub(crate) fn natural_order(name: &str) -> (usize, &str) {
    (name.len(), name)
}

/// The N of a name such as `nvidiaN` or `renderDN`.
pub(crate) fn number_after(prefix: &str, name: &str) -> Option<u32> {
    name.strip_prefix(prefix)?.parse().ok()
}
