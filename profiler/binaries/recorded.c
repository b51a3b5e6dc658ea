#include "profiler/binaries/recorded.h"

#include <sys/stat.h>
#include <unistd.h>

#include "profiler/base/clock.h"
#include "profiler/base/hexadecimal.h"
#include "profiler/binaries/binaries.h"
#include "profiler/binaries/debug_file.h"

/* Takes `fd`, which may be -1. */
static struct binary *open_if_same(const struct profile_binary *recorded,
				   const struct recorded_search *search, int fd,
				   const char *debug_path)
{
	struct binary *binary;

	if (fd < 0)
		return NULL;
	binary = binary_new(recorded->path, search->directories);
	binary->debug_path = debug_path;
	binary_open_file(binary, fd);
	if (!binary->image || strcmp(binary->build_id ?: "", recorded->build_id) != 0)
		g_clear_pointer(&binary, binary_free);
	return binary;
}

/* The same for the binary itself. Without a build id, only the extent of its code can be compared.
 */
static struct binary *open_code(const struct profile_binary *recorded,
				const struct recorded_search *search, int fd,
				const char *debug_path)
{
	struct binary *binary = open_if_same(recorded, search, fd, debug_path);
	uint64_t start, end, offset;

	if (!binary || recorded->build_id[0])
		return binary;
	unspool_image_text(binary->image, &start, &end, &offset);
	if (start != recorded->text_start || end != recorded->text_end)
		g_clear_pointer(&binary, binary_free);
	return binary;
}

static int open_in_place(const struct profile_binary *recorded, uint64_t start_time,
			 const char **why_not_ret)
{
	int fd = strcmp(recorded->path, "[vdso]") == 0 ? copy_own_vdso()
		 : recorded->path[0] == '/'	       ? open_regular_file(recorded->path)
						       : -1;
	struct stat status;

	*why_not_ret = fd < 0 ? "it is gone, or this user cannot read it"
			      : "another build has taken its place";
	if (fd < 0 || recorded->build_id[0] || !start_time ||
	    (fstat(fd, &status) == 0 && (uint64_t)status.st_mtime <= start_time / NS_PER_SECOND))
		return fd;
	close(fd);
	return -1;
}

/* The binary is preferred to a debug file alone, which lacks the PLT and .gopclntab. */
struct binary *recorded_binary_open(const struct profile_binary *recorded,
				    const struct recorded_search *search, const char **why_not_ret)
{
	struct found_files found = { 0 };
	uint8_t id[LONGEST_BUILD_ID];
	size_t id_size = from_hexadecimal(recorded->build_id, id, sizeof(id));
	struct binary *binary = NULL;

	if (search->folders)
		found = folders_find(search->folders, recorded->path, recorded->build_id);
	if (found.binary)
		binary = open_code(recorded, search, open_regular_file(found.binary), found.debug);
	binary = binary
			 ?: open_code(recorded, search,
				      open_in_place(recorded, search->start_time, why_not_ret),
				      found.debug);
	if (search->needs_code)
		return binary
			       ?: open_if_same(recorded, search, binary_download(id, id_size),
					       found.debug);
	if (!binary && found.debug)
		binary = open_if_same(recorded, search, open_regular_file(found.debug), NULL);
	binary = binary
			 ?: open_if_same(recorded, search,
					 debug_file_open_recorded(recorded, search->directories),
					 NULL);
	return binary ?: open_if_same(recorded, search, debug_file_download(id, id_size), NULL);
}
