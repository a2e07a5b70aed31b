// OTLP profiles over HTTP. Our pprof ids are positions plus one, and OTLP's tables begin with a
// zero entry, so each id is already the right index.
#include <string.h>

#include "agent/export/protocol.h"
#include "agent/export/wire_labels.h"
#include "proto/otlp.pb-c.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Otlp__Response, message_free)

#define TRACE_ID_BYTES 16
#define SPAN_ID_BYTES 8

// An arena is an array of all that one request has allocated.
static void *allocate(GPtrArray *arena, size_t count, size_t size)
{
	void *memory = g_malloc0_n(count + 1, size);

	g_ptr_array_add(arena, memory);
	return memory;
}

static void *new_message(GPtrArray *arena, const ProtobufCMessageDescriptor *type)
{
	void *message = allocate(arena, 0, type->sizeof_message);

	protobuf_c_message_init(type, message);
	return message;
}

static void *new_list(GPtrArray *arena, const ProtobufCMessageDescriptor *type, size_t count)
{
	void **list = allocate(arena, count, sizeof(*list));

	for (size_t i = 0; i < count; i++)
		list[i] = new_message(arena, type);
	return list;
}

// Gives a repeated field that many empty messages.
#define FILL(parent, field, type, count)                                                           \
	((parent)->field =                                                                         \
		 new_list(arena, &otlp__##type##__descriptor, (parent)->n_##field = (count)))

static void convert_locations(GPtrArray *arena, const Pprof__Profile *pprof,
			      Otlp__Dictionary *tables)
{
	FILL(tables, locations, location, pprof->n_location + 1);
	for (size_t i = 0; i < pprof->n_location; i++) {
		const Pprof__Location *source = pprof->location[i];
		Otlp__Location *location = tables->locations[i + 1];

		location->mapping = (int32_t)source->mapping_id;
		FILL(location, lines, line, source->n_line);
		for (size_t j = 0; j < source->n_line; j++) {
			location->lines[j]->function = (int32_t)source->line[j]->function_id;
			location->lines[j]->line = source->line[j]->line;
		}
	}
}

static void convert_stacks(GPtrArray *arena, const Pprof__Profile *pprof, Otlp__Dictionary *tables)
{
	FILL(tables, stacks, stack, pprof->n_sample + 1);
	for (size_t i = 0; i < pprof->n_sample; i++) {
		Otlp__Stack *stack = tables->stacks[i + 1];

		stack->n_locations = pprof->sample[i]->n_location_id;
		stack->locations = allocate(arena, stack->n_locations, sizeof(*stack->locations));
		for (size_t j = 0; j < stack->n_locations; j++)
			stack->locations[j] = (int32_t)pprof->sample[i]->location_id[j];
	}
}

// Leaves `id` empty unless the sample has this label.
static void find_id(GPtrArray *arena, const Pprof__Profile *pprof, const Pprof__Sample *sample,
		    const char *key, ProtobufCBinaryData *id)
{
	for (size_t i = 0; i < sample->n_label; i++) {
		const Pprof__Label *label = sample->label[i];

		if ((uint64_t)label->key >= pprof->n_string_table ||
		    (uint64_t)label->str >= pprof->n_string_table ||
		    strcmp(pprof->string_table[label->key], key) != 0)
			continue;

		const uint8_t *digits = (const uint8_t *)pprof->string_table[label->str];

		id->len = strlen((const char *)digits) / 2;
		id->data = allocate(arena, id->len, 1);
		for (size_t j = 0; j < id->len; j++)
			id->data[j] = g_ascii_xdigit_value((char)digits[2 * j]) * 16 +
				      g_ascii_xdigit_value((char)digits[2 * j + 1]);
	}
}

// A sample with a trace and a span gets a link to them.
static void convert_links(GPtrArray *arena, const Pprof__Profile *pprof, Otlp__ScopeProfiles *scope,
			  Otlp__Dictionary *tables)
{
	uint8_t *zeros = allocate(arena, TRACE_ID_BYTES, 1);

	// Some decoders take no id of another length, even here.
	FILL(tables, links, link, pprof->n_sample + 1);
	tables->links[0]->trace_id = (ProtobufCBinaryData){ TRACE_ID_BYTES, zeros };
	tables->links[0]->span_id = (ProtobufCBinaryData){ SPAN_ID_BYTES, zeros };
	tables->n_links = 1;
	for (size_t i = 0; i < pprof->n_sample; i++) {
		Otlp__Link link = OTLP__LINK__INIT;

		find_id(arena, pprof, pprof->sample[i], "trace_id", &link.trace_id);
		find_id(arena, pprof, pprof->sample[i], "span_id", &link.span_id);
		if (link.trace_id.len && link.span_id.len) {
			for (size_t j = 0; j < scope->n_profiles; j++)
				scope->profiles[j]->samples[i]->link = (int32_t)tables->n_links;
			*tables->links[tables->n_links++] = link;
		}
	}
}

static Otlp__Dictionary *dictionary_of(GPtrArray *arena, const Pprof__Profile *pprof)
{
	Otlp__Dictionary *tables = new_message(arena, &otlp__dictionary__descriptor);

	tables->n_strings = pprof->n_string_table;
	tables->strings = pprof->string_table;
	FILL(tables, attributes, unused, 1);
	FILL(tables, mappings, mapping, pprof->n_mapping + 1);
	for (size_t i = 0; i < pprof->n_mapping; i++)
		tables->mappings[i + 1]->filename = (int32_t)pprof->mapping[i]->filename;
	FILL(tables, functions, function, pprof->n_function + 1);
	for (size_t i = 0; i < pprof->n_function; i++) {
		tables->functions[i + 1]->name = (int32_t)pprof->function[i]->name;
		tables->functions[i + 1]->filename = (int32_t)pprof->function[i]->filename;
		tables->functions[i + 1]->start_line = pprof->function[i]->start_line;
	}
	convert_locations(arena, pprof, tables);
	convert_stacks(arena, pprof, tables);
	return tables;
}

static Otlp__ValueType *value_type_of(GPtrArray *arena, const Pprof__ValueType *source)
{
	Otlp__ValueType *type = new_message(arena, &otlp__value_type__descriptor);

	type->type = (int32_t)source->type;
	type->unit = (int32_t)source->unit;
	return type;
}

static bool convert_column(GPtrArray *arena, const Spool__Piece *piece, const Pprof__Profile *pprof,
			   size_t column, Otlp__Profile *profile)
{
	// A receiver may discard a profile whose id it has seen.
	profile->id = (ProtobufCBinaryData){ piece->id.len, allocate(arena, piece->id.len, 1) };
	memcpy(profile->id.data, piece->id.data, piece->id.len);
	profile->id.data[0] ^= column;
	profile->sample_type = value_type_of(arena, pprof->sample_type[column]);
	profile->period_type = value_type_of(arena, pprof->period_type);
	profile->period = pprof->period;
	profile->start_ns = pprof->time_nanos;
	profile->duration_ns = pprof->duration_nanos;
	FILL(profile, samples, sample, pprof->n_sample);
	for (size_t i = 0; i < pprof->n_sample; i++) {
		if (pprof->sample[i]->n_value <= column)
			return false;
		profile->samples[i]->stack = (int32_t)i + 1;
		profile->samples[i]->n_values = 1;
		profile->samples[i]->values = &pprof->sample[i]->value[column];
	}
	return true;
}

// An OTLP profile has one sample type. Receivers know CPU time as a count that has a period. Of
// memory's two types, neither follows from the other.
static bool convert_profiles(GPtrArray *arena, const Spool__Piece *piece,
			     const Pprof__Profile *pprof, Otlp__ScopeProfiles *scope)
{
	const size_t count = strcmp(piece->name, "memory") == 0 ? 2 : 1;

	if (pprof->n_sample_type < count || !pprof->period_type)
		return false;

	const size_t first = strcmp(piece->name, "process_cpu") == 0 ? 0 : pprof->n_sample_type - 1;

	FILL(scope, profiles, profile, count);
	for (size_t i = 0; i < count; i++)
		if (!convert_column(arena, piece, pprof, first - i, scope->profiles[i]))
			return false;
	return true;
}

static bool has_label(const Spool__Piece *piece, const char *name)
{
	for (size_t i = 0; i < piece->n_labels; i++)
		if (strcmp(piece->labels[i]->name, name) == 0)
			return true;
	return false;
}

// A label that has the conventional name already keeps it, as keys must be unique.
static Otlp__Resource *resource_of(GPtrArray *arena, const Spool__Piece *piece)
{
	Otlp__Resource *resource = new_message(arena, &otlp__resource__descriptor);

	FILL(resource, attributes, attribute, piece->n_labels);
	resource->n_attributes = 0;
	for (size_t i = 0; i < piece->n_labels; i++) {
		char *name = piece->labels[i]->name;
		const char *conventional = wire_labels_otlp_name(name);
		const bool is_taken = has_label(piece, conventional);

		// Pyroscope makes a service_name of service.name, and refuses a second.
		if (is_taken && strcmp(name, "service_name") == 0)
			continue;

		Otlp__Attribute *attribute = resource->attributes[resource->n_attributes++];

		attribute->key = is_taken ? name : (char *)conventional;
		attribute->value = new_message(arena, &otlp__value__descriptor);
		attribute->value->text = piece->labels[i]->value;
	}
	return resource;
}

static GBytes *encode(const Spool__Piece *piece)
{
	g_autoptr(Pprof__Profile) pprof = spool_file_unpack_pprof(piece);
	g_autoptr(GPtrArray) arena = g_ptr_array_new_with_free_func(g_free);
	Otlp__Request request = OTLP__REQUEST__INIT;
	Otlp__Scope scope = OTLP__SCOPE__INIT;
	Otlp__ResourceProfiles *of_resource =
		FILL(&request, resource_profiles, resource_profiles, 1)[0];
	Otlp__ScopeProfiles *of_scope = FILL(of_resource, scope_profiles, scope_profiles, 1)[0];

	if (!pprof || !convert_profiles(arena, piece, pprof, of_scope))
		return NULL;
	scope.name = "rbloupe";
	scope.version = RBLOUPE_VERSION;
	of_scope->scope = &scope;
	of_resource->resource = resource_of(arena, piece);
	request.dictionary = dictionary_of(arena, pprof);
	convert_links(arena, pprof, of_scope, request.dictionary);
	return protocol_pack_gzipped(&request.base);
}

static char *find_refusal(const GString *body)
{
	g_autoptr(Otlp__Response) response =
		otlp__response__unpack(NULL, body->len, (const uint8_t *)body->str);

	return response && response->partial_success && response->partial_success->rejected_profiles
		       ? g_strdup(response->partial_success->error_message)
		       : NULL;
}

const struct protocol protocol_otlp = {
	.name = "otlp",
	.route = "/v1development/profiles",
	.headers = { "Content-Type: application/x-protobuf", "Content-Encoding: gzip" },
	.limits = PYROSCOPE_LIMITS, // which is often what stands behind an OTLP receiver
	.sample_labels = KEEPS_TRACE_IDS,
	.piece_gap_ns = PYROSCOPE_PIECE_GAP_NS,
	.encode = encode,
	.find_refusal = find_refusal,
};
