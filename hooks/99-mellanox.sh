#!/bin/sh
# A drop-in for enroot's hook of this name. It needs rdma-hook on the host, so it does not travel with
# `enroot bundle`; `rdma-hook install enroot` puts the binary itself here, which does.

# pyxis starts enroot without the job's PATH.
PATH="${PATH:+$PATH:}/usr/local/bin:/usr/bin"
exec rdma-hook enroot
