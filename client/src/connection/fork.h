/* What fork() does to connections. */
#pragma once

#include "client/src/connection/connection.h"

/* Between these no fork happens, so that no child inherits a lease or a socket unnoticed. */
void forks_hold(void);
void forks_allow(void);
void forks_register_handlers(void);
void forks_add(struct connection *connection);
void forks_remove(struct connection *connection);
