/* Which methods compiled code is running at a pc: its own, and those that it has inlined. */
#pragma once

#include "profiler/runtimes/hotspot/blobs.h"

/* With the methods that are inlined there, if it is an nmethod. */
uint32_t blob_label(struct hotspot *jvm, const struct blob *blob, uint64_t pc,
		    bool is_return_address);
