/* Finds the end of a function's prologue from how its rows change. */
#include "unwind/image/lookup.h"

static bool has_call(struct unspool_image *image, uint64_t start, uint64_t end)
{
	struct instruction_info info = { 0 };
	struct reader code;

	pthread_mutex_lock(&image->lock);
	code = object_reader(&image->object, start, end - start);
	pthread_mutex_unlock(&image->lock);
	while (reader_left(&code) && !is_call(&info) &&
	       image->object.arch->scan(code.at, reader_left(&code), 0, &info))
		reader_take(&code, info.length);
	return is_call(&info);
}

/* In a prologue, each row has at least the frame and the saved registers of the one before. */
static bool builds_on(const struct rule *before, const struct rule *after,
		      const struct unspool_arch *arch)
{
	return before && after && after->saved_count >= before->saved_count &&
	       (after->cfa.base == before->cfa.base ? after->cfa.offset >= before->cfa.offset
						    : before->cfa.base == arch->sp) &&
	       !(after->return_address.kind == PLACE_REGISTER &&
		 before->return_address.kind != PLACE_REGISTER);
}

uint64_t image_prologue_end(struct unspool_image *image, uint64_t start, uint64_t end)
{
	const struct unspool_arch *arch = image->object.arch;
	enum unspool_method method = arch->decode ? UNSPOOL_METHOD_PROLOGUE : UNSPOOL_METHOD_CFI;
	struct found_row row, next;

	for (row = image_row(image, method, start, true); row.end < end; row = next) {
		next = image_row(image, method, row.end, true);
		/* A frame that grows after a call is pushing arguments, so the prologue is over. */
		if (!builds_on(row.rule, next.rule, arch) || has_call(image, start, row.end))
			break;
		start = row.end;
	}
	return start;
}
