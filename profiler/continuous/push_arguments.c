#include "profiler/continuous/push_arguments.h"

#include "profiler/base/error.h"
#include "profiler/continuous/units.h"
#include "report/model/text.h"

#define KEY_LETTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_."
#define SERVICE_LETTERS KEY_LETTERS "/-"
/* Pyroscope allows 30 labels, which include those that it, a unit and each sample add. */
#define MAX_LABELS 20
#define CREDENTIALS_VARIABLE "UNSPOOL_PUSH_CREDENTIALS"

void push_arguments_add(struct push_arguments *arguments, struct command_line *line)
{
	const GOptionEntry entries[] = {
		TEXT_OPTION("push", 0, &arguments->url, "URL",
			    "Send each profile to this Pyroscope server"),
		TEXT_OPTION("service", 0, &arguments->service, "NAME",
			    "Its name there (default: the target's)"),
		FLAG_OPTION("service-per-unit", 0, &arguments->has_service_per_unit,
			    "Push each systemd unit and container as a service of its own"),
		LIST_OPTION("label", 0, &arguments->labels, "KEY=VALUE",
			    "Add a label to what is pushed"),
		TEXT_OPTION("tenant", 0, &arguments->tenant, "ID", "Push as this tenant"),
		TEXT_OPTION("credentials", 0, &arguments->credentials_file, "FILE",
			    "USER:PASSWORD or a token (default: $" CREDENTIALS_VARIABLE ")"),
		TEXT_OPTION("ca-file", 0, &arguments->ca_file, "FILE",
			    "Trust these certificates in place of the system's"),
	};

	command_line_add(line, entries, G_N_ELEMENTS(entries));
}

static bool is_one_line(const char *text)
{
	for (const char *at = text; *at; at++) {
		if (g_ascii_iscntrl(*at))
			return false;
	}
	return text[0] && g_utf8_validate(text, -1, NULL);
}

static bool read_url(struct push_arguments *arguments, GError **error)
{
	g_autoptr(GUri) uri = g_uri_parse(arguments->url, G_URI_FLAGS_ENCODED, NULL);
	g_autofree char *base = g_strdup(arguments->url);

	if (!uri ||
	    !g_strv_contains((const char *[]){ "http", "https", NULL }, g_uri_get_scheme(uri)) ||
	    !g_uri_get_host(uri) || !g_uri_get_host(uri)[0] || g_uri_get_query(uri) ||
	    g_uri_get_fragment(uri))
		return fail_usage(error,
				  "--push takes a server's address, as https://HOST[:PORT][/PATH]");
	if (g_uri_get_userinfo(uri))
		return fail_usage(error, "other users can see a password in --push. Use "
					 "--credentials or $" CREDENTIALS_VARIABLE);
	while (g_str_has_suffix(base, "/"))
		base[strlen(base) - 1] = '\0';
	arguments->endpoint =
		g_strconcat(base, g_str_has_suffix(base, "/ingest") ? "" : "/ingest", NULL);
	return true;
}

static bool read_labels(struct push_arguments *arguments, GError **error)
{
	char *none[] = { NULL }, **labels = arguments->labels ?: none;

	if (g_strv_length(labels) > MAX_LABELS)
		return fail_usage(error, "at most %d labels can be pushed", MAX_LABELS);
	for (char **label = labels; *label; label++) {
		const char *equals = *label + strspn(*label, KEY_LETTERS);

		if (equals == *label || *equals != '=' || !is_one_line(equals + 1) ||
		    strpbrk(equals, ",}"))
			return fail_usage(error,
					  "--label takes KEY=VALUE, not '%s'. A key has letters, "
					  "digits, _ and ., and a value has no , or }",
					  *label);
	}
	return true;
}

static bool add_credentials(const struct push_arguments *arguments, GStrvBuilder *headers,
			    GError **error)
{
	g_autofree char *text =
		arguments->credentials_file ? NULL : g_strdup(g_getenv(CREDENTIALS_VARIABLE));
	g_autofree char *encoded = NULL, *header = NULL;
	char *secret;

	if (arguments->credentials_file &&
	    !g_file_get_contents(arguments->credentials_file, &text, NULL, error))
		return false;
	if (!text)
		return true;
	secret = g_strstrip(after_byte_order_mark(text));
	if (!is_one_line(secret))
		return fail(error, "%s must hold one line of UTF-8: USER:PASSWORD, or a token",
			    arguments->credentials_file ?: CREDENTIALS_VARIABLE);
	encoded = strchr(secret, ':') ? g_base64_encode((guchar *)secret, strlen(secret)) : NULL;
	header = g_strconcat("Authorization: ", encoded ? "Basic " : "Bearer ", encoded ?: secret,
			     NULL);
	g_strv_builder_add(headers, header);
	return true;
}

bool push_arguments_read(struct push_arguments *arguments, GError **error)
{
	g_autoptr(GStrvBuilder) headers = g_strv_builder_new();
	g_autofree char *tenant = g_strconcat("X-Scope-OrgID: ", arguments->tenant, NULL);
	const char *service = arguments->service;

	if (!arguments->url)
		return !(service || arguments->has_service_per_unit || arguments->labels ||
			 arguments->tenant || arguments->credentials_file || arguments->ca_file) ||
		       fail_usage(error, "--service, --service-per-unit, --label, --tenant, "
					 "--credentials and "
					 "--ca-file need --push URL");
	if (service && (!service[0] || service[strspn(service, SERVICE_LETTERS)]))
		return fail_usage(error, "--service takes letters, digits and _./- alone, not '%s'",
				  service);
	if (arguments->tenant && !is_one_line(arguments->tenant))
		return fail_usage(error, "--tenant takes one line of text");
	if (arguments->ca_file && !g_file_test(arguments->ca_file, G_FILE_TEST_IS_REGULAR))
		return fail(error, "--ca-file takes a file of certificates, and %s is none",
			    arguments->ca_file);
	if (!read_url(arguments, error) || !read_labels(arguments, error) ||
	    !add_credentials(arguments, headers, error))
		return false;
	g_strv_builder_add_many(headers, "Content-Type: application/octet-stream",
				"Expect:", arguments->tenant ? tenant : NULL, NULL);
	arguments->headers = g_strv_builder_end(headers);
	return true;
}

/* A label that the user gave goes first, and a key may not come twice. */
static void add_label(GString *labels, const char *key, const char *value)
{
	g_autofree char *start = g_strdup_printf(",%s=", key), *plain = g_strdup(value);

	if (value && !strstr(labels->str, start))
		g_string_append_printf(labels, "%s%s", start, g_strdelimit(plain, ",{}=", '_'));
}

char *push_arguments_name(const struct push_arguments *arguments, const char *target,
			  const char *cgroup)
{
	struct unit unit = unit_of_cgroup(cgroup);
	g_autofree char *service = g_strdup(unit.service ?: arguments->service ?: target && target[0] ? target : "unspool");
	g_autoptr(GString) labels = g_string_new(NULL);

	for (char **label = arguments->labels; label && *label; label++)
		g_string_append_printf(labels, ",%s", *label);
	add_label(labels, "systemd_unit", unit.systemd_unit);
	add_label(labels, "container_id", unit.container_id);
	add_label(labels, "pod_id", unit.pod_id);
	unit_clear(&unit);
	return g_strdup_printf("%s{%s}", g_strcanon(service, SERVICE_LETTERS, '_'),
			       labels->str + (labels->len > 0));
}

void push_arguments_clear(struct push_arguments *arguments)
{
	g_free(arguments->url);
	g_free(arguments->service);
	g_strfreev(arguments->labels);
	g_free(arguments->tenant);
	g_free(arguments->credentials_file);
	g_free(arguments->ca_file);
	g_free(arguments->endpoint);
	g_strfreev(arguments->headers);
}
