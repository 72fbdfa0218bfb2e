/* A network plugin for NCCL that is called NAME, has one device, and moves no data. */
static int succeed(void)
{
	return 0;
}

static int devices(int *count)
{
	*count = 1;
	return 0;
}

/* The properties have 64 bytes up to the device's type, and 0 there means an ordinary one. */
static int properties(int device, const char **properties)
{
	__builtin_memset(properties, 0, 64);
	*properties = "stub0";
	return 0;
}

const void *ncclNetPlugin_v8[32] = { NAME, succeed, devices, properties };
