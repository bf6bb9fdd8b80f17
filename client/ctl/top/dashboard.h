/* Draws the screen of `top` with curses, at whatever size the terminal has now. */
#pragma once

#include "client/ctl/top/watch.h"

struct dashboard {
    bool has_colour;
    int row; /* The next line is drawn here. */ /* x */
    int first_pool; /* The pools are scrolled this far. Drawing brings it into range. */
    int pool_rows;  /* This many pools were drawn. */
};

/* Call this once curses has started. */
void dashboard_init(struct dashboard *dashboard);
void dashboard_draw(struct dashboard *dashboard, const struct watch *watch);
