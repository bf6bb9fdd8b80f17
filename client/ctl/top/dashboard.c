#include "client/ctl/top/dashboard.h"

#include <curses.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "client/ctl/output/units.h"
#include "client/ctl/reports/actor.h"
#include "client/ctl/reports/event.h"
#include "client/ctl/reports/pools.h"

#define BAR_CELLS_MIN 4
#define BAR_CELLS_MAX 60
#define NEARLY_FULL 0.8
#define STATUS_ROWS 2
#define SECTION_OVERHEAD 2 /* A section starts with a gap and a heading. */

enum section {
    POOLS,
    CHANNELS, /* This one is left out if it is empty, or the screen is too small. */
    HOLDERS,
    EVENTS,
    SECTION_COUNT
};

void dashboard_init(struct dashboard *dashboard)
{
    *dashboard = (struct dashboard){.has_colour = has_colour_output(stdout) && has_colors()};
    if (!dashboard->has_colour)
        return;
    start_color();
    short background = use_default_colors() == OK ? -1 : COLOR_BLACK;
    init_pair(TONE_GOOD, COLOR_GREEN, background);
    init_pair(TONE_WARNING, COLOR_YELLOW, background);
    init_pair(TONE_BAD, COLOR_RED, background);
}

static void draw_line(struct dashboard *dashboard, enum tone tone, const char *text)
{
    if (tone == TONE_HEADING)
        attrset(A_REVERSE);
    else
        attrset(dashboard->has_colour ? COLOR_PAIR(tone) : A_NORMAL);
    struct strbuf line = display_cut(text, (size_t)COLS);
    if (tone == TONE_HEADING)
        mvhline(dashboard->row, 0, ' ' | A_REVERSE, COLS);
    mvaddstr(dashboard->row++, 0, line.text);
}

static void draw_table(struct dashboard *dashboard, char *lines, const json_t *items, size_t first,
                       enum tone (*tone_of)(const json_t *item))
{
    char *rest = lines;
    draw_line(dashboard, TONE_HEADING, strsep(&rest, "\n"));
    for (size_t i = first; rest && *rest; i++)
        draw_line(dashboard, tone_of(json_array_get(items, i)), strsep(&rest, "\n"));
    free(lines);
}

static size_t name_columns(void)
{
    return (size_t)COLS / 5 + 1;
}

static enum tone pool_tone(const json_t *pool)
{
    if (field_int(pool, "waiters") > 0 || watch_fullness(pool) >= 1 ||
        json_real_value(json_object_get(pool, "failure_rate")) > 0)
        return TONE_BAD;
    return watch_fullness(pool) >= NEARLY_FULL ? TONE_WARNING : TONE_PLAIN;
}

static void add_number(struct table *table, const json_t *object, const char *key)
{
    const json_t *number = json_object_get(object, key);
    table_text(table, number ? units_compact(json_number_value(number)).text : "-");
}

static char *lay_out_pools(const json_t *pools, size_t first, size_t count, size_t bar_cells)
{
    struct table *table = table_new(NULL, 0, "POOL|USAGE|>USED|>MAX|>MEMORY|>WAIT|>ACQ/S|>FAIL/S");
    for (size_t i = first; i < first + count; i++) {
        const json_t *pool = json_array_get(pools, i);
        table_text(table, display_cut(field_text(pool, "name"), name_columns()).text);
        table_text(table, units_bar(field_int(pool, "in_use"), field_int(pool, "slots"),
                                    field_int(pool, "max_slots"), bar_cells)
                              .text);
        add_number(table, pool, "in_use");
        add_number(table, pool, "max_slots");
        table_text(table, field_size(pool, "committed_bytes").text);
        add_number(table, pool, "waiters");
        add_number(table, pool, "acquire_rate");
        add_number(table, pool, "failure_rate");
    }
    return table_render(table);
}

/* The bars get the room that the figures leave. */
static void draw_pools(struct dashboard *dashboard, const json_t *pools, size_t first, size_t count)
{
    char *narrow = lay_out_pools(pools, first, count, BAR_CELLS_MIN);
    int cells = BAR_CELLS_MIN + COLS - (int)strcspn(narrow, "\n");
    free(narrow);
    cells = MAX(cells, BAR_CELLS_MIN);
    cells = MIN(cells, BAR_CELLS_MAX);
    draw_table(dashboard, lay_out_pools(pools, first, count, (size_t)cells), pools, first,
               pool_tone);
}

static enum tone channel_tone(const json_t *channel)
{
    return watch_is_held_up(channel) ? TONE_WARNING : TONE_PLAIN;
}

static void draw_channels(struct dashboard *dashboard, const json_t *channels, size_t count)
{
    struct table *table =
        table_new(NULL, 0, "CHANNEL|MODE|>QUEUED|>KEPT|>SENT/S|>DROP/S|>CAP|>AT CAP|TYPE");
    for (size_t i = 0; i < count; i++) {
        const json_t *channel = json_array_get(channels, i);
        struct strbuf kept = strbuf_of("%" PRId64 "/%" PRId64, field_int(channel, "kept"),
                                       field_int(channel, "history"));
        table_text(table, display_cut(field_text(channel, "name"), name_columns()).text);
        table_text(table, field_text(channel, "mode"));
        add_number(table, channel, "queued");
        table_text(table, field_int(channel, "history") ? kept.text : "-");
        add_number(table, channel, "send_rate");
        add_number(table, channel, "drop_rate");
        if (field_has(channel, "max_held"))
            add_number(table, channel, "max_held");
        else
            table_text(table, "-");
        table_number(table, field_count_true(channel, "receivers", "at_cap"));
        table_text(table, field_text_or(channel, "type", "-"));
    }
    draw_table(dashboard, table_render(table), channels, 0, channel_tone);
    dashboard->row++;
}

static enum tone holder_tone(const json_t *holder)
{
    return field_is(holder, "reason", "overdue") ? TONE_WARNING : TONE_PLAIN;
}

static void draw_holders(struct dashboard *dashboard, const json_t *holders, size_t count)
{
    struct table *table = table_new(NULL, 0, "HOLDER|>PID|POOL|>SLOTS|>SIZE|>OLDEST|AT");
    for (size_t i = 0; i < count; i++) {
        const json_t *holder = json_array_get(holders, i);
        table_text(table, display_cut(field_text(holder, "client"), name_columns()).text);
        actor_pid_cell(table, holder);
        table_text(table, display_cut(field_text(holder, "pool"), name_columns()).text);
        add_number(table, holder, "count");
        table_text(table, field_size(holder, "bytes").text);
        table_text(table, field_age(holder, "oldest_ms").text);
        table_text(table, actor_where(holder).text);
    }
    draw_table(dashboard, table_render(table), holders, 0, holder_tone);
}

static void draw_events(struct dashboard *dashboard, const json_t *events, size_t count)
{
    draw_line(dashboard, TONE_HEADING, "TIME      EVENT");
    for (size_t i = 1; i <= count; i++) {
        const json_t *event = json_array_get(events, json_array_size(events) - i);
        struct strbuf time = units_local_time(field_text(event, "time"));
        const char *of_day = strchr(time.text, ' ');
        draw_line(
            dashboard, event_tone(event),
            strbuf_of("%s  %s", of_day ? of_day + 1 : time.text, event_headline(event).text).text);
    }
}

static void draw_status(struct dashboard *dashboard, const struct watch *watch)
{
    if (*watch->failure.text) {
        struct strbuf age = units_age(clock_ms() - watch->updated_ms);
        draw_line(dashboard, TONE_BAD,
                  strbuf_of("No answer; trying again. These figures are %s old.", age.text).text);
        draw_line(dashboard, TONE_BAD, watch->failure.text);
        return;
    }
    draw_line(dashboard, TONE_PLAIN, stats_describe_daemon(watch->stats).text);
    int pools = (int)json_array_size(watch->pools);
    int64_t clients = field_int(json_object_get(watch->stats, "daemon"), "clients");
    struct strbuf line = units_count(clients, "client");
    if (dashboard->pool_rows < pools)
        strbuf_add(&line, ", ", "pools %d-%d of %d (arrows scroll)", dashboard->first_pool + 1,
                   dashboard->first_pool + dashboard->pool_rows, pools);
    else
        strbuf_add(&line, ", ", "%s", units_count(pools, "pool").text);
    strbuf_add(&line, ". ", "# in use, - idle. q quits.");
    draw_line(dashboard, TONE_PLAIN, line.text);
}

/* Gives rows to the sections that want more, two to the pools for each one to the others. An empty
 * section uses one row to say that it is empty. */
static void allot_rows(const size_t wanted[SECTION_COUNT], size_t rows[SECTION_COUNT])
{
    static const enum section turns[] = {POOLS, HOLDERS, EVENTS, POOLS, CHANNELS};
    const int turn_count = sizeof turns / sizeof *turns;
    int left = LINES - STATUS_ROWS - (SECTION_COUNT - 1) * (SECTION_OVERHEAD + 1);
    rows[POOLS] = rows[HOLDERS] = rows[EVENTS] = 1;
    rows[CHANNELS] = wanted[CHANNELS] && left > SECTION_OVERHEAD;
    left -= rows[CHANNELS] ? SECTION_OVERHEAD + 1 : 0;
    for (int turn = 0; left > 0 && turn < turn_count * LINES; turn++) {
        enum section section = turns[turn % turn_count];
        if (rows[section] && rows[section] < wanted[section]) {
            rows[section]++;
            left--;
        }
    }
    for (enum section section = 0; section < SECTION_COUNT; section++)
        rows[section] = wanted[section] ? rows[section] : 0;
}

static void end_section(struct dashboard *dashboard, size_t rows, const char *refusal,
                        const char *empty)
{
    if (rows == 0)
        draw_line(dashboard, TONE_PLAIN, *refusal ? refusal : empty);
    dashboard->row++;
}

void dashboard_draw(struct dashboard *dashboard, const struct watch *watch)
{
    size_t rows[SECTION_COUNT];
    const size_t wanted[] = {[POOLS] = json_array_size(watch->pools),
                             [CHANNELS] = json_array_size(watch->channels),
                             [HOLDERS] = json_array_size(watch->holders.items),
                             [EVENTS] = json_array_size(watch->events.items)};
    allot_rows(wanted, rows);
    dashboard->pool_rows = (int)rows[POOLS];
    dashboard->first_pool = MIN(dashboard->first_pool, (int)(wanted[POOLS] - rows[POOLS]));
    dashboard->first_pool = MAX(dashboard->first_pool, 0);

    dashboard->row = 0;
    erase();
    draw_status(dashboard, watch);
    dashboard->row++;
    draw_pools(dashboard, watch->pools, (size_t)dashboard->first_pool, rows[POOLS]);
    end_section(dashboard, rows[POOLS], "", "No pools.");
    if (rows[CHANNELS])
        draw_channels(dashboard, watch->channels, rows[CHANNELS]);
    draw_holders(dashboard, watch->holders.items, rows[HOLDERS]);
    end_section(dashboard, rows[HOLDERS], watch->holders.refusal.text, "No client holds a slot.");
    draw_events(dashboard, watch->events.items, rows[EVENTS]);
    end_section(dashboard, rows[EVENTS], watch->events.refusal.text, "No events.");
    refresh();
}
