#include "unwind/unspool.h"

const char *unspool_error_text(enum unspool_error error)
{
	switch (error) {
	case UNSPOOL_OK:
		return "no error";
	case UNSPOOL_ERROR_NO_MEMORY:
		return "out of memory";
	case UNSPOOL_ERROR_INVALID_ARGUMENT:
		return "invalid argument";
	case UNSPOOL_ERROR_NOT_A_FILE:
		return "not a regular file";
	case UNSPOOL_ERROR_NOT_ELF:
		return "not an ELF file";
	case UNSPOOL_ERROR_MALFORMED:
		return "its headers are damaged or cut short";
	case UNSPOOL_ERROR_NOT_LOADABLE:
		return "not a program or a shared library";
	case UNSPOOL_ERROR_ARCHITECTURE:
		return "built for an architecture that is not supported";
	case UNSPOOL_ERROR_NOT_FOUND:
		return "not found";
	case UNSPOOL_ERROR_UNAVAILABLE:
		return "not available in this frame";
	case UNSPOOL_ERROR_ACCESS:
		return "the target could not be accessed";
	}
	return "unknown error";
}

const char *unspool_stop_text(enum unspool_stop stop)
{
	switch (stop) {
	case UNSPOOL_STOP_WHOLE:
		return "whole";
	case UNSPOOL_STOP_SNAPSHOT_ENDED:
		return "snapshot ended";
	case UNSPOOL_STOP_NO_RULE:
		return "no rule";
	case UNSPOOL_STOP_NO_MAPPING:
		return "no mapping";
	case UNSPOOL_STOP_BAD_FRAME:
		return "bad frame";
	case UNSPOOL_STOP_NO_USER_STACK:
		return "no user stack";
	}
	return "unknown";
}
