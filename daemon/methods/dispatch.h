/* From a whole message to its method, and back to a reply. */
#pragma once

#include "daemon/model/client.h"

/* The bytes have passed frame_scan(). */
void dispatch(struct client *client, const char *bytes, size_t size);
