/* How a test program has the virtual PMU write records for the calling thread. */
#include <err.h>
#include <stdint.h>
#include <stdio.h>

#define REMOTE_SOCKET_HITM 7

static void claim(const uint32_t *pc, const char *operation, volatile void *address)
{
	FILE *accesses = fopen("/proc/vspe/accesses", "w");

	if (!accesses)
		err(1, "no virtual PMU");
	fprintf(accesses, "%lx %lx %s %d 400", (uintptr_t)pc, (uintptr_t)address, operation,
		REMOTE_SOCKET_HITM);
	if (fclose(accesses))
		err(1, "the virtual PMU refused an access");
}

/* Waits for an interrupt without giving up the CPU, which costs the emulator nothing. */
static void doze(void)
{
	asm volatile("wfe");
}
