// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * A virtual SPE PMU, for test guests only. A timer stands in for the hardware, and the rest keeps
 * the contract of the real driver:
 *
 * - The hardware owns one window of the AUX ring. Its data appears when the window fills or the
 *   event stops, and no record straddles two windows.
 * - Zeros pad the gaps between windows, with no PERF_RECORD_AUX.
 * - A full ring sets TRUNCATED, and sampling stops until the event is restarted.
 * - A ring for snapshots is never full. Its halves are the windows, and its head wraps.
 * - The PMU is exclusive, refuses what it does not implement, and silently rounds the period.
 */
#include <linux/hrtimer.h>
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/slab.h>
#include <linux/version.h>
#include <linux/vmalloc.h>

#include <asm/arch_timer.h>

#include "vspe.h"

static char *cpus = "0-7";
module_param(cpus, charp, 0444);
MODULE_PARM_DESC(cpus, "The CPU list of each PMU, with colons between");

static ulong operations = 2000000;
module_param(operations, ulong, 0644);
MODULE_PARM_DESC(operations, "The operations that a busy CPU runs each second");

static uint context = 1;
module_param(context, uint, 0644);
MODULE_PARM_DESC(context, "One record in this many has a context packet; none if 0");

static bool partial;
module_param(partial, bool, 0644);
MODULE_PARM_DESC(partial, "Set to lose data once, in the middle of a record");

static bool collision;
module_param(collision, bool, 0644);
MODULE_PARM_DESC(collision, "Set to flag the next full window with a collision");

static bool user_time = true;
module_param(user_time, bool, 0444);
MODULE_PARM_DESC(user_time, "Clear to hide perf's clock, as a timer erratum does");

#define TICK_NS NSEC_PER_MSEC
#define MIN_INTERVAL 512
#define MAX_RECORD 64
#define MAX_PMUS 2

#define TS_ENABLE BIT_ULL(0)
#define PA_ENABLE BIT_ULL(1)
#define JITTER BIT_ULL(16)
#define LOAD_FILTER BIT_ULL(33)
#define STORE_FILTER BIT_ULL(34)
#define IMPLEMENTED (TS_ENABLE | PA_ENABLE | JITTER | LOAD_FILTER | STORE_FILTER)

static struct virtual_pmu {
	struct pmu pmu;
	cpumask_t cpus;
	char name[16];
} pmus[MAX_PMUS];

struct ring {
	u8 *bytes;
	u64 size;
	bool overwrites;
};

struct core {
	struct hrtimer timer;
	struct perf_output_handle handle;
	/* The window, and how far it is filled. */
	u8 *start, *next, *end;
	u64 config, interval;
	/* Operations since the last sample, in billionths. */
	u64 progress;
	u64 last_tick, records;
};
static DEFINE_PER_CPU(struct core, cores);

static void close_window(struct core *core, u64 flags)
{
	struct ring *ring = perf_get_aux(&core->handle);

	if (ring->overwrites)
		core->handle.head = core->next - ring->bytes;
	if (flags & PERF_AUX_FLAG_TRUNCATED)
		ledger_tally(TRUNCATIONS, 1);
	ledger_tally(OPEN_WINDOWS, -1);
	perf_aux_output_flag(&core->handle, flags);
	perf_aux_output_end(&core->handle, core->next - core->start);
}

static void take_half(struct core *core, struct ring *ring)
{
	u64 half = ring->size / 2, at = core->handle.head % ring->size, left = half - at % half;

	if (left < MAX_RECORD) {
		memset(ring->bytes + at, 0, left);
		at = (at + left) % ring->size;
		left = half;
	}
	core->start = core->next = ring->bytes + at;
	core->end = core->start + left;
}

static bool open_window(struct core *core, struct perf_event *event)
{
	struct perf_output_handle *handle = &core->handle;
	struct ring *ring = perf_aux_output_begin(handle, event);
	u64 gap, limit, watermark;

	if (!ring)
		return false;
	ledger_tally(OPEN_WINDOWS, 1);
	if (ring->overwrites) {
		take_half(core, ring);
		return true;
	}
	gap = min_t(u64, -handle->head % MAX_RECORD, handle->size);
	memset(ring->bytes + handle->head % ring->size, 0, gap);
	perf_aux_output_skip(handle, gap);

	limit = min_t(u64, round_down(handle->head + handle->size, PAGE_SIZE),
		      round_up(handle->head + 1, ring->size));
	watermark = round_up(handle->wakeup, PAGE_SIZE);
	if (watermark > handle->head)
		limit = min(limit, watermark);

	core->start = core->next = ring->bytes + handle->head % ring->size;
	if (limit <= handle->head) {
		close_window(core, PERF_AUX_FLAG_TRUNCATED);
		return false;
	}
	core->end = core->start + (limit - handle->head);
	if (handle->head && core->start == ring->bytes)
		ledger_tally(WRAPS, 1);
	return true;
}

/* Bits 5:4 of a header give the size of its payload. */
static void put(struct core *core, u8 header, u64 payload)
{
	size_t size = 1 << ((header >> 4) & 3);

	*core->next++ = header;
	memcpy(core->next, &payload, size);
	core->next += size;
}

static void put_record(struct core *core, const struct access *access)
{
	const u64 non_secure = BIT_ULL(63), el1 = BIT_ULL(61), bits = GENMASK_ULL(55, 0);
	const u64 retired_with_l1_and_tlb_access = 0x16;
	uint context_every = READ_ONCE(context);

	put(core, 0xb0, (access->pc & bits) | non_secure | ((s64)access->pc < 0 ? el1 : 0));
	if (context_every && core->records++ % context_every == 0)
		put(core, 0x64, current->pid);
	put(core, 0x49, access->operation);
	put(core, 0x52, retired_with_l1_and_tlb_access);
	put(core, 0x98, access->latency);
	put(core, 0xb2, access->address);
	/* Not the real one, but like it private to a process, and in the same place in its page. */
	if (core->config & PA_ENABLE)
		put(core, 0xb3, ((access->address ^ (u64)current->tgid << 32) & bits) | non_secure);
	if (access->operation != OP_STORE)
		put(core, 0x43, access->source);
	if (core->config & TS_ENABLE)
		put(core, 0x71, __arch_counter_get_cntvct());
	else
		*core->next++ = 0x01;
}

/* Returns whether sampling goes on. */
static bool take_sample(struct core *core)
{
	struct perf_event *event = core->handle.event;
	struct access access = next_access();
	u64 filters = core->config & (LOAD_FILTER | STORE_FILTER), flags = 0;

	if (filters && !(filters & (access.operation == OP_STORE ? STORE_FILTER : LOAD_FILTER)))
		return true;
	if (unlikely(partial) && xchg(&partial, false)) {
		put(core, 0xb0, access.pc);
		put(core, 0x52, 0x02);
		/* A packet whose payload would swallow the start of the next window. */
		*core->next++ = 0xb2;
		ledger_tally(PARTIALS, 1);
		close_window(core, PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL);
		return false;
	}

	put_record(core, &access);
	ledger_book(&access, core->interval);
	if (core->end - core->next >= MAX_RECORD)
		return true;

	if (xchg(&collision, false)) {
		ledger_tally(COLLISIONS, 1);
		flags = PERF_AUX_FLAG_COLLISION;
	}
	close_window(core, flags);
	return open_window(core, event);
}

static u64 elapsed_ns(struct core *core)
{
	u64 now = ktime_get_ns(), elapsed = now - core->last_tick;

	core->last_tick = now;
	ledger_tally(RUNNING_NS, elapsed);
	return elapsed;
}

/*
 * Nothing that is done for each sample may take a lock. Emulated CPUs take turns of up to 50 ms, so
 * two that queue for one lock would get a sample a turn, and keep interrupts off for many seconds.
 */
static enum hrtimer_restart tick(struct hrtimer *timer)
{
	struct core *core = container_of(timer, struct core, timer);
	/* A guest that its host kept waiting does not make up for all of it at once. */
	u64 elapsed = min_t(u64, elapsed_ns(core), 20 * TICK_NS);

	if (!is_idle_task(current))
		core->progress += elapsed * READ_ONCE(operations);
	while (core->progress >= core->interval * NSEC_PER_SEC) {
		core->progress -= core->interval * NSEC_PER_SEC;
		if (!take_sample(core))
			return HRTIMER_NORESTART;
	}
	hrtimer_forward_now(timer, TICK_NS);
	return HRTIMER_RESTART;
}

static void start_event(struct perf_event *event, int flags)
{
	struct core *core = this_cpu_ptr(&cores);
	u64 period = clamp_t(u64, event->hw.sample_period, MIN_INTERVAL, 0xffffff00) & ~0xffULL;

	event->hw.state = 0;
	core->config = event->attr.config;
	period += core->config & JITTER ? 128 : 1;
	/* The countdown survives a stop, but not a change of period. */
	if (period != core->interval)
		core->progress = 0;
	core->interval = period;
	core->last_tick = ktime_get_ns();
	if (open_window(core, event))
		hrtimer_start(&core->timer, TICK_NS, HRTIMER_MODE_REL_PINNED_HARD);
}

static void stop_event(struct perf_event *event, int flags)
{
	struct core *core = this_cpu_ptr(&cores);

	hrtimer_cancel(&core->timer);
	if (core->handle.event) {
		elapsed_ns(core);
		close_window(core, 0);
	}
	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
}

static int add_event(struct perf_event *event, int flags)
{
	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
	if (flags & PERF_EF_START)
		start_event(event, flags);
	return 0;
}

static void read_event(struct perf_event *event)
{
}

static int init_event(struct perf_event *event)
{
	struct virtual_pmu *pmu = container_of(event->pmu, struct virtual_pmu, pmu);
	struct perf_event_attr *attr = &event->attr;

	if (attr->type != event->pmu->type)
		return -ENOENT;
	if (event->cpu >= 0 && !cpumask_test_cpu(event->cpu, &pmu->cpus))
		return -ENOENT;
	if (attr->freq)
		return -EINVAL;
	if (attr->exclude_idle || attr->config & ~IMPLEMENTED || attr->config1 || attr->config2)
		return -EOPNOTSUPP;
	return 0;
}

static void *setup_aux(struct perf_event *event, void **addresses, int count, bool overwrite)
{
	struct page **pages = kcalloc(count, sizeof(*pages), GFP_KERNEL | __GFP_NOFAIL);
	struct ring *ring = NULL;
	int i;

	for (i = 0; i < count; i++)
		pages[i] = virt_to_page(addresses[i]);
	if (count >= 2) {
		ring = kmalloc(sizeof(*ring), GFP_KERNEL | __GFP_NOFAIL);
		ring->bytes = vmap(pages, count, VM_MAP, PAGE_KERNEL);
		ring->size = count * PAGE_SIZE;
		ring->overwrites = overwrite;
	}
	kfree(pages);
	return ring;
}

static void free_aux(void *aux)
{
	struct ring *ring = aux;

	vunmap(ring->bytes);
	kfree(ring);
}

static ssize_t cpumask_show(struct device *device, struct device_attribute *attribute, char *text)
{
	struct virtual_pmu *pmu = container_of(dev_get_drvdata(device), struct virtual_pmu, pmu);

	return sprintf(text, "%*pbl\n", cpumask_pr_args(&pmu->cpus));
}
static DEVICE_ATTR_RO(cpumask);

static ssize_t show_text(struct device *device, struct device_attribute *attribute, char *text)
{
	const char *value = container_of(attribute, struct dev_ext_attribute, attr)->var;

	return sprintf(text, "%s\n", value);
}
#define TEXT(name, value) \
	(&(struct dev_ext_attribute){ __ATTR(name, 0444, show_text, NULL), value }.attr.attr)
#define FOLDER(folder, ...) \
	(&(struct attribute_group){ .name = folder, .attrs = (struct attribute *[]){ __VA_ARGS__, NULL } })

static const struct attribute_group *sysfs[] = {
	FOLDER(NULL, &dev_attr_cpumask.attr),
	FOLDER("caps", TEXT(arch_inst, "1"), TEXT(count_size, "16"), TEXT(ernd, "0"),
	       TEXT(min_interval, __stringify(MIN_INTERVAL))),
	FOLDER("format", TEXT(ts_enable, "config:0"), TEXT(pa_enable, "config:1"),
	       TEXT(jitter, "config:16"), TEXT(load_filter, "config:33"),
	       TEXT(store_filter, "config:34")),
	NULL,
};

static int return_at_once(struct kprobe *probe, struct pt_regs *regs)
{
	instruction_pointer_set(regs, procedure_link_pointer(regs));
	return 1;
}

static struct kprobe hide_user_time = {
	.symbol_name = "arch_perf_update_userpage",
	.pre_handler = return_at_once,
};

static int register_pmu(int index, const char *list)
{
	struct virtual_pmu *pmu = &pmus[index];

	snprintf(pmu->name, sizeof(pmu->name), "arm_spe_%d", index);
	pmu->pmu = (struct pmu){
		.module = THIS_MODULE,
		.capabilities = PERF_PMU_CAP_EXCLUSIVE | PERF_PMU_CAP_ITRACE,
		.task_ctx_nr = perf_sw_context,
		.attr_groups = sysfs,
		.event_init = init_event,
		.add = add_event,
		.del = stop_event,
		.start = start_event,
		.stop = stop_event,
		.read = read_event,
		.setup_aux = setup_aux,
		.free_aux = free_aux,
	};
	return bitmap_parselist(list, cpumask_bits(&pmu->cpus), NR_CPUS) ?:
	       perf_pmu_register(&pmu->pmu, pmu->name, -1);
}

/* A guest boots for one test, so nothing is ever undone. */
static int __init vspe_init(void)
{
	struct proc_dir_entry *folder = proc_mkdir("vspe", NULL);
	int cpu, index, error = user_time ? 0 : register_kprobe(&hide_user_time);
	char *lists = cpus;

	accesses_publish(folder);
	ledger_publish(folder);
	for_each_possible_cpu(cpu) {
		struct hrtimer *timer = &per_cpu(cores, cpu).timer;

#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 13, 0)
		hrtimer_setup(timer, tick, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
#else
		hrtimer_init(timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
		timer->function = tick;
#endif
	}
	for (index = 0; lists && index < MAX_PMUS && !error; index++)
		error = register_pmu(index, strsep(&lists, ":"));
	return error;
}
module_init(vspe_init);

MODULE_DESCRIPTION("A virtual Arm SPE PMU, for tests");
MODULE_LICENSE("Dual MIT/GPL");
