BUILD ?= build
CFLAGS ?= -O2 -g
MSGPACK := $(shell pkg-config --exists msgpack-c && echo msgpack-c || echo msgpack)
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla
ALL_CFLAGS := -std=c11 -D_GNU_SOURCE -I. -Iclient/include -fPIC -pthread $(WARNINGS) $(CFLAGS)

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)))
PROTO := $(call objects,proto/*.c)

all: $(BUILD)/poold $(BUILD)/libpoolclient.so $(BUILD)/poolctl

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/poold: $(call objects,daemon/*.c daemon/*/*.c) $(PROTO)
	$(CC) $(ALL_CFLAGS) $^ -o $@ $(shell pkg-config --libs libuv $(MSGPACK))

$(BUILD)/libpoolclient.so: $(call objects,client/src/*.c) $(PROTO)
	$(CC) $(ALL_CFLAGS) -shared -Wl,-soname,libpoolclient.so.1,-z,nodelete,-z,defs \
		-Wl,--version-script=client/src/poolclient.map $^ -o $@.1 $(shell pkg-config --libs $(MSGPACK))
	ln -sf libpoolclient.so.1 $@

$(BUILD)/poolctl: $(call objects,client/ctl/*.c) $(BUILD)/libpoolclient.so
	$(CC) $(ALL_CFLAGS) $^ -o $@ -Wl,-rpath,'$$ORIGIN' $(shell pkg-config --libs jansson libdw)

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
