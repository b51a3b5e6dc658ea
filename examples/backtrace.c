/* Prints its own stack: cc backtrace.c $(pkg-config --cflags --libs unspool) */
#include <stdio.h>
#include <string.h>
#include <unspool.h>

static const char *name_of(const struct unspool_space *space, uint64_t address)
{
	struct unspool_location location;
	struct unspool_function function;

	memset(&location, 0, sizeof(location));
	memset(&function, 0, sizeof(function));
	location.size = sizeof(location);
	function.size = sizeof(function);
	if (unspool_space_locate(space, address, &location) != UNSPOOL_OK || !location.image ||
	    unspool_image_function(location.image, location.address, &function) != UNSPOOL_OK ||
	    !function.name)
		return "?";
	return function.name;
}

int main(void)
{
	struct unspool_space *space;
	enum unspool_stop stop;
	uint64_t frames[64];
	size_t count = 64;

	if (unspool_space_create_self(NULL, &space) != UNSPOOL_OK ||
	    unspool_backtrace(space, frames, &count, &stop) != UNSPOOL_OK)
		return 1;
	for (size_t i = 0; i < count; i++)
		puts(name_of(space, frames[i]));
	puts(unspool_stop_text(stop));
	unspool_space_destroy(space);
	return 0;
}
