apiVersion: v2
name: rdma-hook
description: Shows each pod just the RDMA devices that its device plugin gave it
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [rdma, infiniband, nri]
