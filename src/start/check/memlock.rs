//! `memlock`: the container may lock enough memory to register its buffers.

/// What `memlock` requires, in bytes.
pub(crate) const ENOUGH_MEMLOCK: u64 = 1 << 30;

pub(crate) fn low_memlock(limit: u64) -> Option<String> {
    (limit < ENOUGH_MEMLOCK).then(|| {
        format!(
            "the container's process can lock only {} KiB, less than 1 GiB; set memlock = \
             \"unlimited\" in the policy (for precreate, the wrapper and NRI, unless the engine \
             may not raise limits, as when rootless), start it with --ulimit memlock=-1, or set \
             LimitMEMLOCK=infinity for its engine",
            limit / 1024
        )
    })
}
