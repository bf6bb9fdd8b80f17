/* Restores clients from the store, with their sites, attachments and intent records. */
#pragma once

#include "daemon/model/client.h"

int client_restore(void *block, struct reader reader);
int site_restore(void *block, struct failure *failure);

int attachment_restore(void *block, struct reader reader);

/* Reads the key "client" of a stored map. Returns NULL, with the failure, if it is not present. */
struct client *get_stored_client(struct reader reader);
int intent_restore(void *block, struct failure *failure);
