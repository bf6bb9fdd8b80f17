#include "daemon/audit/privacy.h"

#include <stdio.h>

bool privacy_hides(const struct client *client, const struct client *viewer)
{
    return client && client->uid != viewer->uid && !client_is_admin(viewer);
}

const char *privacy_client_text(const struct client *client, const struct client *viewer,
                                char out[CLIENT_TEXT_SIZE])
{
    if (!client)
        return "a departed client";
    if (privacy_hides(client, viewer))
        return "another user's client";
    snprintf(out, CLIENT_TEXT_SIZE, "%s (pid %d)", client_name(client), (int)client->pid);
    return out;
}
