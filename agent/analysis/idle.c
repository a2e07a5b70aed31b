#include "agent/analysis/idle.h"

#include "agent/profile/labels.h"
#include "agent/profile/requests.h"

// Past this many frames, undecided samples count as busy.
#define MAX_UNDECIDED_NODES (1U << 19)

enum frame_role {
	ROLE_KNOWN = 1, // the location has been looked at
	ROLE_WORK = 2,
	ROLE_SERVER = 4,
	ROLE_GAP = 8,
	ROLE_SLEEP = 16,
};

// A request, job or test begins in one of these, so its middleware and hooks are inside it too.
static const char *const work_methods[] = {
	"Rails::Engine#call",		"Puma::Configuration::ConfigMiddleware#call",
	"Puma::Request#handle_request", "Puma::Response#handle_request",
	"Sinatra::Wrapper#call",	"Grape::API::Instance#call",
	"Sidekiq::Processor#process",	"Resque::Worker#perform",
	"Delayed::Worker#run",		"RSpec::Core::ExampleGroup.run",
	"Minitest::Test#run",		NULL
};

// A process that runs one of these is a server even while it gets no work, as a master never does.
static const char *const server_methods[] = { "Puma::Launcher#run", "Sidekiq::CLI#run",
					      "Resque::Worker#work", "Delayed::Worker#start",
					      NULL };

// These may hide a method of `work_methods`.
static const char *const gap_markers[] = { "[missed]", "[truncated]", "[unknown]", NULL };

struct idle_rule {
	GHashTable *servers; // a set of process ids
	const struct profile *profile;
	GByteArray *roles; // of its locations

	// For idle_rule_pass(). The locations in `undecided` are those of `profile`.
	struct profile *undecided;
	int64_t idle_weight;
};

struct pass {
	struct idle_rule *rule;
	idle_visitor visit;
	void *context;
	int64_t idle_weight;
	bool *marks; // the next sample's
};

struct idle_rule *idle_rule_new(void)
{
	const struct idle_rule rule = { .servers = g_hash_table_new(NULL, NULL),
					.roles = g_byte_array_new() };

	return g_memdup2(&rule, sizeof(rule));
}

void idle_rule_free(struct idle_rule *rule)
{
	if (!rule)
		return;
	g_hash_table_unref(rule->servers);
	g_byte_array_unref(rule->roles);
	profile_free(rule->undecided);
	g_free(rule);
}

static void use_profile(struct idle_rule *rule, const struct profile *profile)
{
	if (rule->profile != profile)
		g_byte_array_set_size(rule->roles, 0);
	rule->profile = profile;
}

static unsigned int role_of(struct idle_rule *rule, uint32_t location)
{
	while (rule->roles->len <= location)
		g_byte_array_append(rule->roles, &(guint8){ 0 }, 1);
	if (!rule->roles->data[location]) {
		const char *name =
			profile_function(rule->profile,
					 profile_location(rule->profile, location)->function)
				->name;

		rule->roles->data[location] =
			ROLE_KNOWN | (g_strv_contains(work_methods, name) ? ROLE_WORK : 0) |
			(g_strv_contains(server_methods, name) ? ROLE_SERVER : 0) |
			(g_strv_contains(gap_markers, name) ? ROLE_GAP : 0) |
			(g_str_equal(name, "Kernel#sleep") ? ROLE_SLEEP : 0);
	}
	return rule->roles->data[location];
}

static void *process_of(const struct stack_sample *sample)
{
	const struct profile_label *pid = labels_find(sample->labels, sample->label_count, "pid");

	return GSIZE_TO_POINTER(pid ? pid->number : 0);
}

static bool is_of_server(const struct idle_rule *rule, const struct stack_sample *sample)
{
	return g_hash_table_contains(rule->servers, process_of(sample));
}

// Learns whether the sample's process is a server, and says whether the sample is idle if so.
static bool waits_outside_work(struct idle_rule *rule, const struct stack_sample *sample)
{
	const char *state = labels_text(sample->labels, sample->label_count, "state");
	unsigned int roles = 0;

	if (!state)
		return false;
	for (const char *const *key = request_name_keys; *key; key++)
		if (labels_find(sample->labels, sample->label_count, *key))
			roles = ROLE_WORK;
	for (uint32_t i = 0; i < sample->depth && !(roles & ROLE_WORK); i++)
		roles |= role_of(rule, sample->locations[i]);
	if (roles & (ROLE_WORK | ROLE_SERVER))
		g_hash_table_add(rule->servers, process_of(sample));
	if (roles & (ROLE_WORK | ROLE_GAP))
		return false;
	// Nobody waits for a reaper that is late to wake. Clients do wait for an acceptor.
	return roles & ROLE_SLEEP ? !g_str_equal(state, "running") : g_str_equal(state, "blocked");
}

static void learn(void *rule, const struct stack_sample *sample)
{
	waits_outside_work(rule, sample);
}

void idle_rule_learn(struct idle_rule *rule, const struct profile *profile)
{
	use_profile(rule, profile);
	if (profile->kind->measures_time && !profile->kind->is_cpu_time)
		profile_each_stack(profile, learn, rule);
}

static void sort_out(void *context, const struct stack_sample *sample)
{
	struct pass *pass = context;
	const bool is_idle =
		is_of_server(pass->rule, sample) && waits_outside_work(pass->rule, sample);

	if (pass->marks)
		*pass->marks++ = is_idle;
	else if (is_idle)
		pass->idle_weight += ABS(sample->weight);
	else
		pass->visit(pass->context, sample);
}

int64_t idle_rule_each_busy(struct idle_rule *rule, const struct profile *profile,
			    idle_visitor visit, void *context)
{
	struct pass pass = { .rule = rule, .visit = visit, .context = context };

	use_profile(rule, profile);
	profile_each_stack(profile, sort_out, &pass);
	return pass.idle_weight;
}

bool *idle_rule_mark(struct idle_rule *rule, const struct profile *profile)
{
	bool *marks = g_new0(bool, profile->samples->len + 1);

	use_profile(rule, profile);
	if (g_hash_table_size(rule->servers))
		profile_each_stack(profile, sort_out,
				   &(struct pass){ .rule = rule, .marks = marks });
	return marks;
}

static bool put_off(struct idle_rule *rule, const struct stack_sample *sample)
{
	if (!rule->undecided) {
		rule->undecided = profile_new(rule->profile->kind, 0);
		rule->undecided->max_entries = MAX_UNDECIDED_NODES;
	}
	return profile_add_stack(rule->undecided, sample);
}

void idle_rule_pass(struct idle_rule *rule, const struct profile *profile,
		    const struct stack_sample *sample, idle_visitor visit, void *context)
{
	use_profile(rule, profile);

	const bool may_be_idle = waits_outside_work(rule, sample);

	if (may_be_idle && is_of_server(rule, sample))
		rule->idle_weight += ABS(sample->weight);
	else if (!may_be_idle || !put_off(rule, sample))
		visit(context, sample);
}

int64_t idle_rule_finish(struct idle_rule *rule, idle_visitor visit, void *context)
{
	struct pass pass = { rule, visit, context, rule->idle_weight, NULL };

	if (rule->undecided)
		profile_each_stack(rule->undecided, sort_out, &pass);
	g_clear_pointer(&rule->undecided, profile_free);
	return pass.idle_weight;
}

char *idle_describe(int64_t idle, int64_t busy)
{
	const double percent = 100 * (double)idle / ((double)idle + (double)busy);

	return busy ? g_strdup_printf("%.1f%% of the time is idle and left out", MIN(percent, 99.9))
		    : g_strdup("all of the time is idle and left out");
}
