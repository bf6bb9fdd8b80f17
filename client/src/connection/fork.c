#include "client/src/connection/fork.h"

#include <unistd.h>

static pthread_rwlock_t fork_lock = PTHREAD_RWLOCK_INITIALIZER;

static pthread_mutex_t connections_lock =
    PTHREAD_MUTEX_INITIALIZER; /* taken while forks are held */

static struct list connections = LIST_INIT(connections);

void forks_hold(void)
{
    pthread_rwlock_rdlock(&fork_lock);
}

void forks_allow(void)
{
    pthread_rwlock_unlock(&fork_lock);
}

static void before_fork(void)
{
    pthread_rwlock_wrlock(&fork_lock);
}

static void in_child(void)
{
    pthread_rwlock_init(&fork_lock, NULL);
    /* Or the connection would outlive the parent, and its slots with it. */
    list_for_each(struct connection, connection, &connections, in_process) {
        if (connection->fd >= 0)
            close(connection->fd);
        connection->fd = -1;
    }
}

void forks_register_handlers(void)
{
    pthread_atfork(before_fork, forks_allow, in_child);
}

void forks_add(struct connection *connection)
{
    pthread_mutex_lock(&connections_lock);
    list_append(&connections, &connection->in_process);
    pthread_mutex_unlock(&connections_lock);
}

void forks_remove(struct connection *connection)
{
    pthread_mutex_lock(&connections_lock);
    list_remove(&connection->in_process);
    pthread_mutex_unlock(&connections_lock);
}
