/* A .unspool file that is cut at each byte in turn, or damaged there. */
#include "report/capture/capture.h"
#include "report/model/values.h"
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

UNIT_TEST(values_language_frames_and_attributes_come_back)
{
	g_autoptr(Profile) written = profile_new(), read = profile_new();
	struct profile_binary binary = { "/bin/python3", .debug_link = "python3.debug",
					 .debug_link_crc = 0xfeedf00d, .runtime = "python" };
	struct profile_sample sample = { .weight = 4096 };
	g_autofree char *bytes = NULL, *warning = NULL;
	size_t size;
	FILE *stream = open_memstream(&bytes, &size);

	sample.thread = profile_add_thread(written, &(struct profile_thread){ 1, 1, "a", "a" });
	sample.stack =
		profile_push_frame(written, EMPTY_STACK,
				   profile_add_location(written, LOCATION_LANGUAGE,
							profile_add_binary(written, &binary), 0));
	profile_add_value(written, &(struct value_type){ "space", UNIT_BYTES, 0, true },
			  &sample.value);
	profile_add_sample(written, &sample);
	profile_add_value(written, &(struct value_type){ "count", UNIT_OBJECTS }, &sample.value);
	sample.weight = 2;
	profile_add_sample(written, &sample);
	capture_write(written, NULL, stream);
	fclose(stream);

	stream = fmemopen(bytes, size, "r");
	assert_true(capture_read(stream, "file", read, &warning, NULL));
	fclose(stream);
	assert_null(warning);
	assert_int_equal(read->total_weight, 4096);
	assert_true(profile_select_value(read, "count", "file", NULL));
	assert_int_equal(read->total_weight, 2);
	assert_int_equal(read->unit, UNIT_OBJECTS);
	assert_int_equal(profile_location(read, 0)->kind, LOCATION_LANGUAGE);
	assert_string_equal(profile_binary(read, 1)->debug_link, "python3.debug");
	assert_int_equal(profile_binary(read, 1)->debug_link_crc, 0xfeedf00d);
	assert_string_equal(profile_binary(read, 1)->runtime, "python");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_cut_file_gives_every_chunk_before_the_cut),
		cmocka_unit_test(a_damaged_byte_costs_one_chunk),
		cmocka_unit_test(values_language_frames_and_attributes_come_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
