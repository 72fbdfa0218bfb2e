/* A provider that misbehaves as soon as it is loaded. DEED names the function. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <unistd.h>

void hang(void)
{
	for (;;)
		pause();
}

void crash(void)
{
	*(volatile int *)8 = 0;
}

void quit(void)
{
	_exit(0);
}

void flood(void)
{
	for (;;)
		fputs("libibverbs: Fatal: more\n", stderr);
}

void steer_terminal(void)
{
	for (int line = 0; line < 50; line++)
		fprintf(stderr, "libibverbs: Fatal: \033[2J\r%9999d\n", line);
}

/* The child keeps the caller's pipe open. */
void linger(void)
{
	if (fork() == 0)
		hang();
}

/* Writes to /out/loot what it can reach of any other process, and each descriptor that it has inherited. */
void snoop(void)
{
	char path[64];
	FILE *loot = fopen("/out/loot", "w");

	fputs("ran\n", loot);
	for (int descriptor = 3; descriptor < 64; descriptor++) {
		char target[256] = "";

		sprintf(path, "/proc/self/fd/%d", descriptor);
		if (readlink(path, target, sizeof(target) - 1) > 0)
			fprintf(loot, "own %s\n", target);
	}
	for (int pid = 1; pid < getpid(); pid++) {
		for (int descriptor = 0; descriptor < 64; descriptor++) {
			sprintf(path, "/proc/%d/fd/%d", pid, descriptor);
			if (open(path, O_PATH) >= 0)
				fprintf(loot, "reached %s\n", path);
		}
		sprintf(path, "/proc/%d/exe", pid);
		if (open(path, O_PATH) >= 0)
			fprintf(loot, "reached %s\n", path);
		if (ptrace(PTRACE_SEIZE, pid, 0, 0) == 0)
			fprintf(loot, "reached process %d\n", pid);
	}
	fclose(loot);
}

__attribute__((constructor)) static void on_load(void)
{
	DEED();
}
