#include "profiler/cli/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

/* The newest temporary file, while it is unfinished. A recording blocks the signals instead. */
static char *_Atomic unfinished;

static void remove_unfinished(int number)
{
	const char *path = unfinished;

	if (path)
		unlink(path);
	raise(number);
}

void output_files_guard(void)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE };
	struct sigaction action = { .sa_handler = remove_unfinished, .sa_flags = SA_RESETHAND },
			 old;

	for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
		if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
			sigaction(numbers[i], &action, NULL);
	}
	signal(SIGXFSZ, SIG_IGN);
}

static bool fail_to_write(const char *path, int cause, GError **error)
{
	const char *cure = "";

	if (cause == ENOENT)
		cure = ". Create its directory, or choose another place";
	else if (cause == EACCES || cause == EROFS || cause == EPERM || cause == EISDIR)
		cure = ". Choose another place";
	return fail(error, "cannot write %s: %s%s", strcmp(path, "-") == 0 ? "to stdout" : path,
		    g_strerror(cause), cure);
}

/* /dev/stdout and /dev/fd/N may lead to a regular file that is open, and must not be replaced. */
static bool is_written_directly(const char *path)
{
	struct stat status;

	return strcmp(path, "-") == 0 || g_str_has_prefix(path, "/dev/std") ||
	       g_str_has_prefix(path, "/dev/fd/") ||
	       (stat(path, &status) == 0 && !S_ISREG(status.st_mode));
}

bool output_file_check(const char *path, GError **error)
{
	struct output_file file;
	bool can_write;

	if (strcmp(path, "-") == 0)
		return true;
	if (g_file_test(path, G_FILE_TEST_IS_DIR))
		return fail_to_write(path, EISDIR, error);
	if (access(path, W_OK) != 0 && (errno != ENOENT || !path[0]))
		return fail_to_write(path, errno, error);
	if (is_written_directly(path))
		return true;
	can_write = output_file_open(&file, path, error);
	output_file_close(&file);
	return can_write;
}

/* How much of `path` to keep, so that its last component plus ".XXXXXX" fits in NAME_MAX. */
static size_t stem_limit(const char *path)
{
	const char *slash = strrchr(path, '/');

	return (slash ? (size_t)(slash - path) : 0) + NAME_MAX - strlen(".XXXXXX");
}

static FILE *open_temporary(struct output_file *file)
{
	struct stat previous;
	int fd;

	file->destination = realpath(file->path, NULL);
	if (!file->destination)
		file->destination = g_strdup(file->path);
	file->temporary = g_strdup_printf(
		"%.*s.XXXXXX", (int)MIN(strlen(file->destination), stem_limit(file->destination)),
		file->destination);
	fd = g_mkstemp_full(file->temporary, O_WRONLY | O_CLOEXEC,
			    stat(file->path, &previous) == 0 ? (int)(previous.st_mode & 0777)
							     : 0666);
	unfinished = fd >= 0 ? file->temporary : NULL;
	if (fd >= 0)
		return fdopen(fd, "w");
	g_clear_pointer(&file->temporary, g_free);
	return NULL;
}

bool output_file_open(struct output_file *file, const char *path, GError **error)
{
	*file = (struct output_file){ .path = path };
	if (strcmp(path, "-") == 0)
		file->stream = stdout;
	else
		file->stream = is_written_directly(path) ? fopen(path, "ae") : open_temporary(file);
	return file->stream || fail_to_write(path, errno, error);
}

static bool flush(struct output_file *file)
{
	if (!file->failure && (fflush(file->stream) != 0 || ferror(file->stream)))
		file->failure = errno ? errno : EIO;
	return !file->failure;
}

static bool exchange(const struct output_file *file)
{
	return renameat2(AT_FDCWD, file->temporary, AT_FDCWD, file->destination, RENAME_EXCHANGE) ==
	       0;
}

static bool replace(struct output_file *file)
{
	if (rename(file->temporary, file->destination) != 0) {
		file->failure = errno;
		return false;
	}
	unfinished = NULL;
	g_clear_pointer(&file->temporary, g_free);
	return true;
}

bool output_file_show(struct output_file *file)
{
	if (flush(file) && file->temporary && !file->is_shown)
		file->is_shown = exchange(file) || replace(file);
	return !file->failure;
}

bool output_file_publish(struct output_file *file, GError **error)
{
	if (!flush(file) || (file->temporary && !file->is_shown && !replace(file)))
		return fail_to_write(file->path, file->failure, error);
	file->is_shown = false;
	return true;
}

void output_file_close(struct output_file *file)
{
	if (file->stream && file->stream != stdout)
		fclose(file->stream);
	if (file->is_shown && (!file->temporary || exchange(file)))
		say("what was written until then is in %s",
		    file->temporary ? file->temporary : file->path);
	else if (file->temporary)
		unlink(file->temporary);
	unfinished = NULL;
	g_free(file->temporary);
	g_free(file->destination);
	*file = (struct output_file){ 0 };
}
