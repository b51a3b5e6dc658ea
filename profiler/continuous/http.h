/* POSTs to one server, through libcurl. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct http_options {
	/* "NAME: VALUE", ending in NULL. */
	char **headers;
	/* Certificates to trust in place of the system's, or NULL. */
	const char *ca_file;
	/* Polled during a request. Returning true aborts it. */
	bool (*must_abort)(void *context);
	void *context;
};

struct http_reply {
	/* 0 if there was no reply. */
	long status;
	/* Describes it. Free it with g_free. */
	char *message;
	/* The seconds that its Retry-After asks for, or 0. */
	uint64_t retry_after;
};

struct http;

struct http *http_new(const struct http_options *options, GError **error);
void http_free(struct http *http);
struct http_reply http_post(struct http *http, const char *url, GBytes *body);
