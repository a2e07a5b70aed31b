#include "agent/sampler/skipped_runs.h"

#include <bpf/bpf.h>

#include "agent/base/clock.h"
#include "bpf/shared.h"
#include "timer.skel.h"

static uint64_t skipped_by(const struct bpf_program *program)
{
	struct bpf_prog_info info = { 0 };

	bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &(uint32_t){ sizeof(info) });
	return info.recursion_misses;
}

uint64_t skipped_runs_take(struct skipped_runs *runs, const struct timer_bpf *bpf)
{
	const uint64_t before = runs->counted;

	if (monotonic_ns() < runs->next_read_ns)
		return 0;
	runs->next_read_ns = monotonic_ns() + NS_PER_SECOND;

	const uint64_t now = skipped_by(bpf->progs.on_fork) + skipped_by(bpf->progs.on_exec) +
			     skipped_by(bpf->progs.on_exit);

	if (now > before)
		runs->counted = now;
	return runs->counted - before;
}
