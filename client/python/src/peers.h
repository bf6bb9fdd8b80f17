/* A channel's methods that count its users, and wait for them. */
#pragma once

#include "client/python/src/endpoint.h"

/* Returns the fields of poolclient.Peers. */
PyObject *peers_read(struct endpoint *channel, PyObject *unused);
/* Takes (timeout), and waits for the other end; or (timeout, counts), and waits for a change. */
PyObject *peers_wait(struct endpoint *channel, PyObject *arguments);
PyObject *peers_fileno(struct endpoint *channel, PyObject *unused);
