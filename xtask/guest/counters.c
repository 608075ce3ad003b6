/*
 * Two threads, each with a counter of its own. They share a line unless PADDED is defined.
 *
 * Each thread finds the load and the store that the compiler wrote for it, and registers them with
 * the virtual PMU. Either build claims the same data source, so only the addresses tell them apart.
 */
#include <pthread.h>

#include "claim.h"

struct {
	long hits;
#ifdef PADDED
	char padding[64];
#endif
	int misses;
} stats __attribute__((aligned(64)));

__attribute__((noipa)) static void record_hit(void)
{
	stats.hits++;
}

__attribute__((noipa)) static void record_miss(void)
{
	stats.misses++;
}

_Noreturn static void repeat(void (*count)(void), void *counter)
{
	const uint32_t ret = 0xd65f03c0, class_bits = 0x3b000000, ldr_or_str = 0x39000000;
	const uint32_t is_load = 1 << 22;

	for (const uint32_t *pc = (const uint32_t *)count; *pc != ret; pc++)
		if ((*pc & class_bits) == ldr_or_str)
			claim(pc, *pc & is_load ? "load" : "store", counter);
	for (;;) {
		count();
		doze();
	}
}

_Noreturn static void *miss_for_ever(void *unused)
{
	repeat(record_miss, &stats.misses);
}

int main(void)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, miss_for_ever, NULL))
		errx(1, "no second thread");
	repeat(record_hit, &stats.hits);
}
