// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * An exact account of what was written. A row that is read while it grows can show operations
 * whose records it does not yet count.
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
	atomic_t is_taken;
	/* The key is whole once there is a record. */
	atomic64_t records, operations;
} rows[ROWS];

static atomic64_t tallies[TALLIES];
static const char *const tally_names[TALLIES] = {
	"records", "truncations", "partials", "collisions", "wraps", "running_ns", "open_windows",
};

void ledger_tally(enum tally tally, s64 amount)
{
	atomic64_add(amount, &tallies[tally]);
}

/* A thread runs on one CPU at a time, so only the idle tasks can get a second row for a key. */
static bool find_or_take(struct row *row, const struct row_key *key)
{
	if (atomic_xchg(&row->is_taken, true))
		return atomic64_read_acquire(&row->records) && !memcmp(&row->key, key, sizeof(*key));
	row->key = *key;
	return true;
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

	for (probe = 0; probe < PROBES; probe++) {
		struct row *row = &rows[(hash + probe) % ROWS];

		if (!find_or_take(row, &key))
			continue;
		atomic64_add(operations, &row->operations);
		atomic64_inc_return_release(&row->records);
		break;
	}
	ledger_tally(RECORDS, 1);
}

static int show_ledger(struct seq_file *file, void *unused)
{
	struct row *row;

	for (row = rows; row < rows + ROWS; row++) {
		s64 records = atomic64_read_acquire(&row->records);

		if (records)
			seq_printf(file, "%u %llu %llu %u %u %lld %lld\n", row->key.tid,
				   row->key.v2_cgroup, row->key.perf_event_cgroup,
				   row->key.is_store, row->key.source, records,
				   atomic64_read(&row->operations));
	}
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
