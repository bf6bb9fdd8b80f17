/* These add pools beside the measured one. Between them, they have the features that it lacks. */
#pragma once

#include <poolclient.h>
#include <stdio.h>

/* Adds their sections to a config. */
void other_pools_write(FILE *config);
/* Opens each, and uses it once. They stay open, so that any cost to the whole client shows. */
void other_pools_visit(poold_client *client);
