# `make` builds the tools in build/bin and installs nothing. README.md lists the other targets.

VERSION := 0.1.0
BUILD ?= build
CFLAGS ?= -O2 -g
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)
PKG_CONFIG ?= pkg-config

PACKAGES := libcurl libcrypto libzstd jansson libpcre2-8 libutf8proc libxxhash libmicrohttpd libedit
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wundef -Wvla -Wpointer-arith
# No contraction: a product must round the same wherever the compiler happens to inline it.
ALL_CFLAGS := -std=gnu11 -D_GNU_SOURCE -DGK_VERSION='"$(VERSION)"' -Ilib -pthread -ffp-contract=off $(WARNINGS) \
	$(shell $(PKG_CONFIG) --silence-errors --cflags $(PACKAGES) | sed 's/-I/-isystem /g') \
	$(if $(WERROR),-Werror) $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all) $(CPPFLAGS) $(CFLAGS)
LIBS := -Wl,--as-needed $(shell $(PKG_CONFIG) --silence-errors --libs $(PACKAGES)) -lm

.DEFAULT_GOAL := all
include lib/kernel/kernel.mk

LIBRARY := $(BUILD)/libggufkit.a
LIB_SOURCES := $(filter-out $(KERNEL_ISA_SOURCES),$(wildcard lib/*/*.c lib/*/*/*.c))
LIB_OBJECTS := $(LIB_SOURCES:%.c=$(BUILD)/obj/%.o) $(KERNEL_ISA_OBJECTS)
TOOLS := $(notdir $(patsubst %/,%,$(wildcard cmd/*/)))
PROGRAMS := $(TOOLS:%=$(BUILD)/bin/%)
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/*.c))
DRIVERS := $(patsubst tests/drivers/%.c,$(BUILD)/drivers/%,$(wildcard tests/drivers/*.c))
LINK = mkdir -p $(@D) && $(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)
objects_in = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)/*.c))

.PHONY: all test-programs clean
.SECONDARY:
.SECONDEXPANSION:

all: $(LIBRARY) $(PROGRAMS)

test-programs: all $(UNIT_TESTS) $(DRIVERS)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

$(LIBRARY): $(LIB_OBJECTS)
	rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/bin/%: $$(call objects_in,cmd/%) $(LIBRARY)
	$(LINK)

$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(LIBRARY)
	$(LINK)

$(BUILD)/drivers/%: $(BUILD)/obj/tests/drivers/%.o $(LIBRARY)
	$(LINK)

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
