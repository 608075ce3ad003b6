#include <array>
#include <atomic>

namespace shop {
struct Empty {}; struct Base { long id; };
struct Stats : Empty, Base {
	std::atomic<long> hits;
	std::array<int, 4> slots;
	void hit();
};
Stats stats;
void Stats::hit() { hits.fetch_add(1, std::memory_order_relaxed); }
struct mutex_waits { long count, cycles; } waits;
}
