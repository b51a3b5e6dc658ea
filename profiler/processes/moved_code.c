#include "profiler/processes/moved_code.h"

#include <unistd.h>

#include "profiler/target/proc.h"

#define MAX_PLACEMENTS 1024
#define PROBES 16
#define PROBE_SIZE 512

static void add_placement(GArray *placements, struct placement placement)
{
	for (guint i = 0; i < placements->len; i++) {
		if (g_array_index(placements, struct placement, i).bias == placement.bias) {
			g_array_index(placements, struct placement, i) = placement;
			return;
		}
	}
	if (placements->len < MAX_PLACEMENTS)
		g_array_append_val(placements, placement);
}

void placements_add(GArray *placements, const struct mapping_event *mapping)
{
	uint64_t start, end, offset;

	if (!mapping->binary->image)
		return;
	unspool_image_text(mapping->binary->image, &start, &end, &offset);
	/*
	 * A non-PIE executable has no bias. It is recognised by a nonzero link address, with the
	 * mapping less than 16 MiB above where that puts it. For any other file, a data mapping's
	 * ELF address is assumed to equal its file offset.
	 */
	if (mapping->start - start + offset - mapping->offset < (uint64_t)(16 << 20) &&
	    start - offset > 0x10000)
		add_placement(placements, (struct placement){ mapping->binary, 0 });
	else
		add_placement(
			placements,
			(struct placement){ mapping->binary,
					    mapping->start - mapping->offset -
						    (mapping->is_data ? 0 : start - offset) });
}

/* Compares a few evenly spaced blocks, as the text may be hundreds of megabytes. */
static bool matches_file(int tid, uint64_t start, uint64_t end, const struct binary *binary,
			 uint64_t offset)
{
	size_t size = MIN(PROBE_SIZE, end - start);
	int fd = binary_reopen(binary);
	bool matches = fd >= 0;

	for (uint64_t i = 0; matches && i < PROBES; i++) {
		uint64_t at = (end - start - size) * i / (PROBES - 1);
		char in_memory[PROBE_SIZE], in_file[PROBE_SIZE];

		matches = process_read(tid, start + at, in_memory, size) == size &&
			  pread(fd, in_file, size, (off_t)(offset + at)) == (ssize_t)size &&
			  memcmp(in_memory, in_file, size) == 0;
	}
	if (fd >= 0)
		close(fd);
	return matches;
}

void placements_find_original(const GArray *placements, int tid, struct mapping_event *mapping)
{
	for (guint i = 0; i < placements->len; i++) {
		const struct placement *placement = &g_array_index(placements, struct placement, i);
		uint64_t text, text_end, offset, start, end, lead;

		unspool_image_text(placement->binary->image, &text, &text_end, &offset);
		text += placement->bias;
		start = MAX(mapping->start, text);
		end = MIN(mapping->end, text_end + placement->bias);
		/* The part of the mapping before the text, as far as the file has bytes for it. */
		lead = MIN(start - mapping->start, offset);
		if (start < end &&
		    matches_file(tid, start, end, placement->binary, offset + start - text)) {
			mapping->binary = placement->binary;
			mapping->start = start - lead;
			mapping->offset = offset + start - text - lead;
			return;
		}
	}
}
