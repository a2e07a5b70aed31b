// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The frameworks whose methods give a label to everything that they call. To add one, add a row to
// FRAMEWORK_METHODS, a line to docs/labels.md, and a test on the real gem.
#pragma once

#include "bpf/labels/rule.h"

#define ACTIVE_JOB_RULE                                                                            \
	.key = "job", .parts = { PATH(SELF, CLASS_NAME) }, .call = SELF, .replaces_own = true

#define GRAPE_RULE                                                                                 \
	.key = "endpoint", .separator = " ", .call = ONLY_ARGUMENT,                                \
	.parts = { PATH(SELF, IVAR("@request_method")),                                            \
		   PATH(SELF, IVAR("@pattern"), IVAR("@origin")) }

#define DELAYED_METHOD_RULE                                                                        \
	.key = "job", .separator = "#", .call = SELF,                                              \
	.parts = { PATH(SELF, IVAR("@object"), CLASS_NAME), PATH(SELF, IVAR("@method_name")) }

// ROW(the class or module that defines the method, the method, the fields of its struct
// label_rule). The method is written in Ruby. Names have at most 31 bytes. A path must lead to a
// name from the application's code, and never to what a client has sent.
#define FRAMEWORK_METHODS(ROW)                                                                     \
	ROW("Rbloupe", "with_labels", .call = LAST_LOCAL, .has_pairs = true)                       \
	ROW("AbstractController::Base", "process", .key = "endpoint", .separator = "#",            \
	    .parts = { PATH(SELF, CLASS_NAME), { .start = FIRST_ARGUMENT } }, .call = SELF,        \
	    .replaces_own = true, .is_action = true)                                               \
	ROW("ActionMailer::Base", "process", .hides_action = true)                                 \
	ROW("Sinatra::Base", "route_eval", .key = "endpoint", .separator = " ", .call = SELF,      \
	    .parts = { PATH(SELF, CLASS_NAME_IF_ANY),                                              \
		       PATH(SELF, IVAR("@env"), KEY("sinatra.route")) })                           \
	ROW("Grape::Router::Route", "call", GRAPE_RULE)                                            \
	ROW("Grape::Router::Route", "exec", GRAPE_RULE) /* its name before Grape 3.1 */            \
	ROW("ActiveJob::Execution", "perform_now", ACTIVE_JOB_RULE)                                \
	ROW("ActiveJob::Instrumentation", "perform_now", ACTIVE_JOB_RULE)                          \
	ROW("ActiveJob::Logging", "perform_now", ACTIVE_JOB_RULE)                                  \
	ROW("Sidekiq::Processor", "execute_job", .key = "job", .call = FIRST_ARGUMENT,             \
	    .parts = { PATH(FIRST_ARGUMENT, CLASS_NAME) }, .replaces_own = true)                   \
	ROW("Resque::Job", "perform", .key = "job", .call = SELF,                                  \
	    .parts = { PATH(SELF, IVAR("@payload_class"), CLASS_NAME) })                           \
	ROW("Delayed::Backend::Base", "invoke_job", .key = "job", .call = SELF,                    \
	    .parts = { PATH(SELF, IVAR("@payload_object"), CLASS_NAME) })                          \
	ROW("Delayed::PerformableMethod", "perform", DELAYED_METHOD_RULE)                          \
	ROW("Delayed::PerformableMailer", "perform", DELAYED_METHOD_RULE)                          \
	ROW("RSpec::Core::Example", "run", .key = "test", .separator = " # ", .call = SELF,        \
	    .parts = { PATH(SELF, IVAR("@metadata"), KEY("location")),                             \
		       PATH(SELF, IVAR("@metadata"), KEY("full_description")) })                   \
	ROW("Minitest::Test", "run", .key = "test", .separator = "#", .call = SELF,                \
	    .parts = { PATH(SELF, CLASS_NAME_IF_ANY), PATH(SELF, IVAR("@NAME")) })

// Classes that give no `job` label: they only run a job whose own frames name it.
#define FRAMEWORK_JOB_WRAPPERS                                                                     \
	"Sidekiq::ActiveJob::Wrapper", "ActiveJob::QueueAdapters::SidekiqAdapter::JobWrapper",     \
		"ActiveJob::QueueAdapters::ResqueAdapter::JobWrapper",                             \
		"ActiveJob::QueueAdapters::DelayedJobAdapter::JobWrapper",                         \
		"Delayed::PerformableMethod", "Delayed::PerformableMailer"

// A rule's number is that of its row, from 1. A frame with no rule has 0.
#define LABEL_RULE_BITS 5
#define LABEL_RULE_MASK ((1ULL << LABEL_RULE_BITS) - 1)

#define RULE_OF_ROW(owner, method, ...) { __VA_ARGS__ },
static const struct label_rule label_rules[] = { FRAMEWORK_METHODS(RULE_OF_ROW) };
#define LABEL_RULES (sizeof(label_rules) / sizeof(label_rules[0]))

_Static_assert(LABEL_RULES <= LABEL_RULE_MASK, "raise LABEL_RULE_BITS");
