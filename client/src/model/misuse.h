/* Tells the program of its own misuse, if it asked: by its callback, or by aborting. */
#pragma once

#include "client/src/model/client.h"

void misuse_report(poold_client *client, enum event event, poold_handle handle, uint16_t site);
/* These report the "damage" that a reply lists, and the second the "refused" releases too. */
void misuse_report_damage(poold_client *client, struct reader reply, uint16_t site);
void misuse_report_refusals(poold_client *client, struct reader keys, uint16_t site);
