/* A libfabric whose only provider is PROVIDER. */
#include <rdma/fabric.h>

static struct fi_ep_attr endpoint;
static struct fi_domain_attr domain = { .name = "domain0" };
static struct fi_fabric_attr fabric = { .prov_name = PROVIDER };
static struct fi_info only = { .ep_attr = &endpoint, .domain_attr = &domain, .fabric_attr = &fabric };

uint32_t fi_version(void)
{
	return FI_VERSION(2, 1);
}

struct fi_info *fi_dupinfo(const struct fi_info *original)
{
	return &only;
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags, const struct fi_info *hints, struct fi_info **offers)
{
	*offers = &only;
	return hints->caps == FI_TAGGED && hints->ep_attr->type == FI_EP_RDM ? 0 : -FI_ENODATA;
}
