/* Samples a command's allocations through the library in profiler/preload. It needs no privilege.
 */
#pragma once

#include "profiler/base/error.h"
#include "profiler/events/chain_copy.h"
#include "profiler/events/event.h"
#include "profiler/events/sampling.h"

struct preload;

/* Fails if nothing of `program` could be seen. */
struct preload *preload_new(const struct sampling *sampling, const char *program, GError **error);
void preload_free(struct preload *preload);
typedef struct preload Preload;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Preload, preload_free)
/* What the command has to run with. Free it with g_strfreev. */
char **preload_environment(const struct preload *preload);

/* The target makes no system call to wake us, so this has to be polled. */
bool preload_has_events(const struct preload *preload);
void preload_read(struct preload *preload, void (*take)(void *context, struct event *event),
		  void *context);
void preload_set_chain_plan(struct preload *preload, uint32_t pid, const struct chain_plan *plan);
/* Names any of the command's processes whose allocations are not seen. Call it often. */
void preload_check_processes(struct preload *preload);
void preload_stop(struct preload *preload);
void preload_add_totals(const struct preload *preload, struct sampler_totals *totals);
