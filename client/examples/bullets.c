/* usage: bullets [PREWARM [MODE]]
 *
 * A minute of a game at 60 frames a second, run as fast as it goes: six shots a second, each living
 * two seconds. Twenty prewarmed slots (the default) are enough; from one, the pool grows.
 *
 * A bullet's age is in its slot, and a slot keeps its bytes. Without the acquire hook, a reused
 * bullet would start with its old age, and expire in its first frame. */
#include "client/examples/example.h"

#include <limits.h>

enum {
    FRAMES_PER_SECOND = 60,
    FIRING_FRAMES = 60 * FRAMES_PER_SECOND,
    FRAMES_PER_SHOT = FRAMES_PER_SECOND / 6,
    LIFETIME_FRAMES = 2 * FRAMES_PER_SECOND,
    MOST_BULLETS = 64,
};

struct bullet {
    int age;
    int flights; /* of this slot */
};

struct shot {
    poold_slot slot;
    int fired_in;
};

struct game {
    poold_client *client;
    poold_pool *pool;
    struct shot flying[MOST_BULLETS];
    int flying_count, peak, shots, reused;
    int shortest, longest; /* flights in reused slots, in frames */
};

static int create_bullet(const poold_slot *slot, void *context)
{
    (void)context;
    *(struct bullet *)slot->data = (struct bullet){0};
    return 0;
}

static int reset_bullet(const poold_slot *slot, void *argument, void *context)
{
    (void)argument;
    (void)context;
    struct bullet *bullet = slot->data;
    bullet->age = 0;
    bullet->flights++;
    return 0;
}

static void fire(struct game *game, int frame)
{
    poold_slot slot;
    must(poold_acquire(game->pool, &slot, 0));
    game->flying[game->flying_count++] = (struct shot){slot, frame};
    game->shots++;
    if (game->flying_count > game->peak)
        game->peak = game->flying_count;
}

static void note_reuse(struct game *game, int frames)
{
    game->reused++;
    game->shortest = frames < game->shortest ? frames : game->shortest;
    game->longest = frames > game->longest ? frames : game->longest;
}

static void advance(struct game *game, int frame)
{
    for (int i = game->flying_count - 1; i >= 0; i--) {
        struct shot *shot = &game->flying[i];
        struct bullet *bullet = shot->slot.data;
        if (++bullet->age < LIFETIME_FRAMES)
            continue;
        if (bullet->flights > 1)
            note_reuse(game, frame - shot->fired_in);
        must(poold_release(game->client, shot->slot.handle));
        *shot = game->flying[--game->flying_count];
    }
}

static void open_pool(struct game *game, const char *prewarm, const char *mode)
{
    char slots_setting[64], mode_setting[64];
    snprintf(slots_setting, sizeof slots_setting, "slots=%s", prewarm);
    snprintf(mode_setting, sizeof mode_setting, "mode=%s", mode);
    const char *settings[] = {slots_setting, mode_setting, "grow_by=4", "size_class=no", NULL};
    poold_pool_definition definition = {sizeof definition, .slot_size = sizeof(struct bullet),
                                        .max_slots = MOST_BULLETS, .settings = settings};
    poold_hooks hooks = {sizeof hooks, .create = create_bullet, .acquire = reset_bullet};

    must(poold_connect(NULL, NULL, &game->client));
    must(poold_open_or_create(game->client, "bullets", &definition, &game->pool));
    must(poold_set_hooks(game->pool, &hooks));
}

int main(int argc, char **argv)
{
    struct game game = {.shortest = INT_MAX};
    size_t before, after;
    open_pool(&game, argc > 1 ? argv[1] : "20", argc > 2 ? argv[2] : "direct");
    must(poold_committed(game.pool, &before));

    for (int frame = 0; frame < FIRING_FRAMES || game.flying_count; frame++) {
        advance(&game, frame);
        if (frame < FIRING_FRAMES && frame % FRAMES_PER_SHOT == 0)
            fire(&game, frame);
    }

    must(poold_committed(game.pool, &after));
    printf("%d shots, at most %d at once\n", game.shots, game.peak);
    printf("slots: %zu at the start, %zu at the end\n", before, after);
    printf("%d bullets reused a slot, and lived %d to %d frames\n", game.reused, game.shortest,
           game.longest);
    poold_disconnect(game.client);
    return 0;
}
