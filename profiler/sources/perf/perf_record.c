#include "profiler/sources/perf/perf_record.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "profiler/sources/perf/perf_names.h"

#define WORD sizeof(uint64_t)

#define MAX_CHAIN (UINT16_MAX / WORD)

static const int dwarf_numbers[] = { PERF_REGISTERS };

uint64_t perf_register_mask(void)
{
	uint64_t mask = 0;

	for (size_t bit = 0; bit < G_N_ELEMENTS(dwarf_numbers); bit++)
		mask |= (uint64_t)(dwarf_numbers[bit] != NOT_SAMPLED) << bit;
	return mask;
}

/* A cursor over a record's fields. A read past the end gives zeros, and sets `overrun`. */
struct fields {
	const struct raw_record *record;
	size_t at;
	size_t end;
	bool overrun;
};

static struct fields fields_of(const struct raw_record *record)
{
	return (struct fields){ record, sizeof(record->header), record->header.size, false };
}

/* Returns where the skipped bytes begin. */
static size_t skip(struct fields *fields, uint64_t count, size_t item_size)
{
	size_t start = fields->at;

	if (fields->overrun || count > (fields->end - start) / item_size)
		fields->overrun = true;
	else
		fields->at += count * item_size;
	return start;
}

static void take(struct fields *fields, void *buffer, size_t size)
{
	size_t start = skip(fields, size, 1);

	if (fields->overrun)
		memset(buffer, 0, size);
	else
		fields->record->read(fields->record, start, buffer, size);
}

static uint64_t take_u64(struct fields *fields)
{
	uint64_t word;

	take(fields, &word, sizeof(word));
	return word;
}

static uint32_t take_u32(struct fields *fields)
{
	uint32_t value;

	take(fields, &value, sizeof(value));
	return value;
}

static unsigned count_bits(uint64_t bits)
{
	return (unsigned)__builtin_popcountll(bits);
}

static void take_counters(struct fields *fields, uint64_t format, struct record_extras *extras)
{
	bool is_group = format & PERF_FORMAT_GROUP;
	uint64_t count = is_group ? take_u64(fields) : 1;

	skip(fields,
	     count_bits(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)),
	     WORD);
	for (; is_group && (format & PERF_FORMAT_ID) && count &&
	       extras->counter_count < MAX_GROUP_SIZE;
	     count--) {
		take(fields, &extras->counters[extras->counter_count++], 2 * WORD);
		skip(fields, count_bits(format & FORMAT_LOST), WORD);
	}
	skip(fields, count, WORD * (1 + count_bits(format & (PERF_FORMAT_ID | FORMAT_LOST))));
}

static void skip_branches(struct fields *fields, uint64_t branch_type)
{
	uint64_t count = take_u64(fields);

	skip(fields, (branch_type & PERF_SAMPLE_BRANCH_HW_INDEX) != 0, WORD);
	skip(fields, count,
	     sizeof(struct perf_branch_entry) + (branch_type & BRANCH_COUNTERS ? WORD : 0));
}

static void take_registers(struct fields *fields, uint64_t mask, struct sample_event *sample)
{
	uint64_t abi = take_u64(fields), values[64];
	size_t next = 0;

	sample->user_state = USER_STATE_NONE;
	if (abi == PERF_SAMPLE_REGS_ABI_NONE)
		return;
	sample->user_state =
		abi == PERF_SAMPLE_REGS_ABI_32 ? USER_STATE_FOREIGN : USER_STATE_SNAPSHOT;
	take(fields, values, count_bits(mask) * WORD);
	for (size_t bit = 0; bit < G_N_ELEMENTS(dwarf_numbers); bit++) {
		int number = dwarf_numbers[bit];

		if (!(mask >> bit & 1))
			continue;
		if (number == PC_REGISTER)
			sample->pc = values[next];
		if (number >= 0) {
			sample->registers[number] = values[next];
			sample->known_registers |= UINT64_C(1) << number;
		}
		next++;
	}
	sample->stack_address = sample->registers[SAMPLED_SP];
}

/*
 * Removes the PERF_CONTEXT_* markers from a callchain, leaving the kernel's frames and then the
 * user's. All but the first of each are return addresses: subtracting 1 puts them inside the call.
 */
static void compact_callchain(uint64_t *chain, size_t length, struct sample_event *sample,
			      struct record_extras *extras)
{
	uint64_t context = PERF_CONTEXT_KERNEL;
	bool is_first = true;

	for (size_t i = 0; i < length; i++) {
		uint64_t address = chain[i];

		if (address == CONTEXT_USER_DEFERRED && i + 1 < length) {
			extras->is_deferred = true;
			extras->cookie = chain[i + 1];
			return;
		}
		if (address >= (uint64_t)PERF_CONTEXT_MAX) {
			context = address;
			is_first = true;
			continue;
		}
		if (context == (uint64_t)PERF_CONTEXT_KERNEL && !sample->user_count)
			chain[sample->kernel_count++] = address - !is_first;
		else if (context == (uint64_t)PERF_CONTEXT_USER)
			chain[sample->kernel_count + sample->user_count++] = address - !is_first;
		is_first = false;
	}
}

static size_t take_chain(struct fields *fields, uint64_t *chain)
{
	uint64_t length = take_u64(fields);

	fields->overrun |= length > MAX_CHAIN;
	if (fields->overrun)
		return 0;
	take(fields, chain, length * WORD);
	return length;
}

static struct event *parse_sample(struct fields *fields, const struct perf_event_attr *attr,
				  struct record_extras *extras)
{
	uint64_t type = attr->sample_type, ip = 0, period, chain[MAX_CHAIN];
	bool in_kernel = (fields->record->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) ==
			 PERF_RECORD_MISC_KERNEL;
	struct event head = { .kind = EVENT_SAMPLE }, *event;
	struct sample_event *sample = &head.sample;
	size_t chain_size, stack_at = 0;

	if (type & PERF_SAMPLE_IDENTIFIER)
		sample->stream = take_u64(fields);
	if (type & PERF_SAMPLE_IP)
		ip = take_u64(fields);
	if (type & PERF_SAMPLE_TID) {
		head.pid = take_u32(fields);
		head.tid = take_u32(fields);
	}
	if (type & PERF_SAMPLE_TIME)
		head.time = take_u64(fields);
	skip(fields, count_bits(type & (PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID)),
	     WORD);
	if (type & PERF_SAMPLE_CPU) {
		sample->cpu = take_u32(fields);
		take_u32(fields);
	}
	/* Under a frequency, the kernel keeps changing the period. */
	period = type & PERF_SAMPLE_PERIOD ? take_u64(fields)
		 : attr->freq		   ? 1
					   : attr->sample_period;
	sample->event_count = perf_event_is_clock(attr) ? 0 : MAX(period, 1);
	if (type & PERF_SAMPLE_READ)
		take_counters(fields, attr->read_format, extras);
	if (type & PERF_SAMPLE_CALLCHAIN)
		compact_callchain(chain, take_chain(fields, chain), sample, extras);
	if (ip && !sample->kernel_count && !sample->user_count && !extras->is_deferred) {
		chain[0] = ip;
		*(in_kernel ? &sample->kernel_count : &sample->user_count) = 1;
	}
	sample->user_state = sample->user_count ? USER_STATE_CHAIN : USER_STATE_NONE;
	if (type & PERF_SAMPLE_RAW)
		skip(fields, take_u32(fields), 1);
	if (type & PERF_SAMPLE_BRANCH_STACK)
		skip_branches(fields, attr->branch_sample_type);
	if ((type & PERF_SAMPLE_REGS_USER) && (type & PERF_SAMPLE_STACK_USER)) {
		uint64_t dump_size, dyn_size;

		take_registers(fields, attr->sample_regs_user, sample);
		dump_size = take_u64(fields);
		stack_at = skip(fields, dump_size, 1);
		dyn_size = dump_size ? take_u64(fields) : 0;
		sample->stack_size = (uint32_t)MIN(dyn_size, dump_size);
		sample->user_count = 0;
	}
	if (fields->overrun)
		return NULL;
	extras->is_deferred &= sample->user_state == USER_STATE_NONE && !sample->stack_size;

	chain_size = (sample->kernel_count + sample->user_count) * WORD;
	if (fields->record->position && sample->stack_size) {
		sample->stack_fd = fields->record->fd;
		sample->stack_position = fields->record->position + stack_at;
	}
	event = event_new_like(&head,
			       chain_size + (sample->stack_position ? 0 : sample->stack_size));
	memcpy(event->data, chain, chain_size);
	if (!sample->stack_position)
		fields->record->read(fields->record, stack_at, (char *)event->data + chain_size,
				     sample->stack_size);
	return event;
}

/* An event whose text is the rest of the record's fields, up to a NUL. */
static struct event *take_text(struct fields *fields, enum event_kind kind)
{
	size_t size = fields->end - fields->at;
	struct event *event = event_new(kind, size + 1);

	take(fields, event->data, size);
	((char *)event->data)[size] = '\0';
	return event;
}

static void take_identity(struct fields *fields, struct file_identity *identity)
{
	uint32_t major;

	if (fields->record->header.misc & MISC_MMAP_BUILD_ID) {
		take(fields, &identity->build_id_size, 1);
		skip(fields, 3, 1);
		take(fields, identity->build_id, MAX_BUILD_ID_SIZE);
		identity->build_id_size = MIN(identity->build_id_size, MAX_BUILD_ID_SIZE);
		return;
	}
	major = take_u32(fields);
	identity->device = makedev(major, take_u32(fields));
	identity->inode = take_u64(fields);
	skip(fields, 1, WORD);
}

static struct event *parse_mapping(struct fields *fields)
{
	const struct perf_event_header *header = &fields->record->header;
	bool is_code = !(header->misc & PERF_RECORD_MISC_MMAP_DATA);
	struct mapping_event mapping = { .start = take_u64(fields) };
	struct event *event;

	mapping.end = mapping.start + take_u64(fields);
	mapping.offset = take_u64(fields);
	if (header->type == PERF_RECORD_MMAP2) {
		take_identity(fields, &mapping.identity);
		/* perf leaves the protection of the kernel's own mappings at 0. */
		is_code = (take_u32(fields) & PROT_EXEC) ||
			  (header->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
		take_u32(fields);
	}
	if (!is_code)
		return NULL;
	event = take_text(fields, EVENT_MAPPING);
	event->mapping = mapping;
	return event;
}

/*
 * With sample_id_all, every record but a sample ends in a struct sample_id, which has a word for
 * each of TID, TIME, ID, STREAM_ID, CPU and IDENTIFIER that sample_type selects. Counts the words
 * that are present out of `among`.
 */
static size_t trailer_words(const struct perf_event_attr *attr, uint64_t among)
{
	return attr->sample_id_all ? count_bits(attr->sample_type & among) : 0;
}

#define AFTER_ID (PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)
#define AFTER_TIME (PERF_SAMPLE_ID | AFTER_ID)

static uint64_t word_from_end(const struct raw_record *record, size_t words)
{
	struct fields fields = fields_of(record);

	skip(&fields, record->header.size - sizeof(record->header) - words * WORD, 1);
	return take_u64(&fields);
}

static struct event *parse_side_band(struct fields *fields, const struct perf_event_attr *attr)
{
	const struct perf_event_header *header = &fields->record->header;
	size_t trailer =
		trailer_words(attr, PERF_SAMPLE_TID | PERF_SAMPLE_TIME | AFTER_TIME) * WORD;
	uint32_t pid = take_u32(fields), tid = take_u32(fields);
	struct event *event;

	/* PERF_RECORD_SWITCH has no body: the pid and tid above came from its trailer. */
	if (header->type == PERF_RECORD_SWITCH)
		fields->at = sizeof(*header);
	if (fields->end - fields->at >= trailer)
		fields->end -= trailer;
	else
		fields->overrun = true;
	if (header->type == PERF_RECORD_COMM) {
		event = take_text(fields, EVENT_NAME);
		event->is_exec = header->misc & PERF_RECORD_MISC_COMM_EXEC;
	} else if (header->type == PERF_RECORD_FORK || header->type == PERF_RECORD_EXIT) {
		event = event_new(header->type == PERF_RECORD_FORK ? EVENT_FORK : EVENT_EXIT, 0);
		/* The fields are pid, ppid, tid and ptid, so `tid` holds the ppid so far. */
		event->parent.pid = tid;
		tid = take_u32(fields);
		event->parent.tid = take_u32(fields);
		/*
		 * perf sets this flag on the forks that it synthesizes for processes that were
		 * already running. Those must not inherit their parent's mappings.
		 */
		if (header->type == PERF_RECORD_FORK && (header->misc & PERF_RECORD_MISC_FORK_EXEC))
			event->parent.tid = UINT32_MAX;
	} else if (header->type == PERF_RECORD_SWITCH) {
		event = event_new(header->misc & PERF_RECORD_MISC_SWITCH_OUT ? EVENT_PREEMPT
									     : EVENT_RESUME,
				  0);
	} else {
		event = parse_mapping(fields);
	}
	if (!event || fields->overrun) {
		event_free(event);
		return NULL;
	}
	event->pid = pid;
	event->tid = tid;
	if (trailer_words(attr, PERF_SAMPLE_TIME))
		event->time = word_from_end(fields->record, trailer_words(attr, AFTER_TIME) + 1);
	return event;
}

static struct event *parse_deferred_chain(struct fields *fields, const struct perf_event_attr *attr,
					  struct record_extras *extras)
{
	uint64_t cookie = take_u64(fields), chain[MAX_CHAIN];
	size_t length = take_chain(fields, chain);
	struct event *event = event_new(EVENT_SAMPLE, length * WORD);

	for (size_t i = 0; i < length; i++)
		event->data[i] = chain[i] - (i > 0);
	event->sample.user_count = (uint32_t)length;
	event->sample.user_state = length ? USER_STATE_CHAIN : USER_STATE_NONE;
	if (trailer_words(attr, PERF_SAMPLE_TID)) {
		event->pid = take_u32(fields);
		event->tid = take_u32(fields);
	}
	extras->is_deferred = true;
	extras->cookie = cookie;
	if (fields->overrun)
		g_clear_pointer(&event, event_free);
	return event;
}

struct event *perf_record_parse(const struct raw_record *record, const struct perf_event_attr *attr,
				struct record_extras *extras)
{
	struct fields fields = fields_of(record);
	struct event *event = NULL;

	extras->is_deferred = false;
	extras->counter_count = 0;
	switch (record->header.type) {
	case PERF_RECORD_SAMPLE:
		event = parse_sample(&fields, attr, extras);
		break;
	case RECORD_CALLCHAIN_DEFERRED:
		event = parse_deferred_chain(&fields, attr, extras);
		break;
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
	case PERF_RECORD_COMM:
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		event = parse_side_band(&fields, attr);
		break;
	case PERF_RECORD_SWITCH:
		if (!(record->header.misc & PERF_RECORD_MISC_SWITCH_OUT) ||
		    (record->header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT))
			event = parse_side_band(&fields, attr);
		break;
	default:
		break;
	}
	extras->is_damaged = fields.overrun;
	return event;
}

uint64_t perf_record_lost(const struct raw_record *record)
{
	struct fields fields = fields_of(record);

	if (record->header.type != PERF_RECORD_LOST)
		return 0;
	take_u64(&fields);
	return take_u64(&fields);
}

uint64_t perf_record_id(const struct raw_record *record, const struct perf_event_attr *attr)
{
	const uint64_t before_id =
		PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
	bool has_identifier = attr->sample_type & PERF_SAMPLE_IDENTIFIER;
	struct fields fields = fields_of(record);

	if (!has_identifier && !(attr->sample_type & PERF_SAMPLE_ID))
		return 0;
	if (record->header.type != PERF_RECORD_SAMPLE) {
		if (!attr->sample_id_all)
			return 0;
		return word_from_end(record,
				     has_identifier ? 1 : trailer_words(attr, AFTER_ID) + 1);
	}
	if (!has_identifier)
		skip(&fields, count_bits(attr->sample_type & before_id), WORD);
	return take_u64(&fields);
}
