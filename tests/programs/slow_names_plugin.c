/* This is for LD_PRELOAD in a daemon. Every user is 61001. A lookup of one makes the file "asked"
 * in the folder $NAMES_GATE, and waits until there is a file "answer". */
#include <fcntl.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
int getpwnam_r(const char *name, struct passwd *user, char *buffer, size_t size,
               struct passwd **found)
{
    (void)name;
    (void)size;
    const char *gate = getenv("NAMES_GATE");
    int folder = open(gate ? gate : ".", O_PATH | O_CLOEXEC);
    close(openat(folder, "asked", O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    while (faccessat(folder, "answer", F_OK, 0) != 0)
        usleep(2000);
    close(folder);
    *buffer = '\0';
    *user = (struct passwd){buffer, buffer, 61001, 61001, buffer, buffer, buffer};
    *found = user;
    return 0;
}
