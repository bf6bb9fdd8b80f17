#include "client/src/base/slot_descriptor.h"

#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/base/cancel.h"

/* All of the process's. The list changes under its lock, while forks are held. */
static struct list descriptors = LIST_INIT(descriptors);
static pthread_mutex_t descriptors_lock = PTHREAD_MUTEX_INITIALIZER;

static void close_all_in_child(void)
{
    list_for_each(struct slot_descriptor, descriptor, &descriptors, link)
        slot_descriptor_close(descriptor);
}

static void register_fork_handler(void)
{
    pthread_atfork(NULL, NULL, close_all_in_child);
}

void slot_descriptors_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_fork_handler);
}

void slot_descriptor_adopt(struct slot_descriptor *descriptor, int fd)
{
    struct stat status = {0};
    fstat(fd, &status);
    descriptor->fd = fd;
    descriptor->device = status.st_dev;
    descriptor->inode = status.st_ino;
    pthread_mutex_lock(&descriptors_lock);
    list_append(&descriptors, &descriptor->link);
    pthread_mutex_unlock(&descriptors_lock);
    descriptor->is_open = true;
}

void slot_descriptor_close(struct slot_descriptor *descriptor)
{
    DEFER_CANCEL();
    if (!descriptor->is_open)
        return;
    descriptor->is_open = false;
    pthread_mutex_lock(&descriptors_lock);
    list_remove(&descriptor->link);
    pthread_mutex_unlock(&descriptors_lock);
    struct stat status;
    if (fstat(descriptor->fd, &status) == 0 && status.st_dev == descriptor->device &&
        status.st_ino == descriptor->inode)
        close(descriptor->fd);
}
