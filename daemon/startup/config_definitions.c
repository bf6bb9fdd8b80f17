#include "daemon/startup/config_definitions.h"

#include <string.h>
#include <unistd.h>

#include "daemon/config/sections.h"
#include "daemon/engine/channel_history.h"
#include "daemon/engine/channel_lifecycle.h"
#include "daemon/engine/channel_mode.h"
#include "daemon/engine/empty_pool.h"
#include "daemon/engine/template_define.h"

static int define_template(const struct template_config *given, struct failure *failure)
{
    struct template_definition definition = {.name = given->name,
                                             .pool = pool_by_name(given->pool),
                                             .fd = -1,
                                             .parts = given->parts,
                                             .part_count = given->part_count,
                                             .replace = true,
                                             .from_file = true};
    if (template_file_append(&definition.fd, given->bytes, given->size, failure) == 0)
        return template_define(&definition, failure);
    if (definition.fd >= 0)
        close(definition.fd);
    return failure->code;
}

static bool is_part_of_run_time_template(const struct config *config, const struct template *part)
{
    list_for_each(struct template, whole, &templates, link)
        for (size_t i = 0; !whole->from_file && i < whole->part_count; i++)
            if (strcmp(whole->parts[i], part->name) == 0 &&
                !config_find_template(config, whole->name))
                return true;
    return false;
}

static void drop_unlisted_templates(const struct config *config)
{
    list_for_each(struct template, template, &templates, link) {
        if (!template->from_file || config_find_template(config, template->name))
            continue;
        if (is_part_of_run_time_template(config, template)) {
            template->from_file = false;
            template_save(template);
        } else {
            template_remove(template);
        }
    }
}

/* Templates without parts are defined first, since a template's parts must exist. */
int config_define_templates(const struct config *config, bool is_restart, struct failure *failure)
{
    drop_unlisted_templates(config);
    for (int with_parts = 0; with_parts < 2; with_parts++) {
        for (size_t i = 0; i < config->template_count; i++) {
            const struct template_config *given = &config->templates[i];
            const struct template *old = is_restart ? template_find(given->name, NULL) : NULL;
            if (!!given->part_count == with_parts && (!old || old->from_file) &&
                define_template(given, failure))
                return config_blame_line(config, given->line, failure);
        }
    }
    return 0;
}

static struct channel *create_for_file(const struct channel_config *config, struct failure *failure)
{
    struct channel wanted = {.settings = config->settings, .creator = NO_USER};
    memcpy(wanted.name, config->name, sizeof wanted.name);
    uint64_t depth = wanted.settings.history > wanted.settings.depth ? wanted.settings.history
                                                                     : wanted.settings.depth;
    return channel_create(&wanted, (uint32_t)depth, NULL, failure);
}

static int set_max_held(struct channel *channel, uint64_t max_held, struct failure *failure)
{
    list_for_each(struct endpoint, endpoint, &channel->endpoints, in_channel)
        if (max_held != SETTING_UNLIMITED && !endpoint->sends && endpoint->layout == 1)
            return fail(
                failure, E_VERSION,
                "channel \"%s\" has a subscriber, %s, whose library is too old for max_held",
                channel->name, client_name(endpoint->client));
    channel->settings.max_held = max_held;
    list_for_each(struct endpoint, endpoint, &channel->endpoints, in_channel)
        if (endpoint_has_own_ring(endpoint))
            endpoint_publish(endpoint);
    return 0;
}

/* A type that the file does not name stays what a client has made it. */
static int apply_channel_settings(struct channel *channel, const struct channel_settings *settings,
                                  struct failure *failure)
{
    char *type = channel->settings.type;
    if (channel_state_mode(channel, (enum channel_mode)settings->mode, false, failure))
        return fail(failure, E_CONFLICT, "channel \"%s\" keeps its mode until it is removed",
                    channel->name);
    if (*settings->type && *type && strcmp(type, settings->type) != 0 && channel->endpoint_count)
        return fail(failure, E_CONFLICT,
                    "channel \"%s\" is in use with the type \"%s\", not \"%s\"", channel->name,
                    type, settings->type);
    if (*settings->type)
        memcpy(type, settings->type, sizeof settings->type);
    if (set_max_held(channel, settings->max_held, failure) ||
        history_set_length(channel, (uint32_t)settings->history, failure))
        return failure->code;
    return channel_set_limits(channel, (uint32_t)settings->depth,
                              (enum when_full)settings->when_full, failure);
}

/* Creates or changes a channel as the file says. A restart applies only the keys that changed. */
static int channel_configure(const struct channel_config *config, bool is_restart,
                             struct failure *failure)
{
    struct channel_settings settings = config->settings;
    struct channel *channel = channel_by_name(config->name);
    if (!channel && !(channel = create_for_file(config, failure)))
        return failure->code;
    if (is_restart && channel->from_file)
        config_keys_carry(channel_section.table, &settings, &channel->settings, channel->in_file);
    config_keys_get(channel_section.table, &config->settings, channel->in_file);
    channel->from_file = true;
    channel->ephemeral = false;
    channel->creator = NO_USER;
    channel->settings.writers = settings.writers;
    channel->settings.readers = settings.readers;
    empty_pool_follow_access(channel);
    int error = apply_channel_settings(channel, &settings, failure);
    channel_save(channel);
    return error;
}

static bool names_channel(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->channel_count; i++)
        if (strcmp(config->channels[i].name, name) == 0)
            return true;
    return false;
}

int config_define_channels(const struct config *config, bool is_restart, struct failure *failure)
{
    int error = 0;
    list_for_each(struct channel, channel, &live_channels, link) {
        if (channel->from_file && !names_channel(config, channel->name)) {
            channel->from_file = false;
            channel_save(channel);
        }
    }
    for (size_t i = 0; i < config->channel_count; i++)
        if (channel_configure(&config->channels[i], is_restart, failure))
            error = config_blame_line(config, config->channels[i].line, failure);
    return error;
}
