/* Where --push sends profiles, and under what name. */
#pragma once

#include "profiler/cli/options.h"

struct push_arguments {
	/* The options' text, not yet validated. */
	char *url;
	char *service;
	gboolean has_service_per_unit;
	char **labels;
	char *tenant;
	char *credentials_file;
	char *ca_file;
	/* Set by push_arguments_read, if there is a URL. */
	char *endpoint;
	char **headers;
};

void push_arguments_add(struct push_arguments *arguments, struct command_line *line);
bool push_arguments_read(struct push_arguments *arguments, GError **error);
void push_arguments_clear(struct push_arguments *arguments);
/*
 * "SERVICE{key=value,...}", for g_free. SERVICE is the unit or the container that the cgroup
 * belongs to, or else --service, or else comes from `target`. `cgroup` may be empty.
 */
char *push_arguments_name(const struct push_arguments *arguments, const char *target,
			  const char *cgroup);
