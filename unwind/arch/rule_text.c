/* Rules as `unspool inspect` shows them. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "unwind/arch/arch.h"

struct text {
	char *buffer;
	size_t size;
};

__attribute__((format(printf, 2, 3))) static void append(struct text *text, const char *format, ...)
{
	size_t used = strlen(text->buffer);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text->buffer + used, text->size - used, format, arguments);
	va_end(arguments);
}

static void append_place(struct text *text, const struct unspool_arch *arch,
			 const struct place *place)
{
	bool in_memory = place->kind == PLACE_AT_CFA || place->kind == PLACE_AT_REGISTER;
	bool from_cfa = place->kind == PLACE_CFA || place->kind == PLACE_AT_CFA;

	if (place->kind == PLACE_UNDEFINED) {
		append(text, "lost");
	} else if (place->kind == PLACE_EXPRESSION) {
		append(text, "expression");
	} else if (place->kind == PLACE_AT_EXPRESSION) {
		append(text, "[expression]");
	} else {
		append(text, "%s%s", in_memory ? "[" : "",
		       from_cfa ? "cfa" : arch->register_names[place->base]);
		if (place->offset)
			append(text, "%+" PRId64, place->offset);
		if (in_memory)
			append(text, "]");
		if (place->addend)
			append(text, "%+" PRId32, place->addend);
	}
}

void rule_format(const struct rule *rule, const struct unspool_arch *arch, char *buffer,
		 size_t size)
{
	struct text text = { buffer, size };

	buffer[0] = '\0';
	if (!rule || rule_is_root(rule)) {
		append(&text, rule ? "root" : "unknown");
		return;
	}
	append(&text, "cfa=");
	append_place(&text, arch, &rule->cfa);
	append(&text, " ra=");
	append_place(&text, arch, &rule->return_address);
	for (size_t i = 0; i < rule->saved_count; i++) {
		append(&text, " %s=",
		       unspool_arch_register_name(arch, arch_column(arch, rule->saved[i].number)));
		append_place(&text, arch, &rule->saved[i]);
	}
	if (rule->flags & RULE_SIGNAL_FRAME)
		append(&text, " (signal frame)");
	if (rule->flags & RULE_OTHER_STACK)
		append(&text, " (on another stack)");
	/* Where code is analysed, such a rule is shown only where it holds. */
	if ((rule->flags & RULE_ONLY_AT_CALLS) && !arch->decode)
		append(&text, " (once the frame is complete)");
	if (rule->flags & RULE_ROOT_IN_CHILD)
		append(&text, " (root in the new thread)");
}
