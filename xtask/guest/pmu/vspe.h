/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#ifndef VSPE_H
#define VSPE_H

#include <linux/proc_fs.h>
#include <linux/types.h>

/* The payloads of an Operation Type packet of the load/store class. */
enum operation { OP_LOAD = 0x00, OP_STORE = 0x01, OP_ATOMIC = 0x06 };

/* One memory access, as a record describes it. */
struct access {
	u64 pc, address;
	enum operation operation;
	u16 source, latency;
};

/* Things that the driver did, for tests to compare with what the agent reports. */
enum tally { RECORDS, TRUNCATIONS, PARTIALS, COLLISIONS, WRAPS, RUNNING_NS, OPEN_WINDOWS, TALLIES };

struct access next_access(void);
void accesses_publish(struct proc_dir_entry *folder);

void ledger_book(const struct access *access, u64 operations);
void ledger_tally(enum tally tally, s64 amount);
void ledger_publish(struct proc_dir_entry *folder);

#endif
