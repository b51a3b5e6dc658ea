#include "profiler/cli/input_file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#define MAX_UNPACKED_SIZE (UINT64_C(16) << 30)
#define GZIP_WINDOW_BITS (16 + MAX_WBITS)
#define BLOCK_SIZE 65536

struct unpacker {
	struct input_file *input;
	int fd;
	/* Makes bytes from `packed`, as far as either goes. False if they are damaged. */
	bool (*unpack)(struct unpacker *unpacker, ZSTD_outBuffer *out);
	z_stream gzip;
	ZSTD_DStream *zstd;
	bool is_inside_frame;
	const char *fault;
	uint64_t position;
	uint64_t unpacked_size;
	/* How much of the head the stream has given again. */
	size_t replayed;
	ZSTD_inBuffer packed;
	uint8_t block[BLOCK_SIZE];
};

static bool unpack_plain(struct unpacker *unpacker, ZSTD_outBuffer *out)
{
	out->pos = MIN(out->size, unpacker->packed.size - unpacker->packed.pos);
	memcpy(out->dst, unpacker->block + unpacker->packed.pos, out->pos);
	unpacker->packed.pos += out->pos;
	return true;
}

static bool unpack_gzip(struct unpacker *unpacker, ZSTD_outBuffer *out)
{
	z_stream *gzip = &unpacker->gzip;
	int result;

	gzip->next_in = unpacker->block + unpacker->packed.pos;
	gzip->avail_in = (uInt)(unpacker->packed.size - unpacker->packed.pos);
	gzip->next_out = out->dst;
	gzip->avail_out = (uInt)out->size;
	result = inflate(gzip, Z_NO_FLUSH);
	unpacker->packed.pos = unpacker->packed.size - gzip->avail_in;
	out->pos = out->size - gzip->avail_out;
	/* Several members may follow each other. */
	if (result == Z_STREAM_END)
		inflateReset(gzip);
	unpacker->is_inside_frame = gzip->total_in != 0;
	return result == Z_OK || result == Z_STREAM_END || result == Z_BUF_ERROR;
}

static bool unpack_zstd(struct unpacker *unpacker, ZSTD_outBuffer *out)
{
	size_t before = unpacker->packed.pos,
	       wanted = ZSTD_decompressStream(unpacker->zstd, out, &unpacker->packed);

	if (out->pos || unpacker->packed.pos != before)
		unpacker->is_inside_frame = wanted != 0;
	return !ZSTD_isError(wanted);
}

/* Appends to the block. False at the end of the file. */
static bool read_more(struct unpacker *unpacker)
{
	ZSTD_inBuffer *packed = &unpacker->packed;
	ssize_t size;

	if (packed->pos == packed->size)
		packed->pos = packed->size = 0;
	size = read(unpacker->fd, unpacker->block + packed->size, BLOCK_SIZE - packed->size);
	if (size < 0)
		unpacker->fault = g_strerror(errno);
	if (size <= 0)
		return false;
	packed->size += (size_t)size;
	unpacker->position += (size_t)size;
	if (unpacker->input->on_read)
		unpacker->input->on_read(unpacker->input->context, unpacker->position);
	return true;
}

static size_t unpack_some(struct unpacker *unpacker, char *buffer, size_t size)
{
	ZSTD_outBuffer out = { buffer, MIN(size, BLOCK_SIZE), 0 };

	while (!unpacker->fault && !out.pos) {
		if (!unpacker->unpack(unpacker, &out))
			unpacker->fault = "its compressed data is damaged";
		else if (!out.pos && unpacker->packed.pos == unpacker->packed.size &&
			 !read_more(unpacker))
			break;
	}
	unpacker->unpacked_size += out.pos;
	if (!out.pos && unpacker->is_inside_frame && !unpacker->fault)
		unpacker->fault = "its compressed data is cut short";
	if (unpacker->unpacked_size > MAX_UNPACKED_SIZE && unpacker->unpack != unpack_plain)
		unpacker->fault = "it unpacks to more than 16 GiB. Unpack it yourself";
	return out.pos;
}

static ssize_t read_stream(void *cookie, char *buffer, size_t size)
{
	struct unpacker *unpacker = cookie;
	size_t from_head = MIN(size, unpacker->input->head_size - unpacker->replayed);

	memcpy(buffer, unpacker->input->head + unpacker->replayed, from_head);
	unpacker->replayed += from_head;
	return (ssize_t)(from_head ?: unpack_some(unpacker, buffer, size));
}

static void choose_unpacking(struct unpacker *unpacker)
{
	static const char gzip_magic[] = "\x1f\x8b", zstd_magic[] = "\x28\xb5\x2f\xfd";

	unpacker->packed.src = unpacker->block;
	while (unpacker->packed.size < strlen(zstd_magic) && read_more(unpacker))
		continue;
	unpacker->unpack = unpack_plain;
	if (memcmp(unpacker->block, gzip_magic, strlen(gzip_magic)) == 0) {
		unpacker->unpack = unpack_gzip;
		if (inflateInit2(&unpacker->gzip, GZIP_WINDOW_BITS) != Z_OK)
			g_error("out of memory");
	} else if (memcmp(unpacker->block, zstd_magic, strlen(zstd_magic)) == 0) {
		unpacker->unpack = unpack_zstd;
		unpacker->zstd = ZSTD_createDStream();
	}
}

bool input_file_open(struct input_file *input, const char *path, GError **error)
{
	struct unpacker *unpacker = input->unpacker = g_new0(struct unpacker, 1);

	unpacker->input = input;
	unpacker->fd =
		strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	if (unpacker->fd < 0 || fstat(unpacker->fd, &input->status) != 0)
		return fail(error, "cannot read %s: %s", path, g_strerror(errno));
	choose_unpacking(unpacker);
	for (size_t size = 1; size && input->head_size < INPUT_HEAD_SIZE; input->head_size += size)
		size = unpack_some(unpacker, input->head + input->head_size,
				   INPUT_HEAD_SIZE - input->head_size);
	input->stream = fopencookie(unpacker, "r", (cookie_io_functions_t){ .read = read_stream });
	return !unpacker->fault || fail(error, "cannot read %s: %s", path, unpacker->fault);
}

/* It may hold other programs' memory, so it has no name. Returns a descriptor, or -1 and errno. */
static int copy_to_temporary(FILE *in)
{
	int fd = open(g_get_tmp_dir(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	FILE *out = fd >= 0 ? fdopen(fd, "w") : NULL;
	char block[BLOCK_SIZE];

	if (!out)
		return -1;
	for (size_t size; !ferror(out) && (size = fread(block, 1, sizeof(block), in));)
		fwrite(block, 1, size, out);
	fd = fflush(out) == 0 && !ferror(out) ? dup(fd) : -1;
	fclose(out);
	return fd;
}

bool input_file_is_plain(const struct input_file *input)
{
	return S_ISREG(input->status.st_mode) && input->unpacker->unpack == unpack_plain;
}

bool input_file_make_seekable(struct input_file *input, const char *path, GError **error)
{
	int fd = input_file_is_plain(input) ? dup(input->unpacker->fd)
					    : copy_to_temporary(input->stream);

	if (fd < 0)
		return fail(error, "cannot unpack %s into %s: %s. Set TMPDIR to another place",
			    path, g_get_tmp_dir(), g_strerror(errno));
	fclose(input->stream);
	input->stream = fdopen(fd, "r");
	rewind(input->stream);
	return true;
}

const char *input_file_fault(const struct input_file *input)
{
	return input->unpacker->fault;
}

void input_file_close(struct input_file *input)
{
	struct unpacker *unpacker = input->unpacker;

	if (input->stream)
		fclose(input->stream);
	if (unpacker->fd >= 0)
		close(unpacker->fd);
	inflateEnd(&unpacker->gzip);
	ZSTD_freeDStream(unpacker->zstd);
	g_free(unpacker);
}
