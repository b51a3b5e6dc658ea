/* Frames that the library's user knows better than their code tells: see enum unspool_code. */
#pragma once

#include "unwind/walk/attempt.h"

/* Both set the cursor's label. */

bool managed_leave(struct attempt *attempt);
/* After the library's own step, whether or not that succeeded. */
void managed_label(struct attempt *attempt, bool has_stepped);
