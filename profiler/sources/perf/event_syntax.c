#include "profiler/sources/perf/event_syntax.h"

#include "profiler/sources/perf/perf_names.h"
#include "profiler/sources/perf/tracefs.h"

#define MODIFIERS "ukhIGHpPSDWeb"

static bool is_modifiers(const char *text)
{
	return text[0] && !text[strspn(text, MODIFIERS)];
}

/* S, W, e and b say how perf groups or counts, which does not concern a stack's samples. */
static void apply_modifiers(const char *modifiers, struct perf_event_spec *event)
{
	struct perf_event_attr *attr = &event->attr;

	if (strpbrk(modifiers, "ukh")) {
		attr->exclude_user = !strchr(modifiers, 'u');
		attr->exclude_kernel = !strchr(modifiers, 'k');
	}
	if (strpbrk(modifiers, "GH")) {
		attr->exclude_guest = !strchr(modifiers, 'G');
		attr->exclude_host = !strchr(modifiers, 'H');
	}
	for (const char *at = modifiers; *at; at++)
		attr->precise_ip += *at == 'p' && attr->precise_ip < 3;
	attr->exclude_idle |= strchr(modifiers, 'I') != NULL;
	attr->pinned |= strchr(modifiers, 'D') != NULL;
	event->wants_most_precise |= strchr(modifiers, 'P') != NULL;
}

/* perf's "r1a8" and "r0x1a8". */
static bool parse_raw(const char *text, __u64 *ret)
{
	return text[0] == 'r' &&
	       g_ascii_string_to_unsigned(text + (g_str_has_prefix(text, "r0x") ? 3 : 1), 16, 0,
					  UINT64_MAX, (guint64 *)ret, NULL);
}

static bool is_generic_hardware(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
}

/* One of "name=value", or a bare name, which means 1. `pmu` is "" for an event that names none. */
static bool apply_term(const char *pmu, char *term, struct perf_event_spec *event, GError **error)
{
	struct perf_event_attr *attr = &event->attr, generic = { 0 };
	const char *name = strsep(&term, "=");
	uint64_t value = 1;
	char *end = "";

	if (term && strcmp(name, "name") == 0) {
		g_free(event->name);
		event->name = g_shell_unquote(term, NULL) ?: g_strdup(term);
		return true;
	}
	/* These choose how perf takes stacks, which we always do. */
	if (g_strv_contains((const char *[]){ "", "call-graph", "stack-size", "time", NULL }, name))
		return true;
	if (term)
		value = g_ascii_strtoull(term, &end, 0);
	if (*end || end == term)
		return fail(error, "'%s' takes a number, not '%s'", name, term);
	if (strcmp(name, "period") == 0 || strcmp(name, "freq") == 0) {
		attr->freq = name[0] == 'f';
		attr->sample_period = value;
		return value || fail(error, "'%s' must be above 0", name);
	}
	if (!term && pmu[0] && parse_raw(name, &attr->config))
		return true;
	if (!term && pmu[0] && perf_name_lookup(name, &generic) && is_generic_hardware(&generic)) {
		attr->config =
			generic.config |
			(attr->type == PERF_TYPE_RAW ? 0 : (uint64_t)attr->type << PMU_TYPE_SHIFT);
		attr->type = generic.type;
		return true;
	}
	return pmu_set_term(pmu, name, value, attr, error);
}

static bool apply_terms(const char *pmu, const char *text, struct perf_event_spec *event,
			GError **error)
{
	g_auto(GStrv) terms = g_strsplit(text, ",", -1);

	for (char **term = terms; *term; term++) {
		g_autofree char *alias = pmu_alias(pmu, *term);
		g_auto(GStrv) expanded = g_strsplit(alias ?: *term, ",", -1);

		for (char **part = expanded; *part; part++) {
			if (!apply_term(pmu, *part, event, error))
				return false;
		}
	}
	return true;
}

/* Notes that the PMU's CPUs encode the event as `attr` does, if it covers only some. */
static void add_core(struct perf_event_spec *event, const char *pmu,
		     const struct perf_event_attr *attr)
{
	struct core_encoding core = { .type = attr->type,
				      .configs = { attr->config, attr->config1, attr->config2 } };

	if (event->core_count < MAX_CORE_KINDS && pmu_cpus(pmu, &core.cpus))
		event->cores[event->core_count++] = core;
}

/* Left as it is, a generic or raw event would open on only one kind of core. */
static void spread_over_cores(struct perf_event_spec *event)
{
	g_auto(GStrv) pmus = pmus_of_cores();
	uint32_t type;

	for (char **pmu = pmus; pmus[0] && pmus[1] && *pmu && pmu_type(*pmu, &type); pmu++) {
		struct perf_event_attr attr = event->attr;

		if (attr.type == PERF_TYPE_RAW)
			attr.type = type;
		else
			attr.config |= (uint64_t)type << PMU_TYPE_SHIFT;
		add_core(event, *pmu, &attr);
	}
}

/* For a name that only sysfs knows, such as mem-loads. Each kind of core may encode it otherwise.
 */
static bool find_in_cores(const char *name, struct perf_event_spec *event)
{
	g_auto(GStrv) pmus = pmus_of_cores();
	bool is_found = false;

	for (char **pmu = pmus; *pmu; pmu++) {
		g_autofree char *alias = pmu_alias(*pmu, name);
		g_autofree struct perf_event_spec *one = g_new0(struct perf_event_spec, 1);

		if (alias && pmu_type(*pmu, &one->attr.type) &&
		    apply_terms(*pmu, alias, one, NULL)) {
			add_core(event, *pmu, &one->attr);
			event->attr = one->attr;
			is_found = true;
		}
		g_free(one->name);
	}
	return is_found;
}

static bool find_name(const char *name, struct perf_event_spec *event, GError **error)
{
	struct perf_event_attr *attr = &event->attr;
	const char *colon = strchr(name, ':');
	uint64_t id;

	if (parse_raw(name, &attr->config)) {
		attr->type = PERF_TYPE_RAW;
	} else if (perf_name_lookup(name, attr)) {
		attr->exclude_guest = true;
	} else if (find_in_cores(name, event)) {
		return true;
	} else if (colon && tracepoint_id(name, &id, NULL)) {
		*attr = (struct perf_event_attr){ .type = PERF_TYPE_TRACEPOINT, .config = id };
	} else if (!perf_name_encode(name, attr)) {
		if (colon && colon[1] != ':' && !strchr(colon, '='))
			return tracepoint_id(name, &id, error);
		return fail(error,
			    "no event has that name. `unspool events` lists those that work here");
	}
	/* libpfm4's model-specific names give raw events that hold for one kind of core only. */
	if (is_generic_hardware(attr) || parse_raw(name, &(__u64){ 0 }))
		spread_over_cores(event);
	return true;
}

/* It cuts `text` into pieces. */
static bool parse(char *text, struct perf_event_spec *event, GError **error)
{
	char *rest = text, *name = strsep(&rest, "/"), *terms = strsep(&rest, "/");
	char *colon = strrchr(name, ':');
	const char *modifiers = rest ? rest + (rest[0] == ':') : "";

	if (terms && (!rest || (modifiers[0] && !is_modifiers(modifiers))))
		return fail(error,
			    "terms stand between two slashes, and only modifiers (%s) follow",
			    MODIFIERS);
	if (!terms && colon && is_modifiers(colon + 1)) {
		*colon = '\0';
		modifiers = colon + 1;
	}
	if (terms && pmu_type(name, &event->attr.type)) {
		if (!apply_terms(name, terms, event, error))
			return false;
		add_core(event, name, &event->attr);
	} else if (!find_name(name, event, error) ||
		   (terms && !apply_terms("", terms, event, error))) {
		return false;
	}
	apply_modifiers(modifiers, event);
	return true;
}

bool perf_event_parse(const char *text, struct perf_event_spec *ret, GError **error)
{
	g_autofree char *copy = g_strdup(text);
	bool is_parsed;

	*ret = (struct perf_event_spec){ .name = g_strdup(text) };
	is_parsed = g_str_has_prefix(text, UPROBE_PREFIX) ? uprobe_parse(text, &ret->probe, error)
							  : parse(copy, ret, error);
	if (!is_parsed)
		g_prefix_error(error, "%s event '%s': ",
			       g_str_has_prefix(text, UPROBE_PREFIX) ? "cannot use the" : "unknown",
			       text);
	if (ret->probe.name)
		ret->attr = (struct perf_event_attr){ .type = PERF_TYPE_TRACEPOINT,
						      .config = ret->probe.id };
	if (ret->core_count)
		perf_event_on_cpu(ret, cpus_next(&ret->cores[0].cpus, 0) % MAX_CPUS, &ret->attr);
	ret->attr.size = sizeof(ret->attr);
	return is_parsed;
}

void perf_event_clear(struct perf_event_spec *event)
{
	g_clear_pointer(&event->name, g_free);
	uprobe_remove(&event->probe);
}

bool perf_event_on_cpu(const struct perf_event_spec *event, int cpu, struct perf_event_attr *ret)
{
	*ret = event->attr;
	for (const struct core_encoding *core = event->cores;
	     core < event->cores + event->core_count; core++) {
		if (cpus_has(&core->cpus, cpu)) {
			ret->type = core->type;
			ret->config = core->configs[0];
			ret->config1 = core->configs[1];
			ret->config2 = core->configs[2];
			return true;
		}
	}
	return !event->core_count;
}

static void add_member(GStrvBuilder *events, const char *start, const char *end,
		       const char *modifiers, size_t length)
{
	g_autoptr(GString) event = g_string_new_len(start, end - start);
	const char *colon = strrchr(event->str, ':');

	if (length && !g_str_has_suffix(event->str, "/") && !(colon && is_modifiers(colon + 1)))
		g_string_append_c(event, ':');
	g_strv_builder_add(events, g_string_append_len(event, modifiers, (gssize)length)->str);
}

void perf_events_split(const char *list, GStrvBuilder *events)
{
	const char *modifiers = "", *start = list;
	bool is_in_terms = false;

	/* A path or a C++ name may hold any of the separators. */
	if (g_str_has_prefix(list, UPROBE_PREFIX)) {
		g_strv_builder_add(events, list);
		return;
	}
	for (const char *at = list;; at++) {
		is_in_terms ^= *at == '/';
		if (*at == '{' && at == start && strchr(at, '}')) {
			modifiers = strchr(at, '}') + 1;
			modifiers += *modifiers == ':';
			start++;
		} else if (!*at || (!is_in_terms && strchr(",}", *at))) {
			add_member(events, start, at, modifiers, strcspn(modifiers, ","));
			if (*at == '}') {
				at += strcspn(at, ",");
				modifiers = "";
			}
			if (!*at)
				return;
			start = at + 1;
		}
	}
}
