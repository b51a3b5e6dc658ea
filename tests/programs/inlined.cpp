// Library templates, inlined deeply. Each -DUNIT=N gives types of its own, so that many units make
// a program with much debug information. -DMAIN adds main: inlined SECONDS.
#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>
#ifdef WITH_REGEX
#include <regex>
#endif

#ifndef UNIT
#define UNIT 0
#define MAIN
#endif

using Job = size_t (*)(unsigned);

inline std::vector<Job> &jobs()
{
	static std::vector<Job> all;
	return all;
}

template <int N> struct Item {
	std::string name;
	unsigned weight;

	bool operator<(const Item &other) const
	{
		return weight != other.weight ? weight < other.weight : name < other.name;
	}
};

template <int N> size_t job(unsigned seed)
{
	std::unordered_map<unsigned, std::shared_ptr<Item<N>>> by_weight;
	std::map<Item<N>, std::deque<Item<N>>> groups;
	std::vector<Item<N>> items;
	size_t found = 0;

	for (int i = 0; i < 300; i++) {
		seed = seed * 1103515245 + 12345;
		items.push_back({ std::to_string(seed % 977), seed >> 24 });
		by_weight[seed >> 24] = std::make_shared<Item<N>>(items.back());
	}
	std::stable_sort(items.begin(), items.end());
	for (const auto &item : items)
		groups[*by_weight[item.weight]].push_back(item);
#ifdef WITH_REGEX
	struct Traits : std::regex_traits<char> {
	};
	found = std::regex_search(items[0].name, std::basic_regex<char, Traits>("(1|2)+[0-9]{2}"));
#endif
	return found + groups.size();
}

static const bool is_listed = (jobs().push_back(job<UNIT>), true);

#ifdef MAIN
int main(int argc, char **argv)
{
	double seconds = argc > 1 ? strtod(argv[1], nullptr) : 0.5;
	size_t total = 0;

	for (unsigned round = 0; (double)clock() < seconds * CLOCKS_PER_SEC; round++)
		total += jobs()[round % jobs().size()](round);
	return total == 0;
}
#endif
