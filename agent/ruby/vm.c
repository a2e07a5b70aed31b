#include "agent/ruby/vm.h"

#include "agent/ruby/globals.h"
#include "agent/ruby/layout_check.h"

static struct member_layout member_layout_of(const struct ruby_vm *vm)
{
	const struct object_layout *objects = &vm->layout->objects;

	return (struct member_layout){
		.shapes = vm->shapes,
		.object_embedded_mask = objects->object_embedded_mask,
		.object_heap_mask = objects->object_heap_mask,
		.shape_index_mask = objects->shape_index_mask,
		.shape_complex_mask = objects->shape_complex_mask,
		.shape_complex_id = objects->shape_complex_id,
		.shape_bytes = objects->shape_bytes,
		.shape_edge_name = objects->shape_edge_name,
		.shape_parent = objects->shape_parent,
		.shape_type = objects->shape_type,
		.shape_ivar_count = objects->shape_ivar_count,
		.object_ivars = objects->object_ivars,
		.object_capacity = objects->object_capacity,
		.hash_table = objects->hash_table,
		.hash_table_is_embedded = objects->hash_table_is_embedded,
		.class_ivar_indexes = objects->class_ivar_indexes,
		.class_ivars = objects->class_ivars,
		.class_fields_object = objects->class_fields_object,
	};
}

struct ruby_vm *ruby_vm_find(const struct memory *memory, const struct ruby_binary *binary,
			     GError **error)
{
	const struct ruby_version version = binary->version;
	g_autoptr(GPtrArray) layouts = ruby_layouts_for(version, binary->is_musl);
	g_autoptr(ruby_vm_t) vm = g_new0(struct ruby_vm, 1);
	const char *first_misfit = NULL;

	if (!layouts->len) {
		g_autofree char *range = ruby_layouts_range();

		(void)fail(error, "Ruby %u.%u.%u is not supported: this rbloupe knows %s",
			   version.major, version.minor, version.patch, range);
		return NULL;
	}
	if (!memory_check(memory, binary->data_start, error))
		return NULL;

	for (guint i = 0; i < layouts->len; i++) {
		const struct ruby_layout *layout = g_ptr_array_index(layouts, i);

		*vm = (struct ruby_vm){
			.memory = *memory, .file = vm->file, .version = version, .layout = layout
		};
		vm->memory.file = &vm->file;
		vm->data_start = binary->data_start;
		vm->data_size = binary->data_size;
		vm->view.memory = &vm->memory;
		vm->view.target.layout = layout->walk;
		vm->view.target.layout.proc_data = layout->data_pointer;
		if (binary->is_musl) {
			vm->view.target.layout.thread_name += layout->thread_musl_growth;
			vm->view.target.layout.thread_unblock += layout->thread_musl_growth;
			vm->view.target.layout.thread_proc += layout->thread_musl_growth;
			vm->view.target.layout.thread_locking_mutex += layout->thread_musl_growth;
		}

		const char *misfit = ruby_globals_find(vm, binary);

		vm->view.target.members = member_layout_of(vm);
		if (!misfit)
			misfit = ruby_layout_check(vm, binary->tls_size);
		if (!misfit)
			return g_steal_pointer(&vm);
		if (!first_misfit)
			first_misfit = misfit;
	}
	(void)fail_with(error, ERROR_NOT_READY,
			"its Ruby %u.%u.%u has not started, or fits no known layout (%s); "
			"docs/ruby-versions.md says how to add one",
			version.major, version.minor, version.patch, first_misfit);
	return NULL;
}

struct ruby_vm *ruby_vm_fork(const struct ruby_vm *vm, pid_t pid)
{
	struct ruby_vm *child = g_memdup2(vm, sizeof(*vm));

	child->file = (struct memory_file){ 0 };
	child->memory.pid = pid;
	child->memory.file = &child->file;
	child->view.memory = &child->memory;
	return child;
}

void ruby_vm_free(struct ruby_vm *vm)
{
	if (vm)
		memory_file_close(&vm->file);
	g_free(vm);
}
