/* docs/formats.md describes it. */
#include <inttypes.h>
#include <jansson.h>

#include "profiler/annotate/annotation.h"

static json_t *address_text(uint64_t address)
{
	return json_sprintf("0x%" PRIx64, address);
}

static json_t *line_row(struct annotation *annotation, const struct spot *spot)
{
	const struct profile_line *line = spot_line(annotation->profile, spot);
	json_t *inlined = json_array();

	for (guint i = 0; spot->inlined && i < spot->inlined->len; i++)
		json_array_append_new(inlined, json_string(spot->inlined->pdata[i]));
	return json_pack("{so sI sI ss sI ss? so}", "name",
			 json_sprintf("%s:%" PRIu32, line->file, line->number), "self",
			 (json_int_t)spot->weights.self, "total", (json_int_t)spot->weights.total,
			 "file", line->file, "line", (json_int_t)line->number, "source",
			 annotation_source_of_spot(annotation, spot), "inlined", inlined);
}

static json_t *instruction_row(struct annotation *annotation, const struct code_part *part,
			       const struct instruction *instruction)
{
	g_autoptr(GArray) lines = g_array_new(false, false, sizeof(struct profile_line));
	g_autofree char *target = annotation_name_target(annotation, part, instruction);
	json_t *frames = json_array();

	annotation_locate(annotation, part, instruction, lines);
	for (guint i = 0; i < lines->len; i++) {
		const struct profile_line *line = &g_array_index(lines, struct profile_line, i);

		json_array_append_new(frames,
				      json_pack("{ss ss sI}", "function", line->function, "file",
						line->file, "line", (json_int_t)line->number));
	}
	return json_pack(
		"{so ss? sI sI ss so? ss? sb so}", "address", address_text(instruction->address),
		"text", instruction->text, "self", (json_int_t)instruction->weights.self, "total",
		(json_int_t)instruction->weights.total, "binary",
		profile_binary(annotation->profile, part->binary)->path, "target",
		instruction->target ? address_text(instruction->target) : NULL, "target_name",
		target, "is_target", instruction->is_target, "frames", frames);
}

void annotation_write_json(struct annotation *annotation, const char *title, FILE *out)
{
	uint64_t limit = annotation->options.limit ?: UINT64_MAX;
	json_t *rows = json_array(), *instructions = json_array();
	json_auto_t *whole = NULL;

	for (guint i = 0; i < MIN(annotation->spots.lines->len, limit); i++)
		json_array_append_new(rows,
				      line_row(annotation, spot_at(annotation->spots.lines, i)));
	for (guint i = 0; i < MIN(annotation->code_parts->len, limit); i++) {
		const struct code_part *part =
			&g_array_index(annotation->code_parts, struct code_part, i);

		for (guint k = part->first; k <= part->last; k++)
			json_array_append_new(
				instructions,
				instruction_row(annotation, part,
						instruction_at(part->instructions, k)));
	}
	whole = json_pack("{ss ss sI sI sI so so}", "function", title, "unit",
			  profile_unit_name(annotation->profile->unit), "self",
			  (json_int_t)annotation->spots.weights.self, "total",
			  (json_int_t)annotation->spots.weights.total, "profile_total",
			  (json_int_t)annotation->profile->total_weight, "rows", rows,
			  "instructions", instructions);
	json_dumpf(whole, out, JSON_COMPACT);
	fputc('\n', out);
}
