#include "agent/format/firefox_tables.h"

#include "agent/base/id_pair.h"

#define NO_STACK G_MAXUINT

// Each hash table gives the index of a row, plus one.
struct firefox_tables {
	const struct profile *profile;
	json_t *strings;
	json_t *functions;
	json_t *frames;
	json_t *stacks;
	GHashTable *string_ids;
	GHashTable *function_ids;
	GHashTable *frame_ids; // by location and category
	GHashTable *stack_ids; // by node and category
	GArray *frame_categories;
	GArray *missing; // nodes that have no row yet
};

json_t *firefox_table_new(const char *const *names)
{
	json_t *table = json_object();

	for (; *names; names++)
		json_object_set_new(table, *names, json_array());
	json_object_set_new(table, "length", json_integer(0));
	return table;
}

guint firefox_table_add(json_t *table, json_t *row)
{
	json_t *length = json_object_get(table, "length");
	const json_int_t index = json_integer_value(length);
	void *column = json_object_iter(table);

	// Jansson keeps an object's keys in the order that they came in.
	for (size_t i = 0; i < json_array_size(row); i++) {
		json_array_append(json_object_iter_value(column), json_array_get(row, i));
		column = json_object_iter_next(table, column);
	}
	json_decref(row);
	json_integer_set(length, index + 1);
	return (guint)index;
}

struct firefox_tables *firefox_tables_new(const struct profile *profile)
{
	static const char *const functions[] = { "name",	 "fileName", "lineNumber",
						 "columnNumber", "isJS",     "relevantForJS",
						 "resource",	 NULL };
	static const char *const frames[] = {
		"func",		 "line",	   "column",	  "category",
		"subcategory",	 "address",	   "inlineDepth", "nativeSymbol",
		"innerWindowID", "implementation", NULL
	};
	static const char *const stacks[] = { "frame", "prefix", "category", "subcategory", NULL };
	struct firefox_tables *tables = g_new(struct firefox_tables, 1);

	*tables = (struct firefox_tables){
		.profile = profile,
		.strings = json_array(),
		.functions = firefox_table_new(functions),
		.frames = firefox_table_new(frames),
		.stacks = firefox_table_new(stacks),
		.string_ids = g_hash_table_new(g_str_hash, g_str_equal),
		.function_ids = g_hash_table_new(NULL, NULL),
		.frame_ids = g_hash_table_new(id_pair_hash, NULL),
		.stack_ids = g_hash_table_new(id_pair_hash, NULL),
		.frame_categories = g_array_new(false, false, sizeof(int)),
		.missing = g_array_new(false, false, sizeof(uint32_t)),
	};
	return tables;
}

void firefox_tables_finish(struct firefox_tables *tables, json_t *thread)
{
	static const char *const resources[] = { "lib", "name", "host", "type", NULL };
	static const char *const symbols[] = { "libIndex", "address", "name", "functionSize",
					       NULL };

	json_object_set_new(thread, "stringArray", tables->strings);
	json_object_set_new(thread, "funcTable", tables->functions);
	json_object_set_new(thread, "frameTable", tables->frames);
	json_object_set_new(thread, "stackTable", tables->stacks);
	json_object_set_new(thread, "resourceTable", firefox_table_new(resources));
	json_object_set_new(thread, "nativeSymbols", firefox_table_new(symbols));
	g_hash_table_unref(tables->string_ids);
	g_hash_table_unref(tables->function_ids);
	g_hash_table_unref(tables->frame_ids);
	g_hash_table_unref(tables->stack_ids);
	g_array_unref(tables->frame_categories);
	g_array_unref(tables->missing);
	g_free(tables);
}

static bool find(GHashTable *ids, const void *key, guint *index)
{
	const guint found = GPOINTER_TO_UINT(g_hash_table_lookup(ids, key));

	if (found)
		*index = found - 1;
	return found;
}

static guint remember(GHashTable *ids, const void *key, guint index)
{
	g_hash_table_insert(ids, (void *)key, GUINT_TO_POINTER(index + 1));
	return index;
}

json_t *firefox_tables_string(struct firefox_tables *tables, const char *text)
{
	guint index;

	if (!find(tables->string_ids, text, &index)) {
		json_t *string = json_string(text);

		index = remember(tables->string_ids, json_string_value(string),
				 json_array_size(tables->strings));
		json_array_append_new(tables->strings, string);
	}
	return json_integer(index);
}

static json_t *line_or_null(int32_t line)
{
	return line > 0 ? json_integer(line) : json_null();
}

static guint function_index(struct firefox_tables *tables, const struct profile_function *function)
{
	const char *file = *function->file ? function->file : function->object;
	guint index;

	if (find(tables->function_ids, function, &index))
		return index;

	// Ruby stands in for JavaScript, so that the viewer's filter can hide native frames.
	json_t *row = json_pack("[o o? o n b b i]", firefox_tables_string(tables, function->name),
				file ? firefox_tables_string(tables, file) : NULL,
				line_or_null(function->first_line), !function->object, false, -1);

	return remember(tables->function_ids, function, firefox_table_add(tables->functions, row));
}

static guint frame_index(struct firefox_tables *tables, uint32_t id, enum firefox_category category)
{
	const struct profile_location *location = profile_location(tables->profile, id);
	const struct profile_function *function =
		profile_function(tables->profile, location->function);
	guint index;

	if (find(tables->frame_ids, id_pair(id, category), &index))
		return index;

	const int shown = category == FIREFOX_BY_ORIGIN ? (int)origin_of(function) : (int)category;
	json_t *row = json_pack("[i o n i i i i n n n]", function_index(tables, function),
				line_or_null(location->line), shown, 0, -1, 0);

	g_array_append_val(tables->frame_categories, shown);
	return remember(tables->frame_ids, id_pair(id, category),
			firefox_table_add(tables->frames, row));
}

static guint add_stack(struct firefox_tables *tables, guint prefix, uint32_t node,
		       enum firefox_category category)
{
	const guint frame =
		frame_index(tables, profile_node(tables->profile, node)->location, category);
	json_t *row =
		json_pack("[i o? i i]", frame, prefix == NO_STACK ? NULL : json_integer(prefix),
			  g_array_index(tables->frame_categories, int, frame), 0);

	return remember(tables->stack_ids, id_pair(node, category),
			firefox_table_add(tables->stacks, row));
}

json_t *firefox_tables_stack(struct firefox_tables *tables, uint32_t stack,
			     enum firefox_category leaf_category)
{
	GArray *missing = g_array_set_size(tables->missing, 0);
	guint index = NO_STACK;

	if (stack == PROFILE_ROOT)
		return json_null();
	if (find(tables->stack_ids, id_pair(stack, leaf_category), &index))
		return json_integer(index);

	for (uint32_t at = profile_node(tables->profile, stack)->parent;
	     at != PROFILE_ROOT && !find(tables->stack_ids, id_pair(at, FIREFOX_BY_ORIGIN), &index);
	     at = profile_node(tables->profile, at)->parent)
		g_array_append_val(missing, at);
	for (guint left = missing->len; left > 0; left--)
		index = add_stack(tables, index, g_array_index(missing, uint32_t, left - 1),
				  FIREFOX_BY_ORIGIN);
	return json_integer(add_stack(tables, index, stack, leaf_category));
}
