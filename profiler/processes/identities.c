#include "profiler/processes/identities.h"

#include "profiler/base/clock.h"
#include "profiler/target/identity.h"

void identity_clear(struct identity *identity)
{
	g_free(identity->command);
	g_free(identity->cgroup);
	g_free(identity->ancestors);
}

/* Takes `text`. NULL changes nothing. */
static void replace(char **field, char *text)
{
	if (!text)
		return;
	g_free(*field);
	*field = text;
}

void identity_fork(struct identity *child, const struct identity *parent, uint32_t parent_pid)
{
	replace(&child->ancestors,
		ancestors_of_child(parent_pid, parent ? parent->ancestors : NULL));
	if (!parent)
		return;
	replace(&child->command, g_strdup(parent->command));
	replace(&child->cgroup, g_strdup(parent->cgroup));
}

void identity_exec(struct identity *identity)
{
	g_clear_pointer(&identity->command, g_free);
	identity->is_own_command = false;
	identity->read_at = 0;
	identity->version++;
}

void identity_apply(struct identity *identity, const struct event *event)
{
	const char *command = event_text(event), *cgroup = command + strlen(command) + 1;

	replace(&identity->command, g_strdup(command));
	replace(&identity->cgroup, cgroup[0] ? g_strdup(cgroup) : NULL);
	identity->is_own_command = true;
	identity->read_at = event->time;
	identity->version++;
}

void identity_refresh(struct identity *identity, uint32_t pid, const char *name, uint64_t time)
{
	g_autofree char *command = NULL;
	char *cgroup;

	if (!identity->ancestors)
		identity->ancestors = ancestors_read((int)pid);
	if (identity->read_at && time < identity->read_at + NS_PER_SECOND)
		return;
	identity->read_at = time;
	if (!identity_read((int)pid, name, &command, &cgroup))
		return;
	replace(&identity->cgroup, cgroup);
	/* A server's workers retitle themselves after the fork, and some then do for each request.
	 */
	if (command && !identity->is_own_command) {
		replace(&identity->command, g_steal_pointer(&command));
		identity->is_own_command = true;
	}
}
