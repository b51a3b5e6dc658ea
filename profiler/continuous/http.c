#include "profiler/continuous/http.h"

#include "config.h"
#include "profiler/base/error.h"

#ifdef HAVE_LIBCURL
#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <dlfcn.h>

#define TIMEOUT_SECONDS 30L
#define LONGEST_REPLY 200
/* The libcurl functions that we call through pointers: curl_easy_init is http->easy_init. */
#define FOR_EACH_CURL_FUNCTION(each)                                                               \
	each(easy_init) each(easy_setopt) each(easy_perform) each(easy_getinfo) each(easy_cleanup) \
		each(easy_strerror) each(slist_append) each(slist_free_all)
#define DECLARE_POINTER(name) __typeof__(curl_##name) *(name);
#define LOAD_POINTER(name) http->name = dlsym(library, "curl_" #name);

struct http {
	/* libcurl brings in some thirty libraries, so it is loaded only for a push. */
	FOR_EACH_CURL_FUNCTION(DECLARE_POINTER)
	struct http_options options;
	CURL *handle;
	struct curl_slist *headers;
	GString *reply;
	char problem[CURL_ERROR_SIZE];
};

static size_t take_reply(char *bytes, size_t size, size_t count, void *reply)
{
	g_string_append_len(reply, bytes,
			    (gssize)MIN(size * count, LONGEST_REPLY - ((GString *)reply)->len));
	return size * count;
}

static int check_abort(void *context, curl_off_t a G_GNUC_UNUSED, curl_off_t b G_GNUC_UNUSED,
		       curl_off_t c G_GNUC_UNUSED, curl_off_t d G_GNUC_UNUSED)
{
	const struct http_options *options = context;

	return options->must_abort(options->context);
}

struct http *http_new(const struct http_options *options, GError **error)
{
	void *library = dlopen("libcurl.so.4", RTLD_NOW);
	struct http *http;

	if (!library) {
		fail(error, "--push takes libcurl (Debian: libcurl4): %s", dlerror());
		return NULL;
	}
	http = g_new0(struct http, 1);
	FOR_EACH_CURL_FUNCTION(LOAD_POINTER)
	http->options = *options;
	http->handle = http->easy_init();
	http->reply = g_string_new(NULL);
	for (char **header = options->headers; *header; header++)
		http->headers = http->slist_append(http->headers, *header);
	http->easy_setopt(http->handle, CURLOPT_HTTPHEADER, http->headers);
	http->easy_setopt(http->handle, CURLOPT_USERAGENT, PACKAGE_NAME "/" PACKAGE_VERSION);
	http->easy_setopt(http->handle, CURLOPT_NOSIGNAL, 1L);
	http->easy_setopt(http->handle, CURLOPT_TIMEOUT, TIMEOUT_SECONDS);
	http->easy_setopt(http->handle, CURLOPT_ERRORBUFFER, http->problem);
	http->easy_setopt(http->handle, CURLOPT_WRITEFUNCTION, take_reply);
	http->easy_setopt(http->handle, CURLOPT_WRITEDATA, http->reply);
	http->easy_setopt(http->handle, CURLOPT_XFERINFOFUNCTION, check_abort);
	http->easy_setopt(http->handle, CURLOPT_XFERINFODATA, &http->options);
	http->easy_setopt(http->handle, CURLOPT_NOPROGRESS, 0L);
	if (options->ca_file)
		http->easy_setopt(http->handle, CURLOPT_CAINFO, options->ca_file);
	return http;
}

void http_free(struct http *http)
{
	http->easy_cleanup(http->handle);
	http->slist_free_all(http->headers);
	g_string_free(http->reply, true);
	g_free(http);
}

struct http_reply http_post(struct http *http, const char *url, GBytes *body)
{
	curl_off_t retry_after = 0;
	long status = 0;
	char *message;
	CURLcode result;

	g_string_truncate(http->reply, 0);
	http->easy_setopt(http->handle, CURLOPT_URL, url);
	http->easy_setopt(http->handle, CURLOPT_POSTFIELDSIZE_LARGE,
			  (curl_off_t)g_bytes_get_size(body));
	http->easy_setopt(http->handle, CURLOPT_POSTFIELDS, g_bytes_get_data(body, NULL));
	result = http->easy_perform(http->handle);
	/* Once the status has come, the push is decided, however the connection then ends. */
	if (result == CURLE_OK || result == CURLE_RECV_ERROR)
		http->easy_getinfo(http->handle, CURLINFO_RESPONSE_CODE, &status);
	http->easy_getinfo(http->handle, CURLINFO_RETRY_AFTER, &retry_after);
	message = status ? g_strdup_printf("status %ld: %s", status, g_strchomp(http->reply->str))
			 : g_strdup(http->problem[0] ? http->problem : http->easy_strerror(result));
	return (struct http_reply){ status, message, (uint64_t)MAX(retry_after, 0) };
}

#else
#pragma GCC diagnostic ignored "-Wunused-parameter"

struct http *http_new(const struct http_options *options, GError **error)
{
	fail(error, "--push was left out of this build. Install libcurl (Debian: "
		    "libcurl4-openssl-dev), and build again");
	return NULL;
}

void http_free(struct http *http)
{
	g_assert_not_reached();
}

struct http_reply http_post(struct http *http, const char *url, GBytes *body)
{
	g_assert_not_reached();
}
#endif
