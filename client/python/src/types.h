/* The types that only module.c uses: those of client.c, pool.c, channel.c and slot_type.c. */
#pragma once

#include "client/python/src/interpreter.h"

extern PyType_Spec client_spec, pool_spec, template_spec, channel_spec, slot_spec;
