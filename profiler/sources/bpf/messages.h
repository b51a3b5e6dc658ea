/* Turns the BPF program's messages into events. */
#pragma once

#include "profiler/events/event.h"

struct message_reader;

struct message_reader *message_reader_new(uint64_t alloc_interval);
void message_reader_free(struct message_reader *reader);
/* NULL for a MESSAGE_PIECE, whose memory is held until its sample arrives. */
struct event *message_read(struct message_reader *reader, const void *message, size_t size);
