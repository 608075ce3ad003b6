// Calls that are inlined several deep, through the standard library and back, with cold parts.
#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <vector>

static std::atomic<long> compared;

static bool cheaper(long a, long b) {
    compared.fetch_add(1);
    return a % 100 < b % 100;
}

static long checked(const std::vector<long> &prices, long index) {
    if (prices.size() < 3)
        throw std::length_error("too few");
    return prices.at(index);
}

long cheapest(std::vector<long> prices) {
    std::sort(prices.begin(), prices.end(), [](long a, long b) { return cheaper(a, b); });
    return checked(prices, 0) + compared.load();
}

long dearest(const std::vector<long> &prices) {
    auto found = std::max_element(prices.begin(), prices.end(), cheaper);
    return checked(prices, found - prices.begin());
}
