/* Names generated code, process by process, from the files that its runtime writes. */
#pragma once

#include "profiler/source/event.h"
#include "report/model/profile.h"

struct jits;

struct jits *jits_new(bool is_live);
void jits_free(struct jits *jits);

/* As soon as a mapping is heard of. It tells which runtime a process has, and where its files are.
 */
void jits_note_mapping(struct jits *jits, const struct event *mapping, bool is_generated);
/* The location of generated code at that time. `binary` is its memory's id in the profile. */
uint32_t jits_locate(struct jits *jits, struct profile *profile, uint32_t pid, uint32_t binary,
		     uint64_t address, uint64_t time);
/* Reads what the files have gained. `processes` has a key for each pid that is still of use. */
void jits_update(struct jits *jits, struct profile *profile, GHashTable *processes);
/* Gives up on the locations that have no names yet. */
void jits_settle(struct jits *jits, struct profile *profile);
/* After jits_settle: what follows goes to another profile. */
void jits_forget_locations(struct jits *jits);
/* Says which flags would have given names, and if some stacks were `cut`, better stacks. */
void jits_report(const struct jits *jits, bool were_cut);
