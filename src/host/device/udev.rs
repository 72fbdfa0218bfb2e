//! The links that udev puts below `/dev/infiniband`.

use crate::host::file_name::is_file_name;
use crate::host::source::Source;

/// One of udev's links, such as `by-ibdev/uverbs-mlx5_0` to `../uverbs0`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct UdevLink {
    pub directory: &'static str,
    pub name: String,
    pub node: String,
}

impl UdevLink {
    pub(crate) const DIRECTORIES: [&str; 2] = ["by-ibdev", "by-path"];

    /// Below `/dev/infiniband`.
    pub(crate) fn path(&self) -> String {
        format!("{}/{}", self.directory, self.name)
    }

    pub(crate) fn target(&self) -> String {
        format!("../{}", self.node)
    }

    pub(crate) fn read_all(source: &Source) -> Vec<Self> {
        let mut links = Vec::new();
        for directory in Self::DIRECTORIES {
            let Ok(opened) = source.dev.below(&["infiniband/", directory].concat()) else {
                continue;
            };
            for name in opened.list(".").unwrap_or_default() {
                let target = opened.read_link(&name).unwrap_or_default();
                if let Some(node) = target.strip_prefix("../")
                    && is_file_name(node)
                {
                    links.push(Self {
                        directory,
                        name,
                        node: node.to_owned(),
                    });
                }
            }
        }
        links.sort_unstable();
        links
    }
}
