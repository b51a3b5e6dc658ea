// Inlined functions that share their own names, and for which g++ writes no linkage names.
#define INLINED __attribute__((always_inline))

static volatile int sink;

namespace
{
struct Inbox {
	INLINED static void poll()
	{
		sink = 1;
	}
};

struct Outbox {
	INLINED static void poll()
	{
		sink = 2;
	}
};
} // namespace

namespace disk
{
INLINED static inline void poll()
{
	sink = 3;
}
} // namespace disk

int main()
{
	auto first = []() INLINED { sink = 4; };
	auto second = []() INLINED { sink = 5; };

	Inbox::poll();
	Outbox::poll();
	disk::poll();
	first();
	second();
}
