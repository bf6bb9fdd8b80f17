/* In C++, a poold::slot is released on every path out of its scope. Compare leak_at_exit.c. */
#include <cstdio>
#include <cstring>
#include <poolclient.hpp>

static int encode(poold_client *client, poold_pool *pool, int number)
{
    poold::slot frame;
    if (int error = frame.acquire(client, pool, 1000))
        return error;
    if (number % 5 == 0)
        return 0;
    std::memset(frame.data(), number, frame.size());
    return 0;
}

int main()
{
    poold_client *client = nullptr;
    poold_pool *pool = nullptr;

    int error = poold_connect(nullptr, nullptr, &client);
    if (!error)
        error = poold_open(client, "frames", &pool);
    for (int number = 1; !error && number <= 100; number++)
        error = encode(client, pool, number);
    if (error)
        std::fprintf(stderr, "scoped_slot: %s\n", poold_last_error());
    poold_disconnect(client);
    return error ? 1 : 0;
}
