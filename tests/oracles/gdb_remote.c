#include "tests/oracles/gdb_remote.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define SOCKET_PATH "gdb.socket"
#define LONGEST_READ 2000

void gdb_remote_start(struct gdb_remote *remote, const char *emulator, const char *program)
{
	const char *command[] = { emulator, "-g", SOCKET_PATH, program, NULL };
	const struct sockaddr_un address = { AF_UNIX, SOCKET_PATH };
	char *no_environment[] = { NULL };

	unlink(SOCKET_PATH);
	if (!g_spawn_async(NULL, (char **)command, no_environment,
			   G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL,
			   &remote->pid, NULL))
		g_error("cannot run %s", emulator);
	remote->reply = g_string_new(NULL);
	remote->socket = socket(AF_UNIX, SOCK_STREAM, 0);
	while (connect(remote->socket, (const struct sockaddr *)&address, sizeof(address)) != 0) {
		if (waitpid(remote->pid, NULL, WNOHANG))
			g_error("%s cannot run %s", emulator, program);
		g_usleep(10000);
	}
}

/* Returns the reply, which is empty if the stub has gone. */
static const char *ask(struct gdb_remote *remote, const char *request)
{
	g_autofree char *packet = NULL;
	GString *reply = remote->reply;
	char block[4096];
	uint8_t sum = 0;
	ssize_t size;

	for (const char *each = request; *each; each++)
		sum += (uint8_t)*each;
	/* The plus acknowledges the last reply. */
	packet = g_strdup_printf("+$%s#%02x", request, sum);
	send(remote->socket, packet, strlen(packet), MSG_NOSIGNAL);
	g_string_truncate(reply, 0);
	while (reply->len < 3 || reply->str[reply->len - 3] != '#') {
		size = read(remote->socket, block, sizeof(block));
		if (size <= 0)
			return "";
		g_string_append_len(reply, block, size);
	}
	g_string_truncate(reply, reply->len - 3);
	return strchr(reply->str, '$') + 1;
}

bool gdb_remote_step(struct gdb_remote *remote)
{
	return g_str_has_prefix(ask(remote, "s"), "T05");
}

bool gdb_remote_run_to(struct gdb_remote *remote, uint64_t address)
{
	g_autofree char *breakpoint = g_strdup_printf("Z0,%" PRIx64 ",4", address);
	bool has_stopped;

	ask(remote, breakpoint);
	has_stopped = g_str_has_prefix(ask(remote, "c"), "T05");
	breakpoint[0] = 'z';
	ask(remote, breakpoint);
	return has_stopped;
}

static size_t ask_for_bytes(struct gdb_remote *remote, const char *request, uint8_t *buffer,
			    size_t size)
{
	const char *digits = ask(remote, request);

	/* An error is E and two digits. */
	size = strlen(digits) % 2 ? 0 : MIN(size, strlen(digits) / 2);
	for (size_t i = 0; i < size; i++)
		buffer[i] = (uint8_t)(16 * g_ascii_xdigit_value(digits[2 * i]) +
				      g_ascii_xdigit_value(digits[2 * i + 1]));
	return size;
}

size_t gdb_remote_registers(struct gdb_remote *remote, uint8_t *buffer, size_t size)
{
	return ask_for_bytes(remote, "g", buffer, size);
}

size_t gdb_remote_read(struct gdb_remote *remote, uint64_t address, uint8_t *buffer, size_t size)
{
	size_t done = 0;

	for (size_t got = 1; got && done < size; done += got) {
		g_autofree char *request = g_strdup_printf("m%" PRIx64 ",%zx", address + done,
							   MIN(size - done, LONGEST_READ));

		got = ask_for_bytes(remote, request, buffer + done, size - done);
	}
	return done;
}

void gdb_remote_end(struct gdb_remote *remote)
{
	kill(remote->pid, SIGKILL);
	waitpid(remote->pid, NULL, 0);
	close(remote->socket);
	g_string_free(remote->reply, true);
}
