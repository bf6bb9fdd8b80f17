/* usage: host PLUGIN FUNCTION ROUNDS
 *
 * In each round a new thread loads the plugin, calls the function, unloads it, forks and ends. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void *run(void *argument)
{
    char **argv = argument;
    void *plugin = dlopen(argv[1], RTLD_NOW);
    int (*function)(void) = plugin ? (int (*)(void))dlsym(plugin, argv[2]) : NULL;
    if (!function)
        return dlerror() ? "the plugin cannot be loaded" : "there is no such function";
    int status = function();
    dlclose(plugin);
    if (status)
        return "the plugin failed";
    if (fork() == 0)
        _exit(0);
    return wait(&status) < 0 || status ? "a fork after the unload failed" : NULL;
}

int main(int argc, char **argv)
{
    pthread_key_t first, last;
    if (argc != 4 || pthread_key_create(&first, NULL) || pthread_key_delete(first))
        return 2;
    void *failure = NULL;
    for (long round = strtol(argv[3], NULL, 10); round > 0 && !failure; round--) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, run, argv) || pthread_join(thread, &failure))
            return 2;
    }
    if (!failure && (pthread_key_create(&last, NULL) || last > first + 1))
        failure = "each load has kept a key";
    if (failure)
        fprintf(stderr, "host: %s\n", (char *)failure);
    return failure != NULL;
}
