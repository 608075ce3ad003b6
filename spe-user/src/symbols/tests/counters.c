/* One-line functions, so that each one's first instruction is on a known line. */
struct { long hits; volatile int misses; union { short half; char bytes[2]; }; } stats = { 1 };
typedef struct { int owner; _Atomic long value; } counter;
counter counters[8];
double grid[4][5];

void hit(void) { stats.hits++; }
void count(int n) { counters[n].value++; }

/* An arm64 `stp x0, x1, [x0]`, on any host. */
__asm__(".text\n.balign 4\n.globl store_pair\n.type store_pair, %function\nstore_pair: .long 0xa9000400");
