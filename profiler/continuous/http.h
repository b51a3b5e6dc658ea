/* POSTs to one server, through libcurl. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct http_options {
	/* "NAME: VALUE", ending in NULL. */
	char **headers;
	/* Certificates to trust in place of the system's, or NULL. */
	const char *ca_file;
	/* Polled during a request. Returning true aborts it. */
	bool (*must_abort)(void *context);
	void *context;
};

struct http;

struct http *http_new(const struct http_options *options, GError **error);
void http_free(struct http *http);
/* Returns the HTTP status, or 0 if there was no reply. `*message_ret` describes it, for g_free. */
long http_post(struct http *http, const char *url, GBytes *body, char **message_ret);
