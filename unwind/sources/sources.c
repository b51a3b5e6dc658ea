#include "unwind/sources/sources.h"

#include "unwind/sources/analysis/audit.h"
#include "unwind/sources/cfi/program.h"
#include "unwind/sources/compact/compact.h"
#include "unwind/sources/exidx/exidx.h"

static bool from_cfi(struct sources *sources, struct cfi_table *table, uint64_t address,
		     struct span *span, struct profile **ret)
{
	struct fde fde;

	return !cfi_find_span(table, address, span, &fde) ||
	       (*ret = cfi_build_profile(&fde, &sources->rules));
}

static bool from_eh_frame(struct sources *sources, uint64_t address, struct span *span,
			  struct profile **ret)
{
	return from_cfi(sources, &sources->eh_frame, address, span, ret);
}

static bool from_debug_frame(struct sources *sources, uint64_t address, struct span *span,
			     struct profile **ret)
{
	return from_cfi(sources, &sources->debug_frame, address, span, ret);
}

static bool from_sframe(struct sources *sources, uint64_t address, struct span *span,
			struct profile **ret)
{
	const struct sframe_function *function = sframe_find(&sources->sframe, address, span);

	return !function ||
	       (*ret = sframe_build_profile(&sources->sframe, function, &sources->rules));
}

static bool from_go_table(struct sources *sources, uint64_t address, struct span *span,
			  struct profile **ret)
{
	struct go_function function;

	return !go_function_find(&sources->go, address, span, &function) ||
	       (*ret = go_build_profile(&sources->go, &function, &sources->rules));
}

/* For a table that has one rule for each range. `find` narrows the span to that range. */
static bool from_index(struct sources *sources,
		       bool (*find)(struct object *, uint64_t, struct span *, struct rule *),
		       uint64_t address, struct span *span, struct profile **ret)
{
	struct profile_builder builder = { 0 };
	struct rule rule;

	if (!find(sources->object, address, span, &rule))
		return true;
	profile_add_rule(&builder, &sources->rules, span->start, &rule);
	*ret = profile_finish(&builder, span->start, span->end);
	return *ret;
}

static bool from_compact_unwind(struct sources *sources, uint64_t address, struct span *span,
				struct profile **ret)
{
	return from_index(sources, compact_find_rule, address, span, ret);
}

static bool from_exidx(struct sources *sources, uint64_t address, struct span *span,
		       struct profile **ret)
{
	return from_index(sources, exidx_find_rule, address, span, ret);
}

static bool from_analysis(struct sources *sources, uint64_t address, struct span *span,
			  struct profile **ret)
{
	narrow_span_to_range(&sources->analyser, address, span);
	return analyse_function(&sources->analyser, address, &sources->rules, ret);
}

static bool from_audit(struct sources *sources, uint64_t address, struct span *span,
		       struct profile **ret)
{
	struct fde fde;

	if (!cfi_find_span(&sources->eh_frame, address, span, &fde) &&
	    !cfi_find_span(&sources->debug_frame, address, span, &fde))
		return true;
	return audit_cfi(&sources->analyser, &fde, address, &sources->rules, span, ret);
}

bool source_build_profile(struct sources *sources, enum rule_source source, uint64_t address,
			  struct span *span, struct profile **ret)
{
	static bool (*const builders[OBJECT_SOURCE_COUNT])(struct sources *, uint64_t,
							   struct span *, struct profile **) = {
		[SOURCE_EH_FRAME] = from_eh_frame,
		[SOURCE_GO] = from_go_table,
		[SOURCE_DEBUG_FRAME] = from_debug_frame,
		[SOURCE_SFRAME] = from_sframe,
		[SOURCE_COMPACT_UNWIND] = from_compact_unwind,
		[SOURCE_EXIDX] = from_exidx,
		[SOURCE_ANALYSIS] = from_analysis,
		[SOURCE_AUDIT] = from_audit,
	};

	*ret = NULL;
	return builders[source](sources, address, span, ret);
}

static void add_symbols(void *context)
{
	struct sources *sources = context;

	go_add_symbols(&sources->go);
}

void sources_init(struct sources *sources, struct object *object)
{
	sources->object = object;
	sources->eh_frame = (struct cfi_table){ object, SOURCE_EH_FRAME };
	sources->debug_frame = (struct cfi_table){ object, SOURCE_DEBUG_FRAME };
	sources->sframe.object = object;
	sources->go.object = object;
	sources->analyser = (struct analyser){ object, &sources->eh_frame, &sources->debug_frame,
					       &sources->sframe };
	object->symbols.add_more = add_symbols;
	object->symbols.context = sources;
}

void sources_clear(struct sources *sources)
{
	analyser_clear(&sources->analyser);
	sframe_table_clear(&sources->sframe);
	cfi_table_clear(&sources->debug_frame);
	cfi_table_clear(&sources->eh_frame);
	rule_set_clear(&sources->rules);
}
