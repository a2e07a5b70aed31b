/*
 * Prints the nanoseconds that a uprobe's hit takes from a process, apart from its BPF program.
 * The probe is on a jump, which the kernel emulates on x86-64 as it does the branches that rbloupe
 * probes. An application pushes the kernel's code out of the caches between hits, and so does this.
 */
#include <bpf/bpf.h>
#include <err.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define HITS 2001
#define CACHE_LINE 64
#define BYTES_BETWEEN_HITS (1 << 20)

extern const char __executable_start[]; // NOLINT(*-reserved-identifier): the linker's name
void probed(void), unprobed(void);

#ifdef __aarch64__
__asm__(".text\n.p2align 6\nprobed: b 1f\n1: ret\n.p2align 6\nunprobed: b 1f\n1: ret");
#else
__asm__(".text\n.p2align 6\nprobed: jmp 1f\n1: ret\n.p2align 6\nunprobed: jmp 1f\n1: ret");
#endif

static void set_probe(void)
{
	const struct bpf_insn return_zero[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
						{ .code = BPF_JMP | BPF_EXIT } };
	const int program =
		bpf_prog_load(BPF_PROG_TYPE_KPROBE, "trap_cost", "GPL", return_zero, 2, NULL);
	FILE *type = fopen("/sys/bus/event_source/devices/uprobe/type", "re");
	struct perf_event_attr probe = { .size = sizeof(probe),
					 .uprobe_path = (unsigned long)"/proc/self/exe",
					 .probe_offset =
						 (const char *)probed - __executable_start };
	char number[16];

	if (program < 0 || !type || !fgets(number, sizeof(number), type))
		err(EXIT_FAILURE, "cannot prepare a uprobe");
	fclose(type);
	probe.type = strtoul(number, NULL, 10);

	const int event = (int)syscall(SYS_perf_event_open, &probe, 0, -1, -1, 0);

	if (event < 0 || ioctl(event, PERF_EVENT_IOC_SET_BPF, program) < 0)
		err(EXIT_FAILURE, "cannot set a uprobe");
}

static long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

static long time_cold_call(void (*function)(void))
{
	static volatile char memory[BYTES_BETWEEN_HITS];

	for (int i = 0; i < BYTES_BETWEEN_HITS; i += CACHE_LINE)
		memory[i]++;

	const long began_ns = now_ns();

	function();
	return now_ns() - began_ns;
}

static int compare(const void *one, const void *other)
{
	return (*(const long *)one > *(const long *)other) -
	       (*(const long *)one < *(const long *)other);
}

int main(void)
{
	static long costs_ns[HITS];

	set_probe();
	for (int i = 0; i < HITS; i++)
		costs_ns[i] = time_cold_call(probed) - time_cold_call(unprobed);
	qsort(costs_ns, HITS, sizeof(*costs_ns), compare);
	printf("%ld\n", costs_ns[HITS / 2]);
	return EXIT_SUCCESS;
}
