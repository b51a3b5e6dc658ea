#include "profiler/events/snapshots.h"

struct unspool_snapshot event_snapshot(const struct event *event, const struct unspool_space *space,
				       struct unspool_range *ranges)
{
	const struct sample_event *sample = &event->sample;
	const struct event_range *others = event_other_ranges(event);

	ranges[0] = (struct unspool_range){ sample->stack_address, sample->stack_size,
					    event_stack(event) };
	for (size_t i = 0; i < sample->other_range_count; i++)
		ranges[i + 1] =
			(struct unspool_range){ others[i].address, others[i].size,
						(const char *)ranges[i].bytes + ranges[i].size };
	/* The walk is fastest if the first range is the one that holds the stack pointer. */
	for (size_t i = sample->other_range_count; i > 0; i--) {
		struct unspool_range range = ranges[i];

		if (sample->registers[SAMPLED_SP] - range.address < range.size) {
			ranges[i] = ranges[0];
			ranges[0] = range;
			break;
		}
	}
	return (struct unspool_snapshot){
		.space = space,
		.pc = sample->pc,
		.registers = sample->registers,
		.known_registers =
			sample->user_state == USER_STATE_SNAPSHOT ? sample->known_registers : 0,
		.ranges = ranges,
		.range_count = 1 + sample->other_range_count,
	};
}

void sample_narrow(struct sample_event *sample)
{
	static const uint8_t wide_numbers[] = { NARROW_REGISTERS };
	struct sample_event wide = *sample;

	sample->user_state = USER_STATE_SNAPSHOT;
	sample->known_registers = 0;
	for (size_t number = 0; number < sizeof(wide_numbers); number++) {
		sample->registers[number] = (uint32_t)wide.registers[wide_numbers[number]];
		sample->known_registers |= (wide.known_registers >> wide_numbers[number] & 1)
					   << number;
	}
}
