#include "client/ctl/messages/heartbeat.h"

#include "client/ctl/output/print.h"
#include "client/ctl/requests/daemon.h"
#include "proto/base/clock.h"

#define PERIOD_MS 1000

static struct strbuf loss;

int heartbeat_is_lost(void *client)
{
    static int64_t due;
    if (due && clock_ms() < due)
        return 0;
    int error = due ? poold_request_run(client, poold_request_new("ping"), 0, NULL) : 0;
    if (error == POOLD_E_DISCONNECTED || error == POOLD_E_RESTARTED)
        loss = strbuf_of("%s", poold_last_error());
    else
        due = clock_ms() + PERIOD_MS;
    return *loss.text;
}

int heartbeat_report_error(int error)
{
    if (!error || !*loss.text)
        return daemon_report_error(error);
    print_error("%s", loss.text);
    return STATUS_NO_DAEMON;
}
