/* Gathers and prints the findings of `poolctl run`, as one JSON object whose keys
 * docs/reference/poolctl.md describes. Passing or failing rests on the daemon's exact counters. The
 * lists beside them come from its bounded history, and may be shorter. */
#pragma once

#include <jansson.h>
#include <poolclient.h>
#include <stdio.h>

/* Fills in `report`, and returns the exit status of the first request that fails. */
int findings_gather(poold_client *client, json_t *report);
void findings_print(FILE *out, const json_t *report);
