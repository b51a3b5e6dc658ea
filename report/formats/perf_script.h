/*
 * The text of `perf script`. A sample is a heading, and then its frames, innermost first:
 *
 *   redis-server 812/815 [001] 5395.960545:     250000 cpu-clock:
 *           55d0c0a1b2c3 dictFind+0x23 (/usr/bin/redis-server)
 */
#pragma once

#include <stdio.h>

#include "report/model/profile.h"

/* Whether a text that begins so is perf script's. */
bool perf_script_recognise(const char *start);
/* Each event becomes a value, and the first is shown. */
bool perf_script_read(FILE *in, const char *path, struct profile *profile, GError **error);
