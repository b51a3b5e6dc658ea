/* Turns the stacks of waits into what a table shows: who waited, and for what. */
#pragma once

#include "report/model/profile.h"

/*
 * Changes the totals so that each wait's stack ends at the program's own function, and then in a
 * frame such as "transfer [lock]". Clear the samples before adding any more.
 */
void waits_show_causes(struct profile *profile);
