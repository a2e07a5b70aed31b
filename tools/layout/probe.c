// A Ruby extension that reports the layout of the Ruby that loads it. See docs/ruby-versions.md.
#include "ruby.h"
#include "ruby/encoding.h"
#include "ruby/io.h"
#include "ruby/version.h"

#define SERIES (RUBY_API_VERSION_MAJOR * 10 + RUBY_API_VERSION_MINOR)

#include "internal.h"
#include "vm_core.h"

#include "iseq.h"
#if SERIES >= 30
#include "internal/class.h"
#include "internal/imemo.h"
#include "ractor_core.h"
#endif

#include "agent/ruby/object_constants.h"
#include "bpf/ruby_constants.h"

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours " has changed")
#define SAME_IMEMO(ours, theirs) SAME(ours, (theirs) << FL_USHIFT | T_IMEMO)
#define SAME_FRAME(name) SAME(FRAME_MAGIC_##name, VM_FRAME_MAGIC_##name >> FRAME_MAGIC_SHIFT)
#define SAME_FIELD(name)                                                                           \
	SAME(offsetof(struct raw_control_frame, name), offsetof(rb_control_frame_t, name))
#define SAME_ISEQ_TYPE(name) SAME(ISEQ_##name, ISEQ_TYPE_##name)

SAME(OBJECT_TYPE_MASK, T_MASK);
SAME(RBASIC_KLASS_OFFSET, offsetof(struct RBasic, klass));
SAME(OBJECT_ENCODING_SHIFT, ENCODING_SHIFT);
SAME(OBJECT_ENCODING_MASK, ENCODING_INLINE_MAX);
SAME(OBJECT_CLASS, T_CLASS);
SAME(OBJECT_MODULE, T_MODULE);
SAME(OBJECT_STRING, T_STRING);
SAME(OBJECT_ARRAY, T_ARRAY);
SAME(OBJECT_HASH, T_HASH);
SAME(OBJECT_DATA, T_DATA);
SAME(OBJECT_ICLASS, T_ICLASS);
SAME(OBJECT_ZOMBIE, T_ZOMBIE);
SAME(OBJECT_MOVED, T_MOVED);
SAME(OBJECT_SYMBOL, T_SYMBOL);
SAME(STATIC_SYMBOL_TAG, RUBY_SYMBOL_FLAG);
SAME(STATIC_SYMBOL_SHIFT, RUBY_SPECIAL_SHIFT);
SAME(IMEMO_TYPE_MASK, IMEMO_MASK << FL_USHIFT | T_MASK);
SAME_IMEMO(IMEMO_ENV, imemo_env);
SAME_IMEMO(IMEMO_CREF, imemo_cref);
SAME_IMEMO(IMEMO_SVAR, imemo_svar);
SAME_IMEMO(IMEMO_MENT, imemo_ment);
SAME_IMEMO(IMEMO_ISEQ, imemo_iseq);
SAME_FRAME(METHOD);
SAME_FRAME(BLOCK);
SAME_FRAME(CLASS);
SAME_FRAME(TOP);
SAME_FRAME(CFUNC);
SAME_FRAME(IFUNC);
SAME_FRAME(EVAL);
SAME_FRAME(RESCUE);
SAME_FRAME(DUMMY);
SAME_FIELD(pc);
SAME_FIELD(sp);
SAME_FIELD(iseq);
SAME_FIELD(self);
SAME_FIELD(ep);
SAME_ISEQ_TYPE(TOP);
SAME_ISEQ_TYPE(METHOD);
SAME_ISEQ_TYPE(BLOCK);
SAME_ISEQ_TYPE(CLASS);
SAME_ISEQ_TYPE(RESCUE);
SAME_ISEQ_TYPE(ENSURE);
SAME_ISEQ_TYPE(EVAL);
SAME_ISEQ_TYPE(MAIN);
SAME_ISEQ_TYPE(PLAIN);
SAME(ENV_FLAG_LOCAL, VM_ENV_FLAG_LOCAL);
SAME(FRAME_FLAG_FINISH, VM_FRAME_FLAG_FINISH);
SAME(EC_TAG_OFFSET, offsetof(rb_execution_context_t, tag));
SAME(offsetof(rb_method_definition_t, body.iseq.iseqptr),
     offsetof(rb_method_definition_t, body.cfunc.func));
SAME(-2, VM_ENV_DATA_INDEX_ME_CREF);
SAME(-1, VM_ENV_DATA_INDEX_SPECVAL);
SAME(METHOD_TYPE_ISEQ, VM_METHOD_TYPE_ISEQ);
SAME(METHOD_TYPE_MASK, (1 << VM_METHOD_TYPE_MINIMUM_BITS) - 1);
SAME(THREAD_STATUS_RUNNABLE, THREAD_RUNNABLE);
SAME(THREAD_STATUS_STOPPED_FOREVER, THREAD_STOPPED_FOREVER);
SAME(ID_SERIAL_SHIFT, RUBY_ID_SCOPE_SHIFT);
SAME(0, offsetof(rb_vm_t, self));
SAME(0, offsetof(rb_data_type_t, wrap_struct_name));
SAME(0, offsetof(struct iseq_insn_info_entry, line_no));
SAME(16, sizeof(rb_code_location_t));
SAME(2, VM_INSN_INFO_TABLE_IMPL);

static VALUE facts;

#define FACT(name, value) rb_hash_aset(facts, rb_str_new_cstr(#name), ULONG2NUM(value))

// For a machine that is not at hand, the generator reads the offsets from the compiler's output.
#ifdef OFFSETS_IN_ASSEMBLY
#define OFFSET(name, type, field)                                                                  \
	__asm__ volatile("offset " #name " %0" ::"i"(offsetof(type, field)))
#else
#define OFFSET(name, type, field) FACT(name, offsetof(type, field))
#endif

static size_t first_set_byte(const void *bytes)
{
	size_t offset = 0;

	while (!((const unsigned char *)bytes)[offset])
		offset++;
	return offset;
}

static void report_objects(void)
{
	FACT(walk.promoted_mask, RUBY_FL_PROMOTED);
	FACT(walk.string_noembed_mask, RSTRING_NOEMBED);
	OFFSET(walk.string_pointer, struct RString, as.heap.ptr);
#if SERIES >= 33
	OFFSET(walk.string_length, struct RString, len);
#else
	OFFSET(walk.string_length, struct RString, as.heap.len);
#endif
#if SERIES >= 32
	OFFSET(walk.string_embedded, struct RString, as.embed.ary);
#else
	OFFSET(walk.string_embedded, struct RString, as);
	FACT(walk.string_embedded_length_mask, RSTRING_EMBED_LEN_MASK);
	FACT(walk.string_embedded_length_shift, RSTRING_EMBED_LEN_SHIFT);
#endif
	FACT(walk.array_embedded_mask, RARRAY_EMBED_FLAG);
	FACT(walk.array_embedded_length_mask, RARRAY_EMBED_LEN_MASK);
	FACT(walk.array_embedded_length_shift, RARRAY_EMBED_LEN_SHIFT);
	OFFSET(walk.array_length, struct RArray, as.heap.len);
	OFFSET(walk.array_pointer, struct RArray, as.heap.ptr);
	OFFSET(walk.array_embedded, struct RArray, as.ary);
	OFFSET(data_type, struct RTypedData, type);
	OFFSET(data_pointer, struct RTypedData, data);
	OFFSET(encoding_name, OnigEncodingType, name);
	FACT(last_op_id, tLAST_OP_ID);
	FACT(id_initialize, rb_intern("initialize"));
}

static void report_threads(void)
{
	static rb_thread_t thread;

	thread.status = THREAD_KILLED;
	FACT(walk.thread_status, first_set_byte(&thread));
	OFFSET(walk.thread_vm, rb_thread_t, vm);
	OFFSET(walk.thread_ec, rb_thread_t, ec);
	OFFSET(walk.thread_name, rb_thread_t, name);
	OFFSET(walk.thread_proc, rb_thread_t, invoke_arg.proc.proc);
	SAME(PROC_ISEQ_OFFSET, offsetof(rb_proc_t, block.as.captured.code.iseq));
#if SERIES >= 30
	OFFSET(walk.thread_ractor, rb_thread_t, ractor);
	OFFSET(walk.vm_lock_owner, rb_vm_t, ractor.sync.lock_owner);
	OFFSET(vm_main_thread, rb_vm_t, ractor.main_thread);
	OFFSET(thread_blocking, rb_thread_t, blocking);
	FACT(ec_in_tls, 1);
#else
	OFFSET(vm_main_thread, rb_vm_t, main_thread);
#endif
#if SERIES >= 32
	OFFSET(thread_nt, rb_thread_t, nt);
	OFFSET(nt_thread_id, struct rb_native_thread, thread_id);
#else
	OFFSET(nt_thread_id, rb_thread_t, thread_id);
#endif
#if SERIES <= 31 && defined(__GLIBC__)
	// Two condition variables share their place only under glibc (thread_pthread.h).
	FACT(thread_musl_growth, sizeof(rb_nativethread_cond_t));
#endif
#if SERIES >= 34
	OFFSET(vm_objspace, rb_vm_t, gc.objspace);
#else
	OFFSET(vm_objspace, rb_vm_t, objspace);
#endif
	OFFSET(walk.ec_vm_stack, rb_execution_context_t, vm_stack);
	OFFSET(walk.ec_vm_stack_size, rb_execution_context_t, vm_stack_size);
	OFFSET(walk.ec_cfp, rb_execution_context_t, cfp);
	OFFSET(walk.ec_thread_ptr, rb_execution_context_t, thread_ptr);
}

static void report_scheduler(void)
{
#if SERIES >= 32
	OFFSET(walk.thread_readyq, rb_thread_t, sched.node.readyq);
	OFFSET(walk.gvl_owner, rb_ractor_t, threads.sched.running);
#elif SERIES >= 30
	OFFSET(walk.thread_readyq, rb_thread_t, native_thread_data.node.gvl);
	OFFSET(walk.gvl_owner, rb_ractor_t, threads.gvl.owner);
#else
	OFFSET(walk.thread_readyq, rb_thread_t, native_thread_data.node.gvl);
	OFFSET(walk.gvl_owner, rb_vm_t, gvl.owner);
#endif
#if SERIES <= 32
	OFFSET(walk.thread_unblock, rb_thread_t, unblock.func);
#endif
#if SERIES >= 30
	SAME(0, offsetof(rb_thread_t, lt_node));
	OFFSET(vm_ractors, rb_vm_t, ractor.set);
	OFFSET(ractor_threads, rb_ractor_t, threads.set);
#else
	SAME(0, offsetof(rb_thread_t, vmlt_node));
	OFFSET(ractor_threads, rb_vm_t, living_threads);
#endif
}

// From 3.3 the fields of rb_io_t are deprecated for extensions.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static void report_waits(void)
{
	SAME(THREAD_SELF_OFFSET, offsetof(rb_thread_t, self));
	SAME(offsetof(rb_thread_t, locking_mutex) + 8, offsetof(rb_thread_t, keeping_mutexes));
	OFFSET(walk.thread_locking_mutex, rb_thread_t, locking_mutex);
#if SERIES >= 33
	SAME(THREAD_WAITING_FOR_IO, thread_sched_waiting_io_read | thread_sched_waiting_io_write);
	SAME(THREAD_WAITING_FOR_TIME, thread_sched_waiting_timeout);
	OFFSET(thread_waiting_flags, rb_thread_t, sched.waiting_reason.flags);
	OFFSET(thread_waiting_fd, rb_thread_t, sched.waiting_reason.data.fd);
#endif
#if SERIES >= 31
	OFFSET(thread_scheduler, rb_thread_t, scheduler);
	OFFSET(file_fptr, struct RFile, fptr);
	OFFSET(io_fd, rb_io_t, fd);
#endif
}

static void report_frames(void)
{
	FACT(walk.cfp_size, sizeof(rb_control_frame_t));
	OFFSET(walk.env_ep, rb_env_t, ep);
	OFFSET(walk.svar_cref_or_me, struct vm_svar, cref_or_me);
	OFFSET(walk.cme_def, rb_method_entry_t, def);
	OFFSET(walk.cme_owner, rb_method_entry_t, owner);
	OFFSET(walk.def_iseqptr, rb_method_definition_t, body.iseq.iseqptr);
	OFFSET(walk.def_original_id, rb_method_definition_t, original_id);
	OFFSET(walk.def_method_serial, rb_method_definition_t, method_serial);
}

static void report_code(void)
{
	typedef struct rb_iseq_constant_body body;

	OFFSET(walk.iseq_body, rb_iseq_t, body);
	OFFSET(walk.body_type, body, type);
	OFFSET(walk.body_iseq_size, body, iseq_size);
	OFFSET(walk.body_local_table_size, body, local_table_size);
	OFFSET(walk.body_iseq_encoded, body, iseq_encoded);
	OFFSET(walk.body_pathobj, body, location.pathobj);
	OFFSET(walk.body_label, body, location.label);
	OFFSET(walk.body_first_lineno, body, location.first_lineno);
	OFFSET(walk.body_code_location, body, location.code_location);
	FACT(first_lineno_is_fixnum,
	     sizeof(((body *)NULL)->location.first_lineno) == sizeof(VALUE));
	OFFSET(body_insns_info, body, insns_info.body);
	OFFSET(body_insns_info_size, body, insns_info.size);
	OFFSET(body_succ_index_table, body, insns_info.succ_index_table);
	OFFSET(body_parent_iseq, body, parent_iseq);
	FACT(insn_info_entry_size, sizeof(struct iseq_insn_info_entry));
}

static void report_classes(void)
{
	FACT(walk.class_singleton_mask, RUBY_FL_SINGLETON);
#if SERIES >= 40
	OFFSET(walk.class_super, struct RClass_and_rb_classext_t, classext.super);
#else
	OFFSET(walk.class_super, struct RClass, super);
#endif
#if SERIES >= 33
	static rb_classext_t classext;
	const size_t start = offsetof(struct RClass_and_rb_classext_t, classext);

	classext.permanent_classpath = true;
	FACT(walk.classpath, start + offsetof(rb_classext_t, classpath));
	FACT(walk.attached_object,
	     start + offsetof(rb_classext_t, as.singleton_class.attached_object));
	FACT(walk.permanent_classpath, start + first_set_byte(&classext));
	FACT(walk.permanent_classpath_mask,
	     ((unsigned char *)&classext)[first_set_byte(&classext)]);
#elif SERIES == 32
	FACT(walk.class_iv_ptr, sizeof(struct RClass) + offsetof(rb_classext_t, iv_ptr));
	FACT(walk.shape_id_shift, SHAPE_FLAG_SHIFT);
	FACT(walk.shape_size, sizeof(rb_shape_t));
	OFFSET(walk.shape_edge_name, rb_shape_t, edge_name);
	OFFSET(walk.shape_next_iv_index, rb_shape_t, next_iv_index);
	OFFSET(walk.shape_parent_id, rb_shape_t, parent_id);
	OFFSET(walk.vm_shape_list, rb_vm_t, shape_list);
#else
	OFFSET(walk.class_classext, struct RClass, ptr);
	OFFSET(walk.classext_iv_tbl, rb_classext_t, iv_tbl);
	OFFSET(walk.st_entries, st_table, entries);
	OFFSET(walk.st_entries_start, st_table, entries_start);
	OFFSET(walk.st_entries_bound, st_table, entries_bound);
#endif
}

#include "tools/layout/objects.h"

static VALUE probe_facts(VALUE self)
{
	(void)self;
	facts = rb_hash_new();
	report_objects();
	report_threads();
	report_scheduler();
	report_waits();
	report_frames();
	report_code();
	report_classes();
	report_object_layout();
	return facts;
}

// The GC's struct is in no header, so the generator watches it. A witness object copies the
// struct's first bytes at the moments when Ruby code cannot run: while marked, and while freed.
#define WITNESS_SIZE 64

static const char *objspace;
static struct {
	bool armed;
	char bytes[WITNESS_SIZE];
} marking, sweeping;

static void witness_mark(void *data)
{
	(void)data;
	if (marking.armed)
		memcpy(marking.bytes, objspace, WITNESS_SIZE);
	marking.armed = false;
}

static void witness_free(void *data)
{
	(void)data;
	if (sweeping.armed)
		memcpy(sweeping.bytes, objspace, WITNESS_SIZE);
	sweeping.armed = false;
}

static VALUE probe_witness(VALUE self)
{
	static const rb_data_type_t type = {
		.wrap_struct_name = "witness",
		.function = { .dmark = witness_mark, .dfree = witness_free },
		.flags = RUBY_TYPED_FREE_IMMEDIATELY,
	};

	(void)self;
	return TypedData_Wrap_Struct(rb_cObject, &type, &marking);
}

// Runs the block, and gives what witnesses saw meanwhile: [while marking, while sweeping].
static VALUE probe_watch(VALUE self)
{
	(void)self;
	marking.armed = sweeping.armed = true;
	rb_yield(Qnil);
	marking.armed = sweeping.armed = false;
	return rb_assoc_new(rb_str_new(marking.bytes, WITNESS_SIZE),
			    rb_str_new(sweeping.bytes, WITNESS_SIZE));
}

static VALUE probe_address(VALUE self, VALUE object)
{
	(void)self;
	return ULONG2NUM(object);
}

static VALUE probe_thread(VALUE self)
{
	(void)self;
	return ULONG2NUM((uintptr_t)RTYPEDDATA_DATA(rb_thread_current()));
}

static VALUE probe_set_objspace(VALUE self, VALUE address)
{
	objspace = (const char *)NUM2ULONG(address);
	return self;
}

void Init_probe(void)
{
	VALUE probe = rb_define_module("Probe");

	rb_gc_register_address(&facts);
	rb_define_singleton_method(probe, "facts", probe_facts, 0);
	rb_define_singleton_method(probe, "witness", probe_witness, 0);
	rb_define_singleton_method(probe, "watch", probe_watch, 0);
	rb_define_singleton_method(probe, "address", probe_address, 1);
	rb_define_singleton_method(probe, "thread", probe_thread, 0);
	rb_define_singleton_method(probe, "objspace=", probe_set_objspace, 1);
}
