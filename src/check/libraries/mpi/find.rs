//! Which MPI a job has: the one whose programs come first in its `PATH`, or else its loader's.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::check::image::directories_in;
use crate::check::libraries::copies::{LibraryCopy, Search};
use crate::variables::Variables;

pub(crate) enum Mpi {
    /// With the path of `ompi_info`.
    Open(PathBuf),
    Intel {
        program: PathBuf,
        libfabric: LibraryCopy,
    },
    /// With the path of one of its files.
    Other(PathBuf),
    NotFound,
}

/// Open MPI's, and that of MPICH and its descendants.
const LIBRARIES: [&str; 2] = ["libmpi.so.40", "libmpi.so.12"];
/// Where Intel MPI's own libfabric has lain, below its root.
const INTELS_LIBFABRIC: [&str; 4] = [
    "opt/mpi/libfabric/lib",
    "libfabric/lib",
    "lib/libfabric",
    "lib",
];

impl Mpi {
    pub(crate) fn find(search: Option<&Search>, variables: &Variables) -> Result<Self> {
        let Some(search) = search else {
            return Ok(Self::NotFound);
        };
        let mut directories = directories_in("PATH", variables)?;
        let mut library = None;
        for name in LIBRARIES {
            library = library.or(search.loader.find(name)?);
        }
        directories.extend(
            library
                .as_ref()
                .and_then(|it| Some(it.parent()?.parent()?.join("bin"))),
        );
        directories.extend(
            directories_in("I_MPI_ROOT", variables)?
                .iter()
                .map(|it| it.join("bin")),
        );
        for directory in directories {
            if let Some(mpi) = Self::with_programs_in(&directory, search, variables)? {
                return Ok(mpi);
            }
        }
        Ok(library.map_or(Self::NotFound, Self::Other))
    }

    fn with_programs_in(
        directory: &Path,
        search: &Search,
        variables: &Variables,
    ) -> Result<Option<Self>> {
        let program = |name: &str| search.loader.files.first_of([directory.join(name)]);
        // Debian can have MPICH beside Open MPI, and nothing tells which a program was built with.
        Ok(if let Some(program) = program("mpichversion")? {
            Some(Self::Other(program))
        } else if let Some(program) = program("ompi_info")? {
            Some(Self::Open(program))
        } else if let Some(program) = program("impi_info")? {
            let libfabric =
                intels_libfabric(directory.parent().unwrap_or(directory), search, variables)?;
            Some(Self::Intel { program, libfabric })
        } else {
            program("mpiexec")?.map(Self::Other)
        })
    }
}

/// Intel's scripts put the libfabric that is to be used into `LD_LIBRARY_PATH`.
fn intels_libfabric(root: &Path, search: &Search, variables: &Variables) -> Result<LibraryCopy> {
    const NAME: &str = "libfabric.so.1";
    let path = match variables.literal("I_MPI_OFI_LIBRARY") {
        Some(path) => Some(PathBuf::from(path)),
        None => {
            let own = search
                .loader
                .files
                .first_of(INTELS_LIBFABRIC.map(|it| root.join(it).join(NAME)))?;
            search.loader.find(NAME)?.or(own)
        }
    };
    Ok(LibraryCopy {
        path,
        ..LibraryCopy::default()
    })
}
