// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * An exact account of what was written.
 *
 * /proc/vspe/ledger:  TID V2_CGROUP PERF_EVENT_CGROUP IS_STORE SOURCE RECORDS OPERATIONS
 * /proc/vspe/tallies: NAME VALUE
 */
#include <linux/cgroup.h>
#include <linux/jhash.h>
#include <linux/seq_file.h>

#include "vspe.h"

#define ROWS 8192
/* A record that finds no row within this many shows only in the tallies. */
#define PROBES 64

static struct row {
	struct row_key {
		u64 v2_cgroup, perf_event_cgroup;
		u32 tid;
		u16 is_store, source;
	} key;
	u64 records, operations;
} rows[ROWS];
static DEFINE_RAW_SPINLOCK(lock);

static atomic64_t tallies[TALLIES];
static const char *const tally_names[TALLIES] = {
	"records", "truncations", "partials", "collisions", "wraps", "running_ns",
};

void ledger_tally(enum tally tally, u64 amount)
{
	atomic64_add(amount, &tallies[tally]);
}

/* Called from the timer's interrupt. */
void ledger_book(const struct access *access, u64 operations)
{
	struct row_key key = {
		.tid = current->pid,
		.is_store = access->operation == OP_STORE,
		.source = access->source,
	};
	u32 hash, probe;

	rcu_read_lock();
	key.v2_cgroup = cgroup_id(task_dfl_cgroup(current));
	key.perf_event_cgroup = cgroup_id(task_cgroup(current, perf_event_cgrp_id));
	rcu_read_unlock();
	hash = jhash(&key, sizeof(key), 0);

	raw_spin_lock(&lock);
	for (probe = 0; probe < PROBES; probe++) {
		struct row *row = &rows[(hash + probe) % ROWS];

		if (row->records && memcmp(&row->key, &key, sizeof(key)))
			continue;
		row->key = key;
		row->records++;
		row->operations += operations;
		break;
	}
	raw_spin_unlock(&lock);
	ledger_tally(RECORDS, 1);
}

static int show_ledger(struct seq_file *file, void *unused)
{
	struct row *row;

	raw_spin_lock_irq(&lock);
	for (row = rows; row < rows + ROWS; row++) {
		if (row->records)
			seq_printf(file, "%u %llu %llu %u %u %llu %llu\n", row->key.tid,
				   row->key.v2_cgroup, row->key.perf_event_cgroup,
				   row->key.is_store, row->key.source, row->records,
				   row->operations);
	}
	raw_spin_unlock_irq(&lock);
	return 0;
}

static int show_tallies(struct seq_file *file, void *unused)
{
	int tally;

	for (tally = 0; tally < TALLIES; tally++)
		seq_printf(file, "%s %lld\n", tally_names[tally], atomic64_read(&tallies[tally]));
	return 0;
}

void ledger_publish(struct proc_dir_entry *folder)
{
	proc_create_single("ledger", 0444, folder, show_ledger);
	proc_create_single("tallies", 0444, folder, show_tallies);
}
