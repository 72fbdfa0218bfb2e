/* A libibverbs that lists mlx5_0 and needs no C library. Neither Debian nor conda-forge builds rdma-core for musl. */
static const char *devices[] = { "mlx5_0", 0 };

const char **ibv_get_device_list(int *count)
{
	*count = 1;
	return devices;
}

const char *ibv_get_device_name(const char *device)
{
	return device;
}

#define FAILING(name) void *ibv_##name(void) { return 0; }
FAILING(open_device) FAILING(close_device) FAILING(alloc_pd) FAILING(reg_mr) FAILING(query_port)
FAILING(query_gid) FAILING(create_cq) FAILING(create_qp) FAILING(modify_qp) FAILING(wc_status_str)
