/* Telling the program of its own misuse: by its callback, or by aborting. */
#pragma once

#include "client/src/model/client.h"

/* Tells the callback or aborts, as the client asked. */
void misuse_report(poold_client *client, enum event event, poold_handle handle, uint16_t site);
/* Tells the program of the damage that a reply lists. */
void misuse_report_damage(poold_client *client, struct reader reply, uint16_t site);
void misuse_report_refusals(poold_client *client, struct reader keys, uint16_t site);
