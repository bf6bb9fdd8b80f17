/* Decodes a request, checks its method's traits, calls the method and sends the reply. */
#pragma once

#include "daemon/model/client.h"

/* The bytes must be one whole message that has passed frame_scan(). */
void dispatch(struct client *client, const char *bytes, size_t size);
