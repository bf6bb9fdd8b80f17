/* usage: effects [MODE]
 *
 * Twenty kinds of effect, each a parent with two to five parts, have their bursts at different
 * times. They are played with a pool for each kind, and then with templates over one pool. The
 * first way commits the sum of each kind's peak, and the second only the peak of their total. */
#include "client/examples/example.h"

#include <string.h>

enum {
    KINDS = 20,
    MOST_PARTS = 5,
    SLOT_SIZE = 4096,
    SLAB_SLOTS = 16,
    BURST_EVERY = 20,  /* frames from one kind's burst to the next kind's */
    BURST_FRAMES = 30, /* each starts one effect */
    LIFETIME_FRAMES = 25,
    SCENE_FRAMES = KINDS * BURST_EVERY + BURST_FRAMES + LIFETIME_FRAMES,
};

static const char *const part_names[MOST_PARTS] = {"flash", "spark", "smoke", "spark", "debris"};

struct kind {
    char name[24];
    size_t parts;
    poold_pool *pool;     /* its own pool, */
    poold_template *from; /* or a template over the shared one */
    poold_handle effects[BURST_FRAMES];
    size_t slots, peak;
};

struct scene {
    poold_client *client;
    const char *mode;
    struct kind kinds[KINDS];
    size_t slots, peak;
};

typedef poold_handle start_fn(poold_client *client, const struct kind *kind);

static poold_pool *create_pool(const struct scene *scene, const char *name)
{
    char mode[64], slab[32];
    snprintf(mode, sizeof mode, "mode=%s", scene->mode);
    snprintf(slab, sizeof slab, "grow_by=%d", SLAB_SLOTS);
    const char *settings[] = {mode, slab, "size_class=no", NULL};
    poold_pool_definition definition = {sizeof definition, .slot_size = SLOT_SIZE,
                                        .max_slots = 4096, .settings = settings};
    poold_pool *pool;
    must(poold_open_or_create(scene->client, name, &definition, &pool));
    return pool;
}

/* The daemon gets this figure from the kernel, as the blocks of the pool's memory file. */
static size_t committed_bytes(poold_client *client, const char *pool_name)
{
    static const char key[] = "\"committed_bytes\":";
    char *json;
    poold_request *request = poold_request_new("stats");
    poold_request_set_text(request, "pool", pool_name);
    must(poold_request_run(client, request, 0, &json));
    const char *pools = strstr(json, "\"pools\":");
    const char *found = pools ? strstr(pools, key) : NULL;
    if (!found) {
        fprintf(stderr, "effects: the stats of %s have no committed_bytes\n", pool_name);
        exit(1);
    }
    size_t bytes = strtoull(found + strlen(key), NULL, 10);
    free(json);
    return bytes;
}

/* An effect's state, here, is only the name of each piece. */
static void check_effect(poold_client *client, const struct kind *kind, poold_handle effect)
{
    poold_slot parent, parts[MOST_PARTS];
    size_t count;
    must(poold_resolve(client, effect, &parent));
    must(poold_parts(client, effect, parts, MOST_PARTS, &count));
    int intact = count == kind->parts && strcmp(parent.data, kind->name) == 0;
    for (size_t i = 0; intact && i < count && i < MOST_PARTS; i++)
        intact = strcmp(parts[i].data, part_names[i]) == 0;
    if (!intact) {
        fprintf(stderr, "effects: an effect of %s has the wrong contents\n", kind->name);
        exit(1);
    }
}

static void advance(struct scene *scene, struct kind *kind, int burst_frame, start_fn *start)
{
    int ending = burst_frame - LIFETIME_FRAMES;
    if (ending >= 0 && ending < BURST_FRAMES) {
        check_effect(scene->client, kind, kind->effects[ending]);
        must(poold_release(scene->client, kind->effects[ending])); /* and its parts */
        kind->slots -= 1 + kind->parts;
        scene->slots -= 1 + kind->parts;
    }
    if (burst_frame >= 0 && burst_frame < BURST_FRAMES) {
        kind->effects[burst_frame] = start(scene->client, kind);
        kind->slots += 1 + kind->parts;
        scene->slots += 1 + kind->parts;
    }
    kind->peak = kind->slots > kind->peak ? kind->slots : kind->peak;
    scene->peak = scene->slots > scene->peak ? scene->slots : scene->peak;
}

static void play(struct scene *scene, start_fn *start)
{
    for (int frame = 0; frame < SCENE_FRAMES; frame++)
        for (int i = 0; i < KINDS; i++)
            advance(scene, &scene->kinds[i], frame - i * BURST_EVERY, start);
}

/* ---- A pool for each kind ---- */

static poold_handle start_from_own_pool(poold_client *client, const struct kind *kind)
{
    poold_source sources[1 + MOST_PARTS];
    poold_slot slots[1 + MOST_PARTS];
    for (size_t i = 0; i < 1 + MOST_PARTS; i++)
        sources[i] = (poold_source){.pool = kind->pool};
    must(poold_acquire_assembly(client, sources, 1 + kind->parts, slots, NULL));
    snprintf(slots[0].data, slots[0].size, "%s", kind->name);
    for (size_t i = 0; i < kind->parts && i < MOST_PARTS; i++)
        snprintf(slots[1 + i].data, slots[1 + i].size, "%s", part_names[i]);
    return slots[0].handle;
}

static size_t play_with_a_pool_each(struct scene *scene)
{
    size_t bytes = 0;
    for (int i = 0; i < KINDS; i++)
        scene->kinds[i].pool = create_pool(scene, scene->kinds[i].name);
    play(scene, start_from_own_pool);
    for (int i = 0; i < KINDS; i++)
        bytes += committed_bytes(scene->client, scene->kinds[i].name);
    return bytes;
}

/* ---- Templates over one pool ---- */

static poold_handle start_from_template(poold_client *client, const struct kind *kind)
{
    (void)client;
    poold_slot parent;
    must(poold_acquire_template(kind->from, &parent, NULL));
    return parent.handle;
}

static void define_template(poold_client *client, const char *name, size_t part_count)
{
    const char *parts[MOST_PARTS + 1] = {NULL};
    memcpy(parts, part_names, part_count * sizeof *parts);
    poold_template_definition definition = {sizeof definition, .pool_name = "shared", .bytes = name,
                                            .length = strlen(name) + 1, .parts = parts};
    must(poold_template_define(client, name, &definition));
}

static size_t play_with_templates(struct scene *scene)
{
    create_pool(scene, "shared");
    for (int i = 0; i < MOST_PARTS; i++)
        define_template(scene->client, part_names[i], 0);
    for (struct kind *kind = scene->kinds; kind < scene->kinds + KINDS; kind++) {
        define_template(scene->client, kind->name, kind->parts);
        must(poold_template_open(scene->client, kind->name, &kind->from));
    }
    play(scene, start_from_template);
    return committed_bytes(scene->client, "shared");
}

static void show(const char *what, size_t bytes)
{
    printf("%-34s %5zu KiB\n", what, bytes / 1024);
}

int main(int argc, char **argv)
{
    struct scene scene = {.mode = argc > 1 ? argv[1] : "direct"};
    for (int i = 0; i < KINDS; i++) {
        snprintf(scene.kinds[i].name, sizeof scene.kinds[i].name, "kind-%d", i);
        scene.kinds[i].parts = 2 + (size_t)i % (MOST_PARTS - 1);
    }
    must(poold_connect(NULL, NULL, &scene.client));
    size_t separate = play_with_a_pool_each(&scene);
    size_t shared = play_with_templates(&scene);
    poold_disconnect(scene.client);

    size_t sum_of_peaks = 0;
    for (int i = 0; i < KINDS; i++)
        sum_of_peaks += scene.kinds[i].peak;
    show("sum of the kinds' peaks", sum_of_peaks * SLOT_SIZE);
    show("concurrent peak", scene.peak * SLOT_SIZE);
    show("committed, a pool for each kind", separate);
    show("committed, templates over one pool", shared);
    return 0;
}
