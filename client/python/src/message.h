/* Whole messages, calls and replies. These take all their arguments by position, from the package.
 * A message that arrives is a tuple of the arguments of poolclient.Message. */
#pragma once

#include "client/python/src/endpoint.h"

/* A channel's methods. The first three take (slot, header, size, tag, keep, timeout, site, call),
 * and return the message's call. */
PyObject *message_send(struct endpoint *channel, PyObject *arguments);
PyObject *message_start_call(struct endpoint *channel, PyObject *arguments);
PyObject *message_reply(struct endpoint *channel, PyObject *arguments);
/* These take (timeout, site), and the second the call after those. */
PyObject *message_receive(struct endpoint *channel, PyObject *arguments);
PyObject *message_finish_call(struct endpoint *channel, PyObject *arguments);
PyObject *message_cancel_call(struct endpoint *channel, PyObject *call);

/* A client's methods. */
PyObject *message_latest(struct endpoint *client, PyObject *arguments);
PyObject *message_sender_info(struct endpoint *client, PyObject *sender);
