/* A libibverbs with the one device DEVICE. It refuses what these drivers do, and reads the replay's sysfs to know when:
 * - EFA's first generation registers no memory for remote writes.
 * - A port drops a packet between two limited members of a partition.
 * - In a VRF, Linux does not take an interface's own address for a local one. */
#include <errno.h>
#include <glob.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <string.h>
#undef ibv_query_port
#undef ibv_reg_mr

#define SYSFS "/sys/class/infiniband/" DEVICE

static struct ibv_device device = { .name = DEVICE }, *devices[] = { &device, 0 };
static struct ibv_mr region;
static struct ibv_qp pair;
static struct ibv_pd domain;
static struct ibv_cq queue;
static unsigned pkey;

static int exists(const char *pattern)
{
	glob_t found;
	return !glob(pattern, 0, 0, &found);
}

static int post_send(struct ibv_qp *pair, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
	if (pkey & 0x8000)
		memcpy((void *)request->wr.rdma.remote_addr, (void *)request->sg_list->addr, request->sg_list->length);
	return 0;
}

static int poll_cq(struct ibv_cq *queue, int room, struct ibv_wc *completion)
{
	completion->status = pkey & 0x8000 ? IBV_WC_SUCCESS : IBV_WC_RETRY_EXC_ERR;
	return 1;
}

static struct ibv_context context = { .ops = { .post_send = post_send, .poll_cq = poll_cq } };

struct ibv_mr *ibv_reg_mr(struct ibv_pd *domain, void *start, size_t length, int access)
{
	errno = EOPNOTSUPP;
	return access & IBV_ACCESS_REMOTE_WRITE && exists("/sys/bus/pci/drivers/efa") ? 0 : &region;
}

int ibv_modify_qp(struct ibv_qp *pair, struct ibv_qp_attr *attributes, int mask)
{
	if (mask & IBV_QP_PKEY_INDEX) {
		char path[200];
		snprintf(path, sizeof path, SYSFS "/ports/1/pkeys/%u", attributes->pkey_index);
		FILE *file = fopen(path, "r");
		if (!file || fscanf(file, "%x", &pkey) != 1)
			pkey = 0xffff;
	}
	return mask & IBV_QP_AV && exists(SYSFS "/device/net/*/master") ? ETIMEDOUT : 0;
}

struct ibv_device **ibv_get_device_list(int *count) { *count = 1; return devices; }
const char *ibv_get_device_name(struct ibv_device *device) { return device->name; }
struct ibv_context *ibv_open_device(struct ibv_device *device) { return &context; }
int ibv_close_device(struct ibv_context *context) { return 0; }
struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) { return &domain; }
int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *attributes) { return 0; }
int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid) { return 0; }
struct ibv_cq *ibv_create_cq(struct ibv_context *context, int size, void *own, struct ibv_comp_channel *channel, int vector) { return &queue; }
struct ibv_qp *ibv_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *attributes) { return &pair; }
const char *ibv_wc_status_str(enum ibv_wc_status status) { return "transport retry counter exceeded"; }
