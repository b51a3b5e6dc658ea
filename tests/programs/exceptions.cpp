// Throws through destructors, rethrows and catches, for the single-step oracle.
#include <cstdlib>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>

namespace
{

volatile long sink;

struct Guard {
	~Guard()
	{
		sink = sink + 1;
	}
};

__attribute__((noinline)) long thrower(long n, long b, long c, long d, long e, long f, long g,
				       long h)
{
	Guard guard;

	if (n % 2 == 0)
		throw std::runtime_error("number " + std::to_string(n));
	return n + b + c + d + e + f + g + h;
}

__attribute__((noinline)) long rethrower(long n)
{
	std::map<long, std::string> names{ { n, "a name too long to be kept inline" } };

	try {
		return thrower(n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, n + 7) + sink;
	} catch (const std::runtime_error &) {
		if (n % 4 == 0)
			throw;
		return static_cast<long>(names.size());
	}
}

__attribute__((noinline)) long catcher(const std::function<long(long)> &function, long n)
{
	try {
		Guard guard;

		return function(n);
	} catch (const std::exception &error) {
		return error.what()[0];
	}
}

} // namespace

int main(int argc, char **argv)
{
	long seed = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 0;
	long rounds = argc > 2 ? std::strtol(argv[2], nullptr, 10) : 4;

	for (long n = seed; n < seed + rounds; n++)
		sink = sink + catcher(rethrower, n);
}
