/* Reads [channel NAME]. Every key has a default, so an empty section is a whole channel. */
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
    struct channel_config *channels = config_reader_add_section(
        reader, config->channels, &config->channel_count, sizeof *channels);
    if (!channels)
        return false;
    config->channels = channels;
    struct channel_config *channel = reader->object;
    channel->settings.depth = CONFIG_DEPTH_DEFAULT;
    reader->object = &channel->settings;
    return true;
}

const struct section_type channel_section = {
    .word = "channel",
    .table = &(const struct key_table){keys, CHANNEL_KEY_COUNT},
    .limit = LIMIT_CHANNELS,
    .open = open_channel,
};
