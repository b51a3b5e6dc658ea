#include "profiler/runtimes/hotspot/blobs.h"

#define WORD sizeof(uint64_t)
#define FREE_SEGMENT 255
#define MAX_HOPS 4096
#define MAX_BLOB_SIZE (64 << 20)
#define MAX_PCS_SIZE (4 << 20)
#define LONGEST_BLOB_NAME 96

const struct code_heap *code_heap_of(const struct layout *layout, uint64_t address)
{
	for (const struct code_heap *heap = layout->code_heaps;
	     heap < layout->code_heaps + layout->heap_count; heap++) {
		if (address >= heap->start && address < heap->end)
			return heap;
	}
	return NULL;
}

/* The address of the HeapBlock that holds `address`, or 0. */
static uint64_t find_block(struct hotspot *jvm, uint64_t address)
{
	const struct code_heap *heap = code_heap_of(&jvm->layout, address);
	uint64_t segment = heap ? (address - heap->start) >> heap->segment_bits : 0;
	uint8_t hop;

	for (size_t i = 0; heap && i < MAX_HOPS; i++, segment -= hop) {
		if (!remote_read(&jvm->vm.remote, heap->segment_map + segment, &hop, 1) ||
		    hop == FREE_SEGMENT || hop > segment)
			break;
		if (!hop)
			return heap->start + (segment << heap->segment_bits);
	}
	return 0;
}

static enum blob_kind kind_of(const char *name)
{
	static const struct {
		const char *part;
		enum blob_kind kind;
	} kinds[] = {
		{ "nmethod", BLOB_NMETHOD },
		{ "Interpreter", BLOB_INTERPRETER },
		{ "vtable chunks", BLOB_DISPATCH },
		{ "InlineCacheBuffer", BLOB_DISPATCH },
		{ "adapters", BLOB_ADAPTER },
		{ "(continuation", BLOB_CONTINUATION },
		{ "DeoptimizationBlob", BLOB_DEOPTIMISER },
		{ "UncommonTrapBlob", BLOB_DEOPTIMISER },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
		if (strstr(name, kinds[i].part))
			return kinds[i].kind;
	}
	return BLOB_STUB;
}

/* Such a field is an address in some versions, and an offset from `base` in others. */
static uint64_t address_in(const uint8_t *head, struct field field, uint64_t base)
{
	return field_in(head, field) + (field.width == WORD ? 0 : base);
}

static uint64_t find_metadata(const struct layout *layout, const uint8_t *head, uint64_t address)
{
	if (layout->mutable_data.width)
		return field_in(head, layout->mutable_data) +
		       field_in(head, layout->relocation_size);
	return address_in(head, layout->metadata, address) +
	       (layout->immutable_data.width ? field_in(head, layout->data_start) : 0);
}

static bool read_nmethod(struct hotspot *jvm, struct blob *blob, const uint8_t *head,
			 uint64_t address)
{
	const struct layout *layout = &jvm->layout;
	bool is_split = layout->immutable_data.width;
	uint64_t data = is_split ? field_in(head, layout->immutable_data) : address;
	uint64_t pcs = field_in(head, layout->pcs);
	uint64_t size = field_in(head, is_split ? layout->scopes : layout->dependencies) - pcs;

	/* When its class is unloaded, the nmethod stays for a while, but this field is cleared. */
	fact_witness(&blob->fact, address + layout->method.place, head + layout->method.place,
		     layout->method.width);
	fact_witness(&blob->fact, address + layout->compile_id.place,
		     head + layout->compile_id.place, layout->compile_id.width);
	blob->fact.identity = field_in(head, layout->compile_id);
	blob->method = field_in(head, layout->method);
	blob->is_native = g_str_has_prefix(blob->name, "native");
	blob->deopt_handlers[0] = address_in(head, layout->deopt_handler, address);
	blob->deopt_handlers[1] = address_in(head, layout->handle_deopt_handler, address);
	blob->original_pc_offset = field_in(head, layout->original_pc);
	blob->metadata = find_metadata(layout, head, address);
	blob->scopes = address_in(head, layout->scopes, data);
	blob->pcs = remote_copy(&jvm->vm.remote, data + pcs, size, MAX_PCS_SIZE);
	blob->pc_count = size / layout->pc_size.place;
	blob->fact.bytes += size;
	return blob->pcs;
}

static struct fact *read_blob(void *context, uint64_t pc, const void *hint)
{
	struct hotspot *jvm = context;
	const struct layout *layout = &jvm->layout;
	uint64_t block = find_block(jvm, pc), address = block + layout->block_size.place;
	uint8_t copy[2 * MAX_STRUCT_SIZE] = { 0 }, *head = copy + layout->block_size.place;
	char name[LONGEST_BLOB_NAME];
	struct blob *blob;

	(void)hint;
	if (!block ||
	    !remote_read_some(&jvm->vm.remote, block, copy,
			      layout->block_size.place + layout->nmethod_size.place) ||
	    !field_in(copy, layout->block_is_used) ||
	    field_in(head, layout->blob_size) > MAX_BLOB_SIZE)
		return NULL;
	remote_string(&jvm->vm.remote, field_in(head, layout->blob_name), name, sizeof(name));
	blob = g_new(struct blob, 1);
	*blob = (struct blob){
		{ block, address + field_in(head, layout->blob_size),
		  field_in(head, layout->blob_name), sizeof(*blob) },
		.kind = kind_of(name),
		.name = labels_text(jvm->vm.labels, name),
		.code_start = address_in(head, layout->code_start, address),
		.code_end = address + field_in(head, layout->data_start),
		.frame_size = (uint64_t)MAX((int32_t)field_in(head, layout->frame_words), 0) * WORD,
	};
	/* A free block is split from its end, so code can be overwritten while its header stays. */
	fact_witness(&blob->fact, block + layout->block_is_used.place,
		     copy + layout->block_is_used.place, layout->block_is_used.width);
	fact_witness(&blob->fact, address + layout->blob_size.place, head + layout->blob_size.place,
		     layout->blob_size.width);
	if (!*name || blob->code_start < address || blob->code_end > blob->fact.end ||
	    (blob->kind == BLOB_NMETHOD && !read_nmethod(jvm, blob, head, address)))
		return fact_discard(&blob->fact, &blob_facts);
	return &blob->fact;
}

static void clear_blob(struct fact *fact)
{
	g_free(((struct blob *)fact)->code);
	g_free(((struct blob *)fact)->pcs);
}

const struct fact_kind blob_facts = { read_blob, clear_blob };

const uint8_t *blob_code(struct hotspot *jvm, const struct blob *blob)
{
	size_t size = blob->code_end - blob->code_start;
	g_autofree uint8_t *code = NULL;

	if (!blob->code &&
	    (code = remote_copy(&jvm->vm.remote, blob->code_start, size, MAX_BLOB_SIZE)) &&
	    facts_still_hold(jvm->vm.code, &blob->fact)) {
		facts_charge(jvm->vm.code, &blob->fact, size);
		((struct blob *)blob)->code = g_steal_pointer(&code);
	}
	return blob->code;
}

uint64_t pc_at(const struct layout *layout, const struct blob *blob, size_t index)
{
	return blob->code_start +
	       (uint64_t)(int32_t)field_in(blob->pcs + index * layout->pc_size.place,
					   layout->pc_offset);
}

size_t first_pc_from(const struct layout *layout, const struct blob *blob, uint64_t pc)
{
	size_t low = 0, high = blob->pc_count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (pc_at(layout, blob, middle) < pc)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool blob_describes(struct hotspot *jvm, const struct blob *blob, uint64_t pc)
{
	uint32_t key = blob_note(blob, NOTE_DESCRIBED, pc), does;
	size_t index;

	if (facts_recall(jvm->vm.code, &blob->fact, key, &does))
		return does;
	index = first_pc_from(&jvm->layout, blob, pc);
	return facts_remember(jvm->vm.code, &blob->fact, key,
			      index < blob->pc_count && pc_at(&jvm->layout, blob, index) == pc);
}
