/* The subcommands. Each takes the arguments after its name, and returns the exit status. */
#pragma once

#define DEFAULT_PROFILE "profile.unspool"

int command_record(char **arguments);
int command_inspect(char **arguments);
int command_events(char **arguments);

int command_report(char **arguments);
int command_diff(char **arguments);
int command_annotate(char **arguments);
int command_top(char **arguments);
int command_stack(char **arguments);
int command_doctor(char **arguments);
