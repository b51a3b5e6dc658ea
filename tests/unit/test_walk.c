/* Spaces and walks, over this program's own file and stacks made at random. */
#include <fcntl.h>
#include <glib.h>
#include <glib/gstdio.h>
#include <unistd.h>

#include "tests/unit/unit.h"
#include "unwind/image/image.h"

#define BASE UINT64_C(0x7f0000000000)
#define STACK UINT64_C(0x7ffe00000000)
#define STACK_WORDS 256
#define BATCH 100

static struct unspool_image *open_image(const char *path)
{
	struct unspool_image *image;

	assert_int_equal(unspool_image_open_fd(open(path, O_RDONLY), NULL, &image), UNSPOOL_OK);
	return image;
}

static struct unspool_space *space_with(struct unspool_image *image)
{
	struct unspool_mapping mapping = { sizeof(mapping), BASE, BASE + image->object.file.size, 0,
					   image };
	struct unspool_space *space;

	assert_int_equal(unspool_space_create(image->object.arch, NULL, &space), UNSPOOL_OK);
	assert_int_equal(unspool_space_map(space, &mapping), UNSPOOL_OK);
	return space;
}

static void *tag_at(const struct unspool_space *space, uint64_t address)
{
	struct unspool_location location = { .size = sizeof(location) };

	return unspool_space_locate(space, address, &location) ? NULL : location.tag;
}

static void map_tag(struct unspool_space *space, uint64_t start, uint64_t end, const char *tag)
{
	struct unspool_mapping mapping = { sizeof(mapping), start, end, .tag = (void *)tag };

	assert_int_equal(unspool_space_map(space, &mapping), UNSPOOL_OK);
}

UNIT_TEST(a_mapping_replaces_what_it_overlaps)
{
	struct unspool_space *space, *child;
	uint64_t version;

	assert_int_equal(unspool_space_create(unspool_arch_find("x86_64"), NULL, &space),
			 UNSPOOL_OK);
	map_tag(space, 100, 400, "old");
	version = unspool_space_version(space);
	assert_int_equal(unspool_space_fork(space, NULL, &child), UNSPOOL_OK);
	map_tag(space, 200, 300, "new");
	assert_int_not_equal(unspool_space_version(space), version);
	assert_string_equal(tag_at(space, 199), "old");
	assert_string_equal(tag_at(space, 200), "new");
	assert_string_equal(tag_at(space, 300), "old");
	assert_string_equal(tag_at(child, 200), "old");
	unspool_space_unmap(space, 150, 350);
	assert_null(tag_at(space, 250));
	assert_string_equal(tag_at(space, 350), "old");
	unspool_space_destroy(space);
	unspool_space_destroy(child);
}

/* Every address that follows a call, where the file is mapped at BASE. */
static GArray *list_return_addresses(struct unspool_image *image)
{
	GArray *addresses = g_array_new(false, false, sizeof(uint64_t));
	struct instruction_info info;

	for (size_t i = 0; i < image->object.code.count; i++) {
		const struct code_section *section = &image->object.code.items[i];
		const struct segment *segment = object_segment(&image->object, section->start);
		size_t size = section->end - section->start;
		const uint8_t *code = object_load(&image->object, section->start, &size);

		for (size_t at = 0;
		     at < size && image->object.arch->scan(code + at, size - at, 0, &info);) {
			uint64_t after = BASE + segment->offset + section->start - segment->address;

			at += info.length;
			after += at;
			if (is_call(&info))
				g_array_append_val(addresses, after);
		}
	}
	return addresses;
}

struct random_sample {
	uint64_t registers[MAX_REGISTERS];
	uint64_t words[STACK_WORDS];
	struct unspool_range ranges[2];
};

static uint64_t random_word(GRand *random, const GArray *returns)
{
	int kind = g_rand_int_range(random, 0, 20);

	if (kind == 0)
		return g_rand_boolean(random) ? 0 : g_rand_int(random);
	if (kind < 4)
		return STACK + 8 * (uint64_t)g_rand_int_range(random, -4, STACK_WORDS + 4);
	return g_array_index(returns, uint64_t, g_rand_int_range(random, 0, (int)returns->len)) -
	       (kind == 4);
}

static struct unspool_snapshot random_snapshot(GRand *random, const GArray *returns,
					       struct random_sample *sample)
{
	uint64_t split = (uint64_t)g_rand_int_range(random, 0, STACK_WORDS - 1);
	uint64_t resumed = split + g_rand_boolean(random);

	for (size_t i = 0; i < STACK_WORDS; i++)
		sample->words[i] = random_word(random, returns);
	for (size_t i = 0; i < MAX_REGISTERS; i++)
		sample->registers[i] = STACK + 8 * (uint64_t)g_rand_int_range(random, 0, 32);
	sample->ranges[0] = (struct unspool_range){ STACK, 8 * split, sample->words };
	sample->ranges[1] =
		(struct unspool_range){ STACK + 8 * resumed, 8 * (STACK_WORDS - resumed),
					sample->words + resumed };
	return (struct unspool_snapshot){
		NULL, random_word(random, returns), sample->registers, 0xffff, sample->ranges, 2
	};
}

static void assert_paths_agree(enum unspool_method method)
{
	struct unspool_walker_options options = { sizeof(options), method };
	struct unspool_image *image = open_image("/proc/self/exe");
	struct unspool_space *space = space_with(image);
	g_autoptr(GArray) returns = list_return_addresses(image);
	g_autoptr(GRand) random = g_rand_new_with_seed(method);
	g_autofree struct random_sample *samples = g_new(struct random_sample, BATCH);
	struct unspool_snapshot snapshots[BATCH];
	struct unspool_stack fast[BATCH], slow[BATCH];
	struct unspool_walker *cached, *cursor;
	uint32_t deepest = 0;

	assert_int_equal(unspool_walker_create(&options, &cached), UNSPOOL_OK);
	options.no_rule_cache = true;
	assert_int_equal(unspool_walker_create(&options, &cursor), UNSPOOL_OK);
	for (int round = 0; round < 300; round++) {
		for (size_t i = 0; i < BATCH; i++) {
			snapshots[i] = random_snapshot(random, returns, &samples[i]);
			snapshots[i].space = space;
		}
		assert_int_equal(unspool_walk(cached, snapshots, BATCH, fast), UNSPOOL_OK);
		assert_int_equal(unspool_walk(cursor, snapshots, BATCH, slow), UNSPOOL_OK);
		for (size_t i = 0; i < BATCH; i++) {
			assert_int_equal(fast[i].stop, slow[i].stop);
			assert_int_equal(fast[i].frame_count, slow[i].frame_count);
			assert_memory_equal(fast[i].frames, slow[i].frames,
					    8 * fast[i].frame_count);
			deepest = MAX(deepest, fast[i].frame_count);
		}
		if (round == 150)
			unspool_image_evict(image);
	}
	assert_true(deepest >= 3);
	unspool_walker_destroy(cached);
	unspool_walker_destroy(cursor);
	unspool_space_destroy(space);
	unspool_image_unref(image);
}

UNIT_TEST(the_cached_walk_equals_the_cursor)
{
	assert_paths_agree(UNSPOOL_METHOD_AUTO);
	assert_paths_agree(UNSPOOL_METHOD_CFI);
	assert_paths_agree(UNSPOOL_METHOD_PROLOGUE);
	assert_paths_agree(UNSPOOL_METHOD_FRAME_POINTER);
}

UNIT_TEST(a_truncated_file_gives_no_rule)
{
	g_autofree char *bytes = NULL, *path = NULL;
	int fd = g_file_open_tmp(NULL, &path, NULL);
	uint64_t registers[MAX_REGISTERS] = { [7] = STACK };
	struct unspool_snapshot snapshot = { .registers = registers, .known_registers = 0xffff };
	struct unspool_walker *walker;
	struct unspool_space *space;
	struct unspool_image *image;
	struct unspool_stack stack;
	gsize size;

	assert_true(g_file_get_contents("/proc/self/exe", &bytes, &size, NULL));
	assert_int_equal(write(fd, bytes, size), size);
	image = open_image(path);
	snapshot.space = space = space_with(image);
	snapshot.pc = BASE + image->object.entry;
	assert_int_equal(ftruncate(fd, 100), 0);
	assert_int_equal(unspool_walker_create(NULL, &walker), UNSPOOL_OK);
	assert_int_equal(unspool_walk(walker, &snapshot, 1, &stack), UNSPOOL_OK);
	assert_int_equal(stack.stop, UNSPOOL_STOP_NO_RULE);
	unspool_walker_destroy(walker);
	unspool_space_destroy(space);
	unspool_image_unref(image);
	close(fd);
	g_unlink(path);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_mapping_replaces_what_it_overlaps),
		cmocka_unit_test(the_cached_walk_equals_the_cursor),
		cmocka_unit_test(a_truncated_file_gives_no_rule),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
