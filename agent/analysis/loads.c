#include "agent/analysis/loads.h"

#include <string.h>

#include "agent/analysis/code_origin.h"
#include "agent/analysis/method_name.h"

#define LOADING "[loading]"
#define WRAPPER_FRAMES 8 // at most, between a wrapper and its block
#define DOMINANT_SHARE 0.9

enum role {
	REQUIRES = 1, // Ruby's own `require` or `require_relative`
	LOADS = 2, // Ruby's own `load`
	WRAPS_REQUIRE = 4,
	WRAPS_LOAD = 8,
	IS_FILE = 16,
	IS_BLOCK = 32,
	IS_NATIVE = 64,
	IS_EACH = 128,
};

// The files of one gem that were seen to run under one stack.
struct candidate {
	char *gem;
	char *path; // what the files' paths begin with
	bool has_several_files;
	double weight; // without the files that these load
};

struct loads {
	loads_visitor visit;
	void *context;
	bool ends_at_files;
	const struct profile *source;
	GArray *own_ids; // for each location of `source`, that in `profile` plus one, or 0
	// Its nodes identify the stacks that load, and its samples wait for loads_finish().
	struct profile *profile;
	GArray *roles; // a byte for each location of `profile`
	GHashTable *sites; // by the node of a `require` or `load`, a GArray of struct candidate
	GArray *translated; // the present sample's locations in `profile`
	GArray *changed; // likewise without the wrappers; it is filled from the end
	int64_t compiling_weight;
};

// A stack that is being changed, from the root to the leaf. Positions count from the leaf.
struct rewrite {
	uint32_t *locations;
	uint32_t leaf; // the position of the latest frame
	uint32_t end;
	struct candidate *running; // the innermost file, if no `require` follows it
	bool is_compiling; // the innermost `require` has no file's frame
	uint32_t compiler; // its position
	uint32_t site; // its node
	bool may_repeat; // it is in a block, and so may load several files
};

static const struct profile_kind kind_of_weights = { .value_count = 1,
						     .values = { { "weight", "count" } } };

bool loads_is_file(const struct profile_function *function)
{
	// Code from a cache such as Bootsnap's is named <main>.
	return strcmp(function->name, "<top (required)>") == 0 ||
	       strcmp(function->name, "<main>") == 0 || strcmp(function->name, LOADING) == 0;
}

static uint8_t role_of(const struct profile_function *function)
{
	const char *owned = method_name_enclosing(function->name);
	const char *method = method_name_without_owner(function->name);
	const bool is_kernels = g_str_has_prefix(owned, "Kernel#") ||
				g_str_has_prefix(owned, "Kernel.") ||
				g_str_has_prefix(owned, "Object#");
	const bool is_require =
		strcmp(method, "require") == 0 || strcmp(method, "require_relative") == 0;
	const bool is_load = strcmp(method, "load") == 0;

	if (function->object)
		return IS_NATIVE;
	if (strcmp(method, "each") == 0)
		return IS_EACH;
	if (strcmp(function->file, "<cfunc>") == 0)
		return is_kernels ? (is_require ? REQUIRES : 0) | (is_load ? LOADS : 0) : 0;
	if (loads_is_file(function))
		return IS_FILE;

	// The application's require_login may well autoload a class.
	const bool is_foreign = origin_of(function) != ORIGIN_APPLICATION;

	return (owned != function->name ? IS_BLOCK : 0) |
	       (is_require || (is_foreign && strstr(method, "require")) ? WRAPS_REQUIRE : 0) |
	       (is_load && (is_foreign || is_kernels) ? WRAPS_LOAD : 0);
}

bool loads_may_wrap_require(const struct profile_function *function)
{
	return role_of(function) & WRAPS_REQUIRE;
}

static void candidate_clear(void *data)
{
	const struct candidate *candidate = data;

	g_free(candidate->gem);
	g_free(candidate->path);
}

struct loads *loads_new(loads_visitor visit, void *context, bool ends_at_files)
{
	struct loads *loads = g_new(struct loads, 1);

	*loads = (struct loads){
		.visit = visit,
		.context = context,
		.ends_at_files = ends_at_files,
		.own_ids = g_array_new(false, true, sizeof(uint32_t)),
		.profile = profile_new(&kind_of_weights, 1),
		.roles = g_array_new(false, true, sizeof(uint8_t)),
		.sites = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
		.translated = g_array_new(false, false, sizeof(uint32_t)),
		.changed = g_array_sized_new(false, false, sizeof(uint32_t), 1), // never NULL
	};
	return loads;
}

void loads_free(struct loads *loads)
{
	if (!loads)
		return;
	g_array_unref(loads->own_ids);
	profile_free(loads->profile);
	g_array_unref(loads->roles);
	g_hash_table_unref(loads->sites);
	g_array_unref(loads->translated);
	g_array_unref(loads->changed);
	g_free(loads);
}

const struct profile *loads_profile(const struct loads *loads)
{
	return loads->profile;
}

void loads_set_profile(struct loads *loads, const struct profile *profile)
{
	loads->source = profile;
	g_array_set_size(loads->own_ids, 0);
}

// Only stacks are limited: there are no more locations than the sources have, and one for each
// site.
static uint32_t locate(struct loads *loads, const struct profile_function *function, int32_t line)
{
	loads->profile->max_entries = PROFILE_FULL - 1;

	const uint32_t id = profile_locate(loads->profile, function, line);

	loads->profile->max_entries = PROFILE_MAX_ENTRIES;
	if (id == loads->roles->len) {
		const uint8_t role = role_of(function);

		g_array_append_val(loads->roles, role);
	}
	return id;
}

static uint8_t role_at(const struct loads *loads, uint32_t location)
{
	return g_array_index(loads->roles, uint8_t, location);
}

// The position of the method whose block is the latest frame, or else of that block.
static uint32_t find_method_of_block(const struct loads *loads, const struct rewrite *stack)
{
	const char *method = method_name_enclosing(
		profile_function_of(loads->profile, stack->locations[stack->leaf])->name);

	for (uint32_t at = stack->leaf + 1; at < MIN(stack->end, stack->leaf + WRAPPER_FRAMES);
	     at++)
		if (strcmp(profile_function_of(loads->profile, stack->locations[at])->name,
			   method) == 0)
			return at;
	return stack->leaf;
}

static void drop_wrappers(const struct loads *loads, struct rewrite *stack, uint8_t wraps)
{
	while (stack->leaf < stack->end) {
		const uint8_t role = role_at(loads, stack->locations[stack->leaf]);

		if (!(role & (wraps | IS_NATIVE)))
			return;
		stack->leaf =
			(role & IS_BLOCK ? find_method_of_block(loads, stack) : stack->leaf) + 1;
	}
}

// Notes that `file` ran under the stack `site`.
static struct candidate *note_file(struct loads *loads, uint32_t site,
				   const struct profile_function *file)
{
	GArray *candidates = g_hash_table_lookup(loads->sites, GUINT_TO_POINTER(site));

	if (!candidates) {
		candidates = g_array_new(false, false, sizeof(struct candidate));
		g_array_set_clear_func(candidates, candidate_clear);
		g_hash_table_insert(loads->sites, GUINT_TO_POINTER(site), candidates);
	}
	if (candidates->len == 1 &&
	    strcmp(g_array_index(candidates, struct candidate, 0).path, file->file) == 0)
		return &g_array_index(candidates, struct candidate, 0);

	g_autofree char *gem = origin_owner(file);

	for (guint i = 0; i < candidates->len; i++) {
		struct candidate *candidate = &g_array_index(candidates, struct candidate, i);
		size_t shared = 0;

		if (strcmp(candidate->gem, gem) != 0)
			continue;
		while (candidate->path[shared] && candidate->path[shared] == file->file[shared])
			shared++;
		candidate->has_several_files |= candidate->path[shared] != file->file[shared];
		candidate->path[shared] = '\0';
		return candidate;
	}

	const struct candidate added = { g_steal_pointer(&gem), g_strdup(file->file), false, 0 };

	g_array_append_val(candidates, added);
	return &g_array_index(candidates, struct candidate, candidates->len - 1);
}

// The file that the `require` at position `at` of `sample` is running, or NULL.
static const struct profile_function *file_under(const struct loads *loads,
						 const struct stack_sample *sample, uint32_t at)
{
	while (at && role_at(loads, sample->locations[at - 1]) & IS_NATIVE)
		at--;
	return at && role_at(loads, sample->locations[at - 1]) & IS_FILE
		       ? profile_function_of(loads->profile, sample->locations[at - 1])
		       : NULL;
}

static struct rewrite rewrite(struct loads *loads, const struct stack_sample *sample)
{
	g_array_set_size(loads->changed, sample->depth);

	struct rewrite stack = { .locations = (uint32_t *)loads->changed->data,
				 .leaf = sample->depth,
				 .end = sample->depth,
				 .site = PROFILE_ROOT };
	uint32_t pushed = sample->depth; // the position of the frame whose node is `stack.site`
	bool is_in_block = false;

	for (uint32_t at = sample->depth; at-- > 0;) {
		const uint8_t role = role_at(loads, sample->locations[at]);

		if (role & (REQUIRES | LOADS)) {
			const struct profile_function *file = file_under(loads, sample, at);

			while (pushed > at)
				stack.site = profile_push_location(loads->profile, stack.site,
								   sample->locations[--pushed]);
			drop_wrappers(loads, &stack, role & LOADS ? WRAPS_LOAD : WRAPS_REQUIRE);
			stack.running = file && stack.site != PROFILE_FULL
						? note_file(loads, stack.site, file)
						: NULL;
			stack.is_compiling = !file;
			stack.compiler = stack.leaf - 1;
			stack.may_repeat = is_in_block;
			if (file)
				continue;
		}
		// A wrapper's block runs once, unless it is in a loop, as Bundler.require's is.
		if (role & IS_FILE)
			is_in_block = false;
		else if (role & IS_EACH || (role & IS_BLOCK && !(role & WRAPS_REQUIRE)))
			is_in_block = true;
		stack.locations[--stack.leaf] = sample->locations[at];
	}
	return stack;
}

static void visit(const struct loads *loads, const struct rewrite *stack, int64_t weight)
{
	loads->visit(loads->context,
		     &(struct stack_sample){ .locations = stack->locations + stack->leaf,
					     .depth = stack->end - stack->leaf,
					     .values = { weight },
					     .weight = weight });
}

static uint32_t own_id(struct loads *loads, uint32_t id)
{
	uint32_t *own = &g_array_index(loads->own_ids, uint32_t, id);

	if (!*own)
		*own = 1 + locate(loads, profile_function_of(loads->source, id),
				  profile_location(loads->source, id)->line);
	return *own - 1;
}

void loads_pass(struct loads *loads, const struct stack_sample *sample)
{
	uint32_t leaf = 0;

	g_array_set_size(loads->own_ids, loads->source->locations->len);
	while (loads->ends_at_files && leaf < sample->depth &&
	       !(role_at(loads, own_id(loads, sample->locations[leaf])) &
		 (IS_FILE | REQUIRES | LOADS)))
		leaf++;
	g_array_set_size(loads->translated, sample->depth - leaf);
	for (uint32_t i = leaf; i < sample->depth; i++)
		g_array_index(loads->translated, uint32_t, i - leaf) =
			own_id(loads, sample->locations[i]);

	const struct stack_sample own = { .locations = (uint32_t *)loads->translated->data,
					  .depth = loads->translated->len,
					  .values = { sample->weight } };
	const struct rewrite stack = rewrite(loads, &own);

	if (stack.running)
		stack.running->weight += ABS((double)sample->weight);
	if (stack.is_compiling)
		loads->compiling_weight += sample->weight;
	if (!stack.is_compiling || !profile_add_stack(loads->profile, &own))
		visit(loads, &stack, sample->weight);
}

// The file or folder that a site's compiling is for, for the caller to free. It is empty if the
// site loads the files of several gems, and none of them took nearly all the time.
static char *choose_path(const GArray *candidates, bool may_repeat)
{
	const struct candidate *all = (const struct candidate *)candidates->data;
	const struct candidate *best = all;
	double sum = 0;

	for (guint i = 0; i < candidates->len; i++) {
		sum += all[i].weight;
		if (all[i].weight > best->weight)
			best = &all[i];
	}
	if (candidates->len > 1 && best->weight <= DOMINANT_SHARE * sum)
		return g_strdup("");

	const char *last_slash = strrchr(best->path, '/');

	if (!best->has_several_files && !may_repeat)
		return g_strdup(best->path);
	return last_slash ? g_strndup(best->path, last_slash + 1 - best->path) : g_strdup("./");
}

// With no file seen, the sample stays with the line that asked, which is mostly in the same gem.
static void visit_compiling(void *context, const struct stack_sample *sample)
{
	struct loads *loads = context;
	const struct rewrite stack = rewrite(loads, sample);
	const GArray *candidates = g_hash_table_lookup(loads->sites, GUINT_TO_POINTER(stack.site));

	if (candidates) {
		g_autofree char *path = choose_path(candidates, stack.may_repeat);
		g_autoptr(interned_t) name = interned_new(LOADING);
		g_autoptr(interned_t) file = interned_new(path);

		stack.locations[stack.compiler] =
			locate(loads, &(struct profile_function){ .name = name, .file = file }, 0);
	}
	visit(loads, &stack, sample->weight);
}

int64_t loads_finish(struct loads *loads)
{
	profile_each_stack(loads->profile, visit_compiling, loads);
	return loads->compiling_weight;
}
