/* Reads [channel NAME]. Every key has a default, so an empty section is a whole channel. */
#include <stdio.h>

#include "daemon/config/name.h"
#include "daemon/config/reader.h"
#include "proto/channel/channel.h"

enum {
    KEY_HISTORY = 5,
    KEY_MAX_HELD,
};

static const struct config_key keys[CHANNEL_KEY_COUNT] = {
    {"depth", offsetof(struct channel_settings, depth), KEY_TYPE_COUNT, .min = 1,
     .max = LIMIT_CHANNEL_DEPTH},
    {"mode", offsetof(struct channel_settings, mode), KEY_TYPE_CHOICE,
     .choices = {"queue", "broadcast", "service"}},
    {"when_full", offsetof(struct channel_settings, when_full), KEY_TYPE_CHOICE,
     .choices = {"wait", "fail", "drop_oldest"}},
    {"writers", offsetof(struct channel_settings, writers), .type = KEY_TYPE_ACCESS},
    {"readers", offsetof(struct channel_settings, readers), .type = KEY_TYPE_ACCESS},
    {"history", offsetof(struct channel_settings, history), KEY_TYPE_COUNT,
     .max = LIMIT_CHANNEL_DEPTH},
    {"max_held", offsetof(struct channel_settings, max_held), KEY_TYPE_COUNT, .unlimited = true,
     .min = 1, .max = LIMIT_REFERENCES},
    {"type", .type = KEY_TYPE_TEXT},
};

static bool open_channel(struct config_reader *reader)
{
    struct config *config = reader->config;
    struct channel_config *channels = config_reader_add_section(
        reader, config->channels, &config->channel_count, sizeof *channels);
    if (!channels)
        return false;
    config->channels = channels;
    struct channel_config *channel = reader->object;
    channel->settings = CHANNEL_SETTINGS_DEFAULT;
    reader->object = &channel->settings;
    return true;
}

static bool set_type(struct config_reader *reader, int key, const struct ini_line *line)
{
    struct channel_settings *settings = reader->object;
    if (!config_reader_check_uncut(reader, key, line) ||
        !name_check_type(line->value, &reader->cause))
        return false;
    snprintf(settings->type, sizeof settings->type, "%s", line->value);
    return true;
}

static bool close_channel(struct config_reader *reader)
{
    const struct channel_settings *settings = reader->object;
    int key = settings->history ? KEY_HISTORY : KEY_MAX_HELD;
    if (settings->mode == MODE_BROADCAST ||
        (!settings->history && settings->max_held == SETTING_UNLIMITED))
        return true;
    reader->error_line = reader->key_lines[key];
    return refuse_with(&reader->cause, "%s is for subscribers, and needs mode = broadcast",
                       keys[key].name);
}

const struct section_type channel_section = {
    .word = "channel",
    .table = &(const struct key_table){keys, CHANNEL_KEY_COUNT},
    .limit = LIMIT_CHANNELS,
    .check_name = name_check_channel,
    .open = open_channel,
    .set_text = set_type,
    .close = close_channel,
};
