apiVersion: v2
name: rdma-hook
description: Shows each pod just the RDMA devices that its device plugin gave it
type: application
version: 0.3.0
appVersion: 0.3.0
keywords: [rdma, infiniband, nri]
