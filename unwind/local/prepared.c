#include "unwind/local/prepared.h"

#include "unwind/image/lookup.h"

/* Shorter gaps between FDEs are padding. */
#define LONGEST_PADDING 64
/* Every library has about 200 bytes of start-up code without CFI, which is not worth opening it. */
#define LEAST_UNCOVERED 256
/* Analysing this much takes about a second. */
#define MOST_UNCOVERED (16 << 20)
/* A library without a build id is known by its code, which is hashed for each lookup. */
#define MOST_HASHED (256 << 10)

struct prepared_object {
	struct prepared_object *next;
	uint64_t bias;
	uint64_t identity;
	struct profile *profile;
};

struct gaps {
	VECTOR(struct span) spans;
	uint64_t total;
};

/* 0 if it could not be told from another library that is loaded in its place. */
static uint64_t identify(const struct own_object *object, uint64_t address)
{
	struct span code = own_object_code(object, address);
	uint64_t identity = own_object_identity(object);

	if (identity || code.end - code.start > MOST_HASHED)
		return identity;
	return hash_bytes((const void *)(uintptr_t)code.start, code.end - code.start) | 1;
}

static struct prepared_object *find_object(const struct prepared_rules *prepared,
					   const struct own_object *object, uint64_t address)
{
	uint64_t identity = 0;

	for (struct prepared_object *each = prepared->objects; each; each = each->next) {
		if (each->bias == object->bias &&
		    each->identity == (identity = identity ?: identify(object, address)))
			return each;
	}
	return NULL;
}

bool prepared_rules_find(const struct prepared_rules *prepared, const struct own_object *object,
			 uint64_t address, struct rule *ret)
{
	const struct prepared_object *found = find_object(prepared, object, address);
	const struct rule *rule = NULL;
	uint64_t end;

	if (found && found->profile)
		rule = profile_rule(found->profile, address, &end);
	if (rule)
		rule_copy(ret, rule);
	return rule;
}

static void add_gap(struct gaps *gaps, uint64_t start, uint64_t end)
{
	if (start < end && vector_push(&gaps->spans, (struct span){ start, end }) &&
	    end - start > LONGEST_PADDING)
		gaps->total += end - start;
}

static void find_gaps(const struct own_object *object, struct span code, struct gaps *gaps)
{
	struct own_tables tables;
	struct fde fde;

	own_tables_open(&tables, object);
	for (size_t i = 0; i < tables.header.count; i++) {
		if (cfi_header_entry(&tables.header, i, &fde) && fde.start < code.end) {
			add_gap(gaps, code.start, fde.start);
			code.start = MAX(code.start, fde.end);
		}
	}
	add_gap(gaps, code.start, code.end);
}

static struct profile *analyse_gaps(struct prepared_rules *prepared, const struct mapping *mapping,
				    const struct gaps *gaps)
{
	struct profile_builder builder = { 0 };
	uint64_t left = MOST_UNCOVERED;

	for (size_t i = 0; i < gaps->spans.count; i++) {
		struct span gap = gaps->spans.items[i];

		/* Functions are aligned to 16 bytes, so what is shorter lies between two. */
		if (gap.end - gap.start < 16)
			continue;
		gap.end = gap.start + MIN(gap.end - gap.start, left);
		left -= gap.end - gap.start;
		for (uint64_t at = gap.start - mapping->bias; at < gap.end - mapping->bias;) {
			struct found_row row =
				image_row(mapping->image, UNSPOOL_METHOD_AUTO, at, true);

			/* An expression would point into the image, which a flush frees. */
			profile_add_rule(&builder, &prepared->rules, at + mapping->bias,
					 row.rule && !rule_has_expression(row.rule) ? row.rule
										    : NULL);
			at = row.end;
		}
		profile_add_row(&builder, gap.end, NULL);
	}
	return profile_finish(&builder, 0, UINT64_MAX);
}

static void prepare(struct prepared_rules *prepared, const struct unspool_space *space,
		    uint64_t address)
{
	struct prepared_object *added;
	const struct mapping *mapping;
	struct own_object object;
	struct gaps gaps = { 0 };
	uint64_t identity;
	struct span code;

	if (!own_object_find(address, &object))
		return;
	code = own_object_code(&object, address);
	identity = identify(&object, address);
	if (!identity || find_object(prepared, &object, address))
		return;
	added = calloc(1, sizeof(*added));
	if (!added)
		return;
	*added = (struct prepared_object){ prepared->objects, object.bias, identity };
	find_gaps(&object, code, &gaps);
	if ((gaps.total >= LEAST_UNCOVERED || !object.path[0]) &&
	    (mapping = space_find(space, address)) && mapping->image)
		added->profile = analyse_gaps(prepared, mapping, &gaps);
	free(gaps.spans.items);
	prepared->objects = added;
}

struct update {
	struct prepared_rules *prepared;
	const struct unspool_space *space;
};

/* For dl_iterate_phdr, whose lock keeps the object loaded. It takes the largest code segment. */
static int prepare_object(struct dl_phdr_info *object, size_t size __attribute__((unused)),
			  void *context)
{
	const struct update *update = context;
	const ElfW(Phdr) *largest = NULL;

	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *header = &object->dlpi_phdr[i];

		if (header->p_type == PT_LOAD && (header->p_flags & PF_X) &&
		    (!largest || header->p_filesz > largest->p_filesz))
			largest = header;
	}
	if (largest)
		prepare(update->prepared, update->space, object->dlpi_addr + largest->p_vaddr);
	return 0;
}

void prepared_rules_update(struct prepared_rules *prepared, const struct unspool_space *space)
{
	dl_iterate_phdr(prepare_object, &(struct update){ prepared, space });
}

void prepared_rules_clear(struct prepared_rules *prepared)
{
	for (struct prepared_object *each = prepared->objects, *next; each; each = next) {
		next = each->next;
		free(each->profile);
		free(each);
	}
	rule_set_clear(&prepared->rules);
}
