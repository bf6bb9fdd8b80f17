/* [channel NAME]. Every key has a default, so an empty section is a whole channel. */
#include <string.h>

#include "daemon/config/reader.h"
#include "proto/ledger/ledger.h"

static const struct config_key keys[CHANNEL_KEY_COUNT] = {
    {"depth", offsetof(struct channel_settings, depth), KEY_TYPE_COUNT, .min = 1,
     .max = LIMIT_CHANNEL_DEPTH},
    {"mode", offsetof(struct channel_settings, broadcast), KEY_TYPE_CHOICE,
     .choices = {"queue", "broadcast"}},
    {"when_full", offsetof(struct channel_settings, when_full), KEY_TYPE_CHOICE,
     .choices = {"wait", "fail", "drop_oldest"}},
    {"writers", offsetof(struct channel_settings, writers), .type = KEY_TYPE_ACCESS},
    {"readers", offsetof(struct channel_settings, readers), .type = KEY_TYPE_ACCESS},
};

static bool open_channel(struct config_reader *reader)
{
    struct config *config = reader->config;

    for (size_t i = 0; i < config->channel_count; i++)
        if (strcmp(config->channels[i].name, reader->name) == 0)
            return config_reader_refuse_repeat(reader, config->channels[i].line);
    struct channel_config *channels =
        config_reader_extend(reader, config->channels, config->channel_count, sizeof *channels);
    if (!channels)
        return false;
    config->channels = channels;

    struct channel_config *channel = &channels[config->channel_count++];
    memcpy(channel->name, reader->name, sizeof channel->name);
    channel->line = reader->line;
    channel->settings.depth = CONFIG_DEPTH_DEFAULT;
    reader->object = &channel->settings;
    return true;
}

static const struct key_table table = {keys, sizeof keys / sizeof *keys};

const struct section_type channel_section = {
    .word = "channel",
    .table = &table,
    .limit = LIMIT_CHANNELS,
    .open = open_channel,
    .set = config_reader_set_value,
};
