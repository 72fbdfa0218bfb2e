/* real-nccl LIBRARY SYMBOLS [send]: has the real NCCL choose its network without a GPU, and prints "tcp", "plugin", "none", or
 * "rdma" and each device with its GID index. With `send`, 1 MiB then goes through the first device, which takes
 * NCCL 2.28 or later. NCCL exports none of this, so SYMBOLS is the output of nm. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { COMMUNICATOR_WORDS = 2 << 20, MESSAGE = 1 << 20, HOST_MEMORY = 1 };
enum { INIT = 1, DEVICES, PROPERTIES, LISTEN, CONNECT, ACCEPT, REGISTER, SEND = 10, RECEIVE, TEST = 13 };
typedef int (*function)();

static char *base;
static FILE *symbols;

static void finish(const char *line)
{
	puts(line);
	fflush(0);
	_exit(0);
}

static void must(int status)
{
	if (status)
		finish("none");
}

static void *hidden(const char *wanted)
{
	unsigned long offset;
	char name[512];
	rewind(symbols);
	while (fscanf(symbols, "%lx %*c %511s", &offset, name) == 2)
		if (!strcmp(name, wanted))
			return base + offset;
	return 0;
}

/* -1 for a release that has no such function, and for InfiniBand. */
static int gid_index(const char *name)
{
	function choose = hidden("_Z17ncclIbGetGidIndexP11ibv_contexthP13ibv_port_attrPi")
		?: hidden("_ZL17ncclIbGetGidIndexP11ibv_contexthP13ibv_port_attrPi");
	void *verbs = dlopen("libibverbs.so.1", RTLD_NOW);
	struct ibv_device **(*list)(int *) = dlsym(verbs, "ibv_get_device_list");
	struct ibv_context *(*open_device)(struct ibv_device *) = dlsym(verbs, "ibv_open_device");
	function query_port = dlsym(verbs, "ibv_query_port");
	int index = -1;
	for (struct ibv_device **device = list(0); choose && *device; device++) {
		struct ibv_port_attr port = { 0 };
		if (strcmp((*device)->name, name))
			continue;
		struct ibv_context *context = open_device(*device);
		must(query_port(context, 1, &port));
		if (port.link_layer == IBV_LINK_LAYER_ETHERNET)
			must(choose(context, 1, &port, &index));
	}
	return index;
}

static void send_to_itself(function *net)
{
	static char handle[256], source[MESSAGE], destination[MESSAGE];
	int config = -1, tag = 0, is_sent = 0, is_received = 0, length;
	size_t size = MESSAGE;
	void *context, *listener, *sender = 0, *receiver = 0, *unused = 0, *memory[2], *sending = 0, *receiving = 0, *to = destination;
	memset(source, 'x', MESSAGE);
	must(net[INIT](&context, 0L, &config, hidden("ncclDebugLog"), NULL));
	must(net[LISTEN](context, 0, handle, &listener));
	while (!sender || !receiver) {
		must(!sender && net[CONNECT](context, 0, handle, &sender, &unused));
		must(!receiver && net[ACCEPT](listener, &receiver, &unused));
	}
	must(net[REGISTER](sender, source, size, HOST_MEMORY, &memory[0]));
	must(net[REGISTER](receiver, destination, size, HOST_MEMORY, &memory[1]));
	while (!is_sent || !is_received) {
		must(!receiving && net[RECEIVE](receiver, 1, &to, &size, &tag, &memory[1], &unused, &receiving));
		must(!sending && net[SEND](sender, source, size, tag, memory[0], NULL, &sending));
		must(sending && !is_sent && net[TEST](sending, &is_sent, &length));
		must(receiving && !is_received && net[TEST](receiving, &is_received, &length));
	}
	printf(memcmp(source, destination, MESSAGE) ? " garbled" : " arrived");
}

int main(int count, char **arguments)
{
	struct link_map *map;
	void *library = dlopen(arguments[1], RTLD_NOW), **communicator = calloc(COMMUNICATOR_WORDS, sizeof(void *));
	symbols = fopen(arguments[2], "r");
	if (!library || !symbols || dlinfo(library, RTLD_DI_LINKMAP, &map))
		return 2;
	base = (char *)map->l_addr;

	((function)(hidden("_Z11ncclInitEnvv") ?: hidden("_Z7initEnvv")))();
	must(((function)hidden("_Z16bootstrapNetInitv"))());
	function load_plugin = hidden("_Z17ncclNetPluginInitv");
	must(load_plugin && load_plugin());
	must(((function)hidden("_ZL17envConfigOverrideP8ncclComm"))(communicator));
	must(((function)hidden("_Z11ncclNetInitP8ncclComm"))(communicator));

	function *verbs = hidden("ncclNetIb");
	int devices;
	if (memmem(communicator, COMMUNICATOR_WORDS * sizeof(void *), &(void *){ hidden("ncclNetSocket") }, sizeof(void *)))
		finish("tcp");
	if (!memmem(communicator, COMMUNICATOR_WORDS * sizeof(void *), &verbs, sizeof verbs))
		finish("plugin");
	printf("rdma");
	must(verbs[DEVICES](&devices));
	for (int device = 0; device < devices; device++) {
		char *properties[128];
		must(verbs[PROPERTIES](device, properties));
		printf(" %s/%d", properties[0], gid_index(properties[0]));
	}
	if (count > 3)
		send_to_itself(verbs);
	finish("");
}
