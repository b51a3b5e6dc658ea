/* Finds the function that a user means by a name, which may lack parameters or scopes. */
#pragma once

#include "report/model/profile.h"

/*
 * The profile's own strings that name it: several for overloads, and for the parts that a compiler
 * split off. NULL, with an error that suggests names, if there is no such function or no single
 * one.
 */
GHashTable *find_function_names(const struct profile *profile, const char *wanted, GError **error);
