#include <inttypes.h>

#include "profiler/annotate/annotation.h"
#include "report/model/text.h"

#define MOST_INLINED_LISTED 3
#define SHARES_WIDTH 16

struct writer {
	struct annotation *annotation;
	FILE *out;
};

static void write_share(uint64_t part, uint64_t whole, FILE *out)
{
	if (part)
		fprintf(out, "%6.2f%% ", 100 * (double)part / (double)whole);
	else
		fprintf(out, "%*s", SHARES_WIDTH / 2, "");
}

static void write_shares(const struct writer *writer, const struct weights *weights)
{
	write_share(weights->self, writer->annotation->spots.weights.self, writer->out);
	write_share(weights->total, writer->annotation->spots.weights.total, writer->out);
}

static guint limited(const struct writer *writer, const GArray *items)
{
	return (guint)MIN(writer->annotation->options.limit ?: items->len, items->len);
}

static void write_rest(const struct writer *writer, const GArray *items, const char *what)
{
	if (limited(writer, items) < items->len)
		fprintf(writer->out, "\n%u more %s. --limit 0 shows them all.\n",
			items->len - limited(writer, items), what);
}

static void write_heading(const struct writer *writer, const char *title)
{
	const struct profile *profile = writer->annotation->profile;
	const struct weights *weights = &writer->annotation->spots.weights;
	g_autofree char *description = profile_describe(profile),
			*self = profile_amount(profile->unit, weights->self),
			*total = profile_amount(profile->unit, weights->total);
	double percent = 100 / (double)MAX(profile->total_weight, 1);

	fprintf(writer->out,
		"%s%s%s\n%s: %s (%.2f%%) in its own code, and %s (%.2f%%) with its callees\n",
		profile->title, profile->title[0] ? ": " : "", description, title, self,
		(double)weights->self * percent, total, (double)weights->total * percent);
}

static const char *without_indentation(const char *text)
{
	return text + strspn(text, " ");
}

static void write_hottest_lines(const struct writer *writer)
{
	const GArray *spots = writer->annotation->spots.lines;

	if (spots->len)
		fputs("\n  Self%  Total%  Hottest lines\n", writer->out);
	for (guint i = 0; i < limited(writer, spots); i++) {
		const struct spot *spot = spot_at(spots, i);
		const struct profile_line *line = spot_line(writer->annotation->profile, spot);
		const char *text = annotation_source_of_spot(writer->annotation, spot);

		write_shares(writer, &spot->weights);
		fprintf(writer->out, " %s:%" PRIu32 "%s%s\n",
			text ? file_name_of(line->file) : line->file, line->number,
			text ? "  " : "", without_indentation(text ?: ""));
		for (guint k = 0; spot->inlined && k < MIN(spot->inlined->len, MOST_INLINED_LISTED);
		     k++) {
			g_autofree char *name = brief_name(spot->inlined->pdata[k]);

			fprintf(writer->out, "%*s   inlined: %s\n", SHARES_WIDTH, "", name);
		}
	}
	write_rest(writer, spots, "lines");
}

static void write_source_part(const struct writer *writer, const struct source_part *part)
{
	const GArray *spots = writer->annotation->spots.lines;
	g_autofree struct weights *weights = g_new0(struct weights, part->last - part->first + 1);

	for (guint i = 0; i < spots->len; i++) {
		const struct profile_line *line =
			spot_line(writer->annotation->profile, spot_at(spots, i));

		if (line->file == part->file && line->number >= part->first &&
		    line->number <= part->last)
			weights[line->number - part->first] = spot_at(spots, i)->weights;
	}
	fprintf(writer->out, "\n  Self%%  Total%%  Source: %s\n", part->file);
	for (uint32_t number = part->first; number <= part->last; number++) {
		write_shares(writer, &weights[number - part->first]);
		fprintf(writer->out, "%6" PRIu32 "  %s\n", number,
			source_line(part->lines, number));
	}
}

/* The place in the source, and the calls through which it is inlined. Free it with g_free. */
static char *describe_position(const struct writer *writer, const struct code_part *part,
			       const struct instruction *instruction)
{
	g_autoptr(GArray) found = g_array_new(false, false, sizeof(struct profile_line));
	const struct profile_line *lines;
	g_autofree char *name = NULL;
	const char *text;
	GString *position;

	annotation_locate(writer->annotation, part, instruction, found);
	lines = (const void *)found->data;
	if (!found->len || !lines[0].file[0])
		return NULL;
	text = annotation_source(writer->annotation, lines, part->binary, instruction->address);
	position = g_string_new(NULL);
	g_string_printf(position, "%s:%" PRIu32 "%s%s", file_name_of(lines->file), lines->number,
			text ? "  " : "", without_indentation(text ?: ""));
	if (found->len > 1)
		g_string_append_printf(position, "  [in %s, inlined at %s:%" PRIu32 "]",
				       name = brief_name(lines[0].function),
				       file_name_of(lines[found->len - 1].file),
				       lines[found->len - 1].number);
	return g_string_free(position, false);
}

static void write_code_part(const struct writer *writer, const struct code_part *part)
{
	g_autofree char *last_position = NULL;

	fprintf(writer->out, "\n  Self%%  Total%%  %s of %s in %s\n",
		instruction_at(part->instructions, 0)->text ? "Instructions" : "Addresses",
		part->function, profile_binary(writer->annotation->profile, part->binary)->path);
	for (guint i = part->first; i <= part->last; i++) {
		const struct instruction *instruction = instruction_at(part->instructions, i);
		g_autofree char *position = describe_position(writer, part, instruction),
				*target = annotation_name_target(writer->annotation, part,
								 instruction);

		if (position && g_strcmp0(position, last_position) != 0) {
			fprintf(writer->out, "%*s ; %s\n", SHARES_WIDTH, "", position);
			g_free(last_position);
			last_position = g_steal_pointer(&position);
		}
		write_shares(writer, &instruction->weights);
		fprintf(writer->out, " %c %6" PRIx64 ":  %s", instruction->is_target ? '>' : ' ',
			instruction->address, instruction->text ?: "");
		if (target)
			fprintf(writer->out, " <%s>", target);
		fputc('\n', writer->out);
	}
}

void annotation_write_text(struct annotation *annotation, const char *title, FILE *out)
{
	const struct writer writer = { annotation, out };

	write_heading(&writer, title);
	write_hottest_lines(&writer);
	for (guint i = 0; i < limited(&writer, annotation->source_parts); i++)
		write_source_part(&writer,
				  &g_array_index(annotation->source_parts, struct source_part, i));
	write_rest(&writer, annotation->source_parts, "parts of the source");
	for (guint i = 0; i < limited(&writer, annotation->code_parts); i++)
		write_code_part(&writer,
				&g_array_index(annotation->code_parts, struct code_part, i));
	write_rest(&writer, annotation->code_parts, "parts of the code");
}
