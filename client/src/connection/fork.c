#include "client/src/connection/fork.h"

#include <unistd.h>

static pthread_rwlock_t fork_lock = PTHREAD_RWLOCK_INITIALIZER;

static pthread_mutex_t clients_lock = PTHREAD_MUTEX_INITIALIZER; /* taken while forks are held */

static struct list clients = LIST_INIT(clients);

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
    list_for_each(struct link, link, &clients, in_process) {
        if (link->fd >= 0)
            close(link->fd);
        link->fd = -1;
    }
}

void watch_forks(void)
{
    pthread_atfork(before_fork, forks_allow, in_child);
}

void forks_add(struct link *link)
{
    pthread_mutex_lock(&clients_lock);
    list_append(&clients, &link->in_process);
    pthread_mutex_unlock(&clients_lock);
}

void forks_remove(struct link *link)
{
    pthread_mutex_lock(&clients_lock);
    list_remove(&link->in_process);
    pthread_mutex_unlock(&clients_lock);
}
