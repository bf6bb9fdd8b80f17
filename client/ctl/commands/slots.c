/* `slots` lists the slots in use. It prints each page as it arrives, so that a pool of millions
 * needs no more memory than a small one. */
#include "client/ctl/cli/command.h"
#include "client/ctl/output/units.h"
#include "client/ctl/reports/actor.h"
#include "client/ctl/reports/holders.h"
#include "client/ctl/requests/daemon.h"

struct listing {
    size_t count;
    bool handed_off;     /* The first page decides this, and with it the titles. */
    struct table *table; /* It is made when the first row of text arrives. */
};

static void add_row(struct listing *listing, const json_t *slot)
{
    if (!listing->table)
        listing->table = table_new(
            stdout, 0,
            strbuf_of(">SLOT|>HANDLE|STATE|>AGE|%s|HOLDER", holders_site_title(listing->handed_off))
                .text);
    struct table *table = listing->table;
    table_number(table, field_int(slot, "slot"));
    table_text(table, field_text(slot, "handle"));
    struct strbuf state = actor_state(slot, "state");
    if (field_has(slot, "parent"))
        strbuf_add(&state, " ", "of %s", field_text(slot, "parent"));
    if (field_has(slot, "template"))
        strbuf_add(&state, " ", "(%s)", field_text(slot, "template"));
    table_text(table, state.text);
    table_text(table, field_age(slot, "age_ms").text);
    holder_end_row(table, slot, listing->handed_off);
    holder_add_provenance(table, slot);
}

static void print_page(const struct invocation *call, const json_t *page, bool first,
                       struct listing *listing)
{
    if (first)
        listing->handed_off = holders_any_handed_off(json_object_get(page, "slots"));
    if (call->json && first) {
        fputs("{\"pool\": ", stdout);
        print_json(stdout, field_has(page, "pool") ? json_object_get(page, "pool") : json_null(), 0,
                   ", \"slots\": [");
    }
    for (size_t i = 0; i < field_length(page, "slots"); i++, listing->count++) {
        if (call->json) {
            fputs(listing->count > 0 ? ",\n  " : "\n  ", stdout);
            print_json(stdout, field_item(page, "slots", i), 0, "");
        } else {
            add_row(listing, field_item(page, "slots", i));
        }
    }
    if (listing->table)
        table_flush(listing->table);
}

static int run(const struct invocation *call)
{
    DAEMON_CONNECTION client = NULL;
    int status = daemon_connect(call->socket, 0, &client);
    struct listing listing = {0};
    int64_t start = 0;
    for (bool more = true; more && status == STATUS_OK && !ferror(stdout);) {
        poold_request *request = invocation_request(call);
        poold_request_set_int(request, "start", start);
        json_auto_t *page = NULL;
        status = daemon_ask(client, request, 0, &page);
        if (status == STATUS_OK)
            print_page(call, page, start == 0, &listing);
        more = field_int(page, "next") > start;
        start = field_int(page, "next");
    }
    if (listing.table)
        table_finish(listing.table);
    if (status == STATUS_OK && call->json)
        fputs(listing.count > 0 ? "\n]}\n" : "]}\n", stdout);
    else if (status == STATUS_OK && listing.count == 0)
        print_line(stdout, "No slots are in use.");
    return status;
}

const struct command slots_command = {
    .name = "slots",
    .summary = "List a pool's slots that are in use, with their holders",
    .parameters = {{"POOL", VALUE_TEXT, .key = "pool", .required = true,
                    .help = "a pool's name, as in \"poolctl stats\""}},
    .examples = {{"slots frames", "who holds each slot?"}},
    .method = "slots",
    .run = run,
};
