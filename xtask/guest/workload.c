/*
 * The workload of the guest's tests of the packages: two threads that falsely share a cache line.
 *
 * Each tells the virtual PMU that count() loads its own counter from the other socket and stores
 * to it, and that the kernel reads it too, at the address that is given in hex as the argument.
 */
#include <pthread.h>
#include <stdlib.h>

#include "claim.h"

static volatile long counters[2] __attribute__((aligned(64)));
static const uint32_t *kernel_pc;
/* The two instructions in count(), from which the agent reads the width of an access. */
extern const uint32_t load[] asm(".Lload"), store[] asm(".Lstore");

static void *count(void *argument)
{
	volatile long *counter = argument;

	claim(load, "load", counter);
	claim(store, "store", counter);
	claim(kernel_pc, "load", counter);
	for (;;) {
		long value;

		asm volatile(".Lload: ldr %0, %1; add %0, %0, 1; .Lstore: str %0, %1"
			     : "=&r"(value), "+m"(*counter));
		doze();
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t other;

	if (argc != 2)
		return 2;
	kernel_pc = (const uint32_t *)strtoul(argv[1], NULL, 16);
	if (pthread_create(&other, NULL, count, (void *)&counters[1]))
		return 1;
	count((void *)&counters[0]);
}
