/* Clients, and the pools that they have open, in the store. */
#pragma once

#include "daemon/model/attachment.h"

/* At `hello`. */
int client_store(struct client *client, struct failure *failure);
/* Call when its connection has ended, and when it has departed. */
void client_save(struct client *client);
void client_unstore(struct client *client);
int client_restore(void *block, struct reader record);
int site_restore(void *block, struct failure *failure);

/* `failure` may be NULL, as for store_save(). */
int member_save(struct member *member, struct failure *failure);
int member_restore(void *block, struct reader record);

/* The key "client" of a record that belongs to one. NULL, with the failure, if it is not present.
 */
struct client *get_stored_client(struct reader record);
