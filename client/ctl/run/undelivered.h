/* What `run` finds still on its way once the command has ended: tickets on offer, and slots in
 * channels. No client holds them, so the daemon has not counted them as leaks. */
#pragma once

#include <jansson.h>
#include <poolclient.h>

/* Adds their holders to the report as `stranded`, and `offered` and `queued` to `counts`. */
int undelivered_gather(poold_client *client, json_t *report, json_t *counts);
