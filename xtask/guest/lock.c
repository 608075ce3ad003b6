/*
 * Two threads that claim to take one mutex: each reads its kind, and reads and writes its lock word.
 *
 * The instructions that they claim are the C library's, or the program's own if HOMEMADE is defined.
 */
#include <pthread.h>

#include "claim.h"

#define LDR_32 0xb9400000
#define STR_32 0xb9000000

static pthread_mutex_t mutex __attribute__((aligned(64)));

#ifdef HOMEMADE
__attribute__((noipa)) static void take(pthread_mutex_t *lock)
{
	lock->__data.__lock += lock->__data.__kind;
}
#else
#define take pthread_mutex_lock
#endif

static const uint32_t *first(uint32_t opcode)
{
	const uint32_t *pc = (const uint32_t *)take;

	while ((*pc & 0xffc00000) != opcode)
		pc++;
	return pc;
}

_Noreturn static void *contend(void *unused)
{
	claim(first(LDR_32), "load", &mutex.__data.__kind);
	claim(first(LDR_32), "load", &mutex.__data.__lock);
	claim(first(STR_32), "store", &mutex.__data.__lock);
	for (;;)
		doze();
}

int main(void)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, contend, NULL))
		errx(1, "no second thread");
	contend(NULL);
}
