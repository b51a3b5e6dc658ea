/* A .unspool file that is cut at each byte in turn, or damaged there. */
#include "report/capture/capture.h"
#include "tests/unit/unit.h"

#define HEADER_SIZE 12
#define UPDATES 5
#define SAMPLES_IN_UPDATE 20

struct file {
	char *bytes;
	size_t size;
	/* Where each update's chunk ends. */
	size_t ends[UPDATES];
};

static struct file make_file(void)
{
	g_autoptr(Profile) profile = profile_new();
	struct file file = { 0 };
	FILE *out = open_memstream(&file.bytes, &file.size);
	struct capture_writer *writer = capture_writer_new(profile, out);
	struct profile_sample sample = { .weight = 1 };

	profile->keeps_timeline = true;
	sample.thread = profile_add_thread(profile, &(struct profile_thread){ 1, 1, "a", "a" });
	for (int update = 0; update < UPDATES; update++) {
		sample.stack =
			profile_push_frame(profile, sample.stack, profile_remark(profile, "f"));
		for (int i = 0; i < SAMPLES_IN_UPDATE; i++, sample.time += 1000)
			profile_add_sample(profile, &sample);
		capture_writer_update(writer);
		file.ends[update] = (size_t)ftell(out);
	}
	capture_writer_finish(writer);
	capture_writer_free(writer);
	fclose(out);
	return file;
}

static uint64_t weight_with_warning(char *bytes, size_t size)
{
	g_autoptr(Profile) profile = profile_new();
	g_autofree char *warning = NULL;
	FILE *in = fmemopen(bytes, size, "r");

	assert_true(capture_read(in, "file", profile, &warning, NULL));
	assert_non_null(warning);
	fclose(in);
	return profile->total_weight;
}

UNIT_TEST(a_cut_file_gives_every_chunk_before_the_cut)
{
	struct file file = make_file();
	size_t intact = 0;

	for (size_t size = HEADER_SIZE; size < file.size; size++) {
		intact += intact < UPDATES && size == file.ends[intact];
		assert_int_equal(weight_with_warning(file.bytes, size), intact * SAMPLES_IN_UPDATE);
	}
	free(file.bytes);
}

UNIT_TEST(a_damaged_byte_costs_one_chunk)
{
	struct file file = make_file();

	for (size_t at = HEADER_SIZE; at < file.size; at++) {
		file.bytes[at] ^= 0x40;
		assert_int_equal(weight_with_warning(file.bytes, file.size),
				 (UPDATES - (at < file.ends[UPDATES - 1])) * SAMPLES_IN_UPDATE);
		file.bytes[at] ^= 0x40;
	}
	free(file.bytes);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
						    a_cut_file_gives_every_chunk_before_the_cut),
					    cmocka_unit_test(a_damaged_byte_costs_one_chunk) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
