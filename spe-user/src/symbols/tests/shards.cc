// Two units, of which only the one built with -DHOME describes `Shard`.
#include <atomic>

namespace shop {
struct Shard { virtual void drain(); struct Tally; std::atomic<long> hits; long misses[3]; };
struct Shard::Tally { virtual void add(); long sum; };
namespace other { struct Shard { virtual void drain(); char bytes[100]; }; }
#ifdef HOME
void other::Shard::drain() {}
void Shard::drain() {}
void Shard::Tally::add() {}
#else
Shard shards[4];
struct Cache { Shard::Tally tally; long after; } cache;
void hit(Shard &shard) { shard.hits.fetch_add(1, std::memory_order_relaxed); }
#endif
}
