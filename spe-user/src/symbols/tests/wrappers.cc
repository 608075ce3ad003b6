#include <mutex>
#include <optional>
#include <shared_mutex>

struct Stats { long hits, misses; };
struct Table { std::mutex lock; std::shared_mutex stripes[2]; std::optional<Stats> stats; } table;

template <class Value> struct Mutex { std::mutex lock; Value value; };
Mutex<Stats> homemade;

struct Count { long n; };
struct Rx : Count {}; struct Tx : Count {}; struct Duplex : Rx, Tx {} duplex;

template <class Tag> struct Counter { long value; };
struct Traffic : Counter<struct In>, Counter<struct Out>, Stats { long hits; } traffic;
