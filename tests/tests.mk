# Tests, linters and the benchmark.
SANITIZE := -O1 -gline-tables-only -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
TEST_FLAGS = $(AGENT_FLAGS) -DWORKLOADS='"$(CURDIR)/tests/workloads"'

SANITIZED := $(patsubst %.c,$(BUILD)/sanitized/%.o,$(PROTO_SOURCES) $(wildcard tests/unit/*image.c) \
	$(filter-out agent/cli/% agent/top/%,$(AGENT_SOURCES)))
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*_test.c))
FUZZERS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fuzz/*.c))
BENCH_PROGRAMS := $(addprefix $(BUILD)/tests/bench/,history replay upload_load writers)

STRICT_BUILD = $(BUILD)/strict
C_FILES = $(shell find agent bpf deploy tests tools -name '*.[ch]')
SHELL_FILES = $(shell grep -rlE '^.!/.*\b(ba)?sh\b|^. shellcheck shell=' .ci deploy tests tools)
TIDIED = $(patsubst %,tidy/%,$(AGENT_SOURCES) $(MANUAL_SOURCES) $(wildcard tests/unit/*.c tests/fuzz/*.c tests/bench/*.c \
	deploy/standalone/*.c))

.PHONY: test test-full test-programs bench lint lint-types strict
.SECONDARY: $(SANITIZED) $(patsubst $(BUILD)/%,$(BUILD)/sanitized/%.o,$(UNIT_TESTS) $(FUZZERS))
-include $(wildcard $(BUILD)/sanitized/*/*/*.d)

$(BUILD)/sanitized/%.o: %.c $(GENERATED) Makefile
	@mkdir -p $(@D)
	$(call show,CC) $(CLANG) $(TEST_FLAGS) $(SANITIZE) -MMD -MP -c $< -o $@

$(BUILD)/tests/unit/%: $(BUILD)/sanitized/tests/unit/%.o $(SANITIZED)
	@mkdir -p $(@D)
	$(call show,LINK) $(CLANG) $(SANITIZE) $^ $(LIBRARIES) -lcmocka -o $@

$(BUILD)/tests/fuzz/%: $(BUILD)/sanitized/tests/fuzz/%.o $(SANITIZED)
	@mkdir -p $(@D)
	$(call show,LINK) $(CLANG) $(SANITIZE) -fsanitize=fuzzer $^ $(LIBRARIES) -o $@

$(BENCH_PROGRAMS): $(BUILD)/%: $(BUILD)/objects/%.o $(filter-out %/cli/main.o,$(OBJECTS))
	@mkdir -p $(@D)
	$(call show,LINK) $(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBRARIES) -o $@

# For the soak test.
$(BUILD)/sanitized/rbloupe: $(patsubst %.c,$(BUILD)/sanitized/%.o,$(AGENT_SOURCES) $(PROTO_SOURCES))
	$(call show,LINK) $(CLANG) $(SANITIZE) $^ $(LIBRARIES) -o $@

test-programs: all $(UNIT_TESTS)

# TESTS narrows the run, as in TESTS="tests/integration/gc_test.rb -n /3.4.8/".
test:
	deploy/install-packages build test
	$(MAKE) $(PARALLEL) test-programs
	$(AS_ROOT) $(foreach name,CI TEST_ALL_RUBIES TEST_BUSY_LOCK TEST_WORKERS,$(if $($(name)),"$(name)=$($(name))")) \
		$(SYSTEM_RUBY) tests/run $(TESTS)

test-full:
	deploy/install-packages build dist test test-full arm64
	$(MAKE) $(PARALLEL) test-programs $(FUZZERS) $(BENCH_PROGRAMS) $(BUILD)/sanitized/rbloupe
	$(AS_ROOT) TEST_ALL_RUBIES=1 $(SYSTEM_RUBY) tests/run tests/integration tests/full

# PARTS narrows the run, as in PARTS="bpf-time memory".
bench:
	deploy/install-packages build test
	$(MAKE) $(PARALLEL) all $(BENCH_PROGRAMS)
	$(AS_ROOT) RBLOUPE=$(abspath $(BUILD)/rbloupe) BPFTOOL=$(BPFTOOL) $(SYSTEM_RUBY) tests/bench/run $(PARTS)

lint:
	clang-format --dry-run --Werror $(C_FILES)
	shellcheck -x $(SHELL_FILES)
	rubocop --format quiet
	$(SYSTEM_RUBY) tools/steep/check
	NODE_PATH=/usr/share/nodejs eslint --format unix agent/format/page agent/format/history_page
	$(MAKE) $(PARALLEL) lint-types $(TIDIED)

lint-types: $(GENERATED) strict
	clang-tidy --quiet bpf/*.bpf.c -- $(BPF_FLAGS)

strict:
	$(MAKE) BUILD=$(STRICT_BUILD) WARNINGS="$(WARNINGS) -Werror" all

# With every charset's table, this file alone takes clang-tidy a minute.
tidy/deploy/standalone/charsets.c: TIDY_FLAGS = -iquote $(BUILD)/one-charset
tidy/deploy/standalone/charsets.c: $(BUILD)/one-charset/charsets.inc

$(BUILD)/one-charset/charsets.inc: deploy/standalone/charsets.rb
	@mkdir -p $(@D)
	$(call show,GEN) $(SYSTEM_RUBY) $< ISO-8859-1 > $@

tidy/%: $(GENERATED)
	@CLANG=$(CLANG) tools/tidy $* $(AGENT_FLAGS) $(TIDY_FLAGS) -DWORKLOADS='"tests/workloads"' -fno-caret-diagnostics
