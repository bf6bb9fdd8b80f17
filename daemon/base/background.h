/* Runs work that may wait for ever, on a directory service or a network's file system, say. Each
 * piece has a thread of its own: libuv's few workers must stay free to commit memory, and libuv
 * waits for them at exit. */
#pragma once

#include "proto/base/list.h"
#include "proto/wire/errors.h"

struct background {
    struct list link;
    void (*run)(struct background *work);  /* on its thread */
    void (*done)(struct background *work); /* on the loop, on a later turn */
};

/* If this fails, neither function is called. */
int background_start(struct background *work, struct failure *failure);
