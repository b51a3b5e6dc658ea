/* POSTs to one server, through libcurl. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct http_options {
	/* "NAME: VALUE", ending in NULL. */
	char **headers;
	/* Certificates to trust in place of the system's, or NULL. */
	const char *ca_file;
	/* Asked now and then during a request. */
	bool (*must_abort)(void *context);
	void *context;
};

struct http;

struct http *http_new(const struct http_options *options, GError **error);
void http_free(struct http *http);
/* Returns the status, or 0 if none came. `*message_ret` is what went wrong, for g_free. */
long http_post(struct http *http, const char *url, GBytes *body, char **message_ret);
