/* Scheduling for a thread that must react before the target gets much further. */
#pragma once

/*
 * Asks for a higher priority and a short time slice for this thread, which may be refused. Threads
 * that it starts do not inherit them.
 */
void priority_raise(void);
/* Back to the defaults. */
void priority_reset(void);
