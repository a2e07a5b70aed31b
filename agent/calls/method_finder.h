// Finds a method by its name, through a running Ruby's tables of constants and of methods.
#pragma once

#include "agent/ruby/vm.h"

// In the order of how far the search got.
enum method_status {
	METHOD_NO_CLASS,
	METHOD_UNDEFINED,
	METHOD_IN_RUBY,
	METHOD_INLINED,
	METHOD_IN_C,
};

struct found_method {
	enum method_status status;
	uint64_t definition; // its rb_method_definition_t, if it is in C or has an iseq
	uint64_t twin; // for a module function in C, the definition of the module's own copy; or 0
	uint64_t function; // in C
	int arity; // in C, as for rb_define_method()
	uint32_t local_count; // of its iseq
};

struct method_finder;

// Borrows `vm`. A finder remembers what it has read, and gives up after a second, so use a new one
// for each round of searches.
struct method_finder *method_finder_new(const struct ruby_vm *vm);
void method_finder_free(struct method_finder *finder);

// `name` is "Shop::Cart#add" or "Shop::Cart.find", and may be inherited. Where Ruby code has
// wrapped a C method, with an alias or a prepended module, gives the C method.
struct found_method method_finder_find(struct method_finder *finder, const char *name);

typedef struct method_finder method_finder_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(method_finder_t, method_finder_free)
