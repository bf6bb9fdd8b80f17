/* Tests how single slots become writable in a pool that the client otherwise only reads. */
#include <sys/mman.h>
#include <unistd.h>

#include "client/src/model/payload.h"
#include "tests/support/testing.h"

#define SLOTS 8

static bool owned[SLOTS];

static bool owns(const void *context, uint32_t index)
{
    (void)context;
    return owned[index];
}

static void map_for_reading(struct payload *payload, size_t stride)
{
    int fd = memfd_create("slots", MFD_CLOEXEC);
    require(fd >= 0 && ftruncate(fd, (off_t)(SLOTS * stride)) == 0);
    struct payload_file file = {fd, false, SLOTS * stride, 0, stride, SLOTS, SLOTS};
    require(payload_map(payload, &file) == 0);
    close(fd);
    payload_read_slot(payload, 0, owns, NULL);
}

/* Returns a bit for each slot that the kernel can write in whole. */
static unsigned writable_slots(const struct payload *payload)
{
    unsigned bits = 0;
    int fd = memfd_create("zeroes", MFD_CLOEXEC);
    require(fd >= 0 && ftruncate(fd, (off_t)payload->stride) == 0);
    for (unsigned i = 0; i < SLOTS; i++)
        if (pread(fd, payload->start + i * payload->stride, payload->stride, 0) ==
            (ssize_t)payload->stride)
            bits |= 1u << i;
    close(fd);
    return bits;
}

static void take_over(struct payload *payload, uint32_t index)
{
    owned[index] = true;
    payload_write_slot(payload, index);
}

static void read_again(struct payload *payload, uint32_t index)
{
    owned[index] = false;
    payload_read_slot(payload, index, owns, NULL);
}

static void a_slot_is_writable_only_until_it_is_shared_again(void **state)
{
    (void)state;
    struct payload payload = {0};
    map_for_reading(&payload, (size_t)sysconf(_SC_PAGESIZE));
    assert_int_equal(writable_slots(&payload), 0);
    take_over(&payload, 2);
    assert_int_equal(writable_slots(&payload), 1 << 2);
    read_again(&payload, 2);
    assert_int_equal(writable_slots(&payload), 0);
    payload_write_all(&payload);
    read_again(&payload, 2);
    assert_int_equal(writable_slots(&payload), (1 << SLOTS) - 1);
    payload_unmap(&payload);
}

static void a_neighbour_on_the_same_page_stays_writable(void **state)
{
    (void)state;
    struct payload payload = {0};
    map_for_reading(&payload, (size_t)sysconf(_SC_PAGESIZE) * 5 / 2);
    for (uint32_t kept = 2; kept <= 3; kept++) {
        take_over(&payload, 2);
        take_over(&payload, 3);
        read_again(&payload, 5 - kept);
        assert_int_equal(writable_slots(&payload), 1 << kept);
        read_again(&payload, kept);
        assert_int_equal(writable_slots(&payload), 0);
    }
    payload_unmap(&payload);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(a_slot_is_writable_only_until_it_is_shared_again),
        TEST(a_neighbour_on_the_same_page_stays_writable),
    };
    return RUN_TESTS(tests, argc, argv);
}
