/* The real libibverbs, but like EFA it makes no queue pair for a reliable connection. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>

struct ibv_qp *ibv_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *request)
{
	__typeof__(ibv_create_qp) *real = dlsym(dlopen("libibverbs.so.1", RTLD_NOW), "ibv_create_qp");
	errno = EOPNOTSUPP;
	return request->qp_type == IBV_QPT_UD ? real(domain, request) : 0;
}
