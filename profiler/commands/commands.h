/* Each takes the arguments after its name, and returns the exit status. */
#pragma once

int command_record(char **arguments);
int command_inspect(char **arguments);
int command_events(char **arguments);
