/*
 * The least that any hook can do: the same mounts and links as rdma-hook, by path, with nothing checked.
 * For timing only. `floor enroot|prestart [all|NUMBER]`; without the last argument it only reads its input.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

/* The paths below are relative to the container's root, which is the working directory. */
static char text[4096], path[1024], target[1024];

static void read_all(int file)
{
	ssize_t length = read(file, text, sizeof(text) - 1);

	text[length > 0 ? length : 0] = 0;
	close(file);
}

static void cover(const char *directory, int has_abi_version)
{
	mount("floor", directory, "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=755");
	if (!has_abi_version)
		return;
	sprintf(path, "/%s/abi_version", directory);
	read_all(open(path, O_RDONLY));
	int file = creat(path + 1, 0444);
	write(file, text, strlen(text));
	close(file);
}

static void bind_node(const char *name)
{
	sprintf(path, "/dev/infiniband/%s", name);
	close(creat(path + 1, 0));
	mount(path, path + 1, NULL, MS_BIND, NULL);
	mount(NULL, path + 1, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID | MS_NOEXEC, NULL);
}

static void give(const char *verbs)
{
	char link[512];

	bind_node(verbs);
	sprintf(path, "/sys/class/infiniband_verbs/%s", verbs);
	ssize_t length = readlink(path, link, sizeof(link) - 1);
	link[length] = 0;
	sprintf(target, "/sys/%s", link + strlen("../../"));
	symlink(target, path + 1);

	read_all(open(strcat(path, "/ibdev"), O_RDONLY));
	*strchr(text, '\n') = 0;
	sprintf(strstr(target, "/infiniband_verbs/"), "/infiniband/%.64s", text);
	sprintf(path, "sys/class/infiniband/%.64s", text);
	symlink(target, path);
}

int main(int argc, char **argv)
{
	int is_prestart = !strcmp(argv[1], "prestart"), pid = 0;

	if (is_prestart) {
		read_all(0);
		pid = atoi(strstr(text, "\"pid\":") + strlen("\"pid\":"));
	}
	read_all(open(is_prestart ? "config.json" : getenv("ENROOT_ENVIRON"), O_RDONLY));
	if (argc < 3)
		return 0;
	if (is_prestart) {
		sprintf(path, "/proc/%d/ns/mnt", pid);
		setns(open(path, O_RDONLY), CLONE_NEWNS);
	}

	chdir(getenv("ENROOT_ROOTFS"));
	cover("dev/infiniband", 0);
	cover("sys/class/infiniband", 0);
	cover("sys/class/infiniband_verbs", 1);
	cover("sys/class/infiniband_mad", 1);
	bind_node("rdma_cm");
	if (strcmp(argv[2], "all")) {
		char verbs[32];

		sprintf(verbs, "uverbs%d", atoi(argv[2]));
		give(verbs);
		return 0;
	}
	DIR *class = opendir("/sys/class/infiniband_verbs");
	for (struct dirent *entry; (entry = readdir(class));)
		if (entry->d_name[0] == 'u')
			give(entry->d_name);
	return 0;
}
