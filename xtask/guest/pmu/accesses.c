// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * What each thread is said to access. A timer cannot see a data address, so a thread writes its
 * own to /proc/vspe/accesses, one line for each write():
 *
 *	PC ADDRESS load|store|atomic SOURCE LATENCY
 *
 * The addresses are hex and the rest decimal. While that thread runs, records take turns among
 * its lines. Any other thread loads from its stack.
 */
#include <linux/moduleparam.h>
#include <linux/rcupdate.h>
#include <linux/sched.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include <asm/irq_regs.h>

#include "vspe.h"

static ushort source = 18;
module_param(source, ushort, 0644);
MODULE_PARM_DESC(source, "The data source of threads that claim no access; at first HIP12's L1");

/* The oldest line gives way to a new one. */
#define LINES 256

static struct line {
	/* A start time tells a thread from an earlier one with its id. */
	pid_t tid;
	u64 started;
	/* Only the CPU that runs the thread uses it. */
	u64 last_turn;
	struct access access;
	struct rcu_head rcu;
} __rcu *lines[LINES];
static atomic64_t written, turn;

/* Called from the timer's interrupt. */
struct access next_access(void)
{
	struct pt_regs *regs = get_irq_regs();
	struct access access = { regs->pc, regs->sp, OP_LOAD, READ_ONCE(source), 4 };
	int index, used = min_t(s64, atomic64_read(&written), LINES);
	struct line *due = NULL;

	rcu_read_lock();
	for (index = 0; index < used; index++) {
		struct line *line = rcu_dereference(lines[index]);

		if (!line || line->tid != current->pid || line->started != current->start_time)
			continue;
		if (!due || line->last_turn < due->last_turn)
			due = line;
	}
	if (due) {
		due->last_turn = atomic64_inc_return(&turn);
		access = due->access;
	}
	rcu_read_unlock();
	return access;
}

static ssize_t add_line(struct file *file, const char __user *from, size_t len, loff_t *position)
{
	struct line line = { .tid = current->pid, .started = current->start_time };
	struct access *access = &line.access;
	char text[96] = "", operation[8];
	struct line *added, *oldest;

	if (len >= sizeof(text) || copy_from_user(text, from, len))
		return -EINVAL;
	if (sscanf(text, "%llx %llx %7s %hu %hu", &access->pc, &access->address, operation,
		   &access->source, &access->latency) != 5)
		return -EINVAL;
	if (!strcmp(operation, "store"))
		access->operation = OP_STORE;
	else if (!strcmp(operation, "atomic"))
		access->operation = OP_ATOMIC;
	else if (strcmp(operation, "load"))
		return -EINVAL;

	added = kmemdup(&line, sizeof(line), GFP_KERNEL | __GFP_NOFAIL);
	oldest = xchg(&lines[atomic64_fetch_inc(&written) % LINES], added);
	kfree_rcu(oldest, rcu);
	return len;
}

void accesses_publish(struct proc_dir_entry *folder)
{
	static const struct proc_ops operations = { .proc_write = add_line };

	proc_create("accesses", 0222, folder, &operations);
}
