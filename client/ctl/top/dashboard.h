/* The screen of `top`, drawn with curses at whatever size the terminal has now. */
#pragma once

#include "client/ctl/top/watch.h"

struct dashboard {
    bool has_colour;
    int row;        /* x */
    int first_pool; /* how far the pools are scrolled; drawing brings it into range */
    int pool_rows;  /* how many were drawn */
};

/* Call once curses has started. */
void dashboard_init(struct dashboard *dashboard);
void dashboard_draw(struct dashboard *dashboard, const struct watch *watch);
