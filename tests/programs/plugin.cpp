// A C++ library for a C program to load, so that libstdc++ is in no global scope.
#include <cstdint>
#include <cstdio>
#include <new>

struct alignas(256) Aligned {
	char bytes[1 << 20];
};

static void *volatile kept;

extern "C" void run()
{
	volatile std::size_t too_much = SIZE_MAX / 4;

	kept = new Aligned;
	std::printf("aligned %d\n", reinterpret_cast<std::uintptr_t>(kept) % alignof(Aligned) == 0);
	kept = new char[2 << 20];
	delete[] static_cast<char *>(kept);
	kept = new (std::nothrow) char[too_much];
	std::printf("null %d\n", kept == nullptr);
	try {
		kept = new char[too_much];
	} catch (const std::bad_alloc &) {
		std::puts("thrown");
	}
}
