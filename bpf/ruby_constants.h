// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Values that are the same in every supported Ruby. The layout generator holds each one against
// Ruby's headers; one that ever changes moves into the layout record. The generator includes both
// sets of headers, so no name here is exactly CRuby's. File names in bpf/ and agent/ruby/ are those
// of CRuby 3.4's source.
#pragma once

// Every object begins with a struct RBasic (include/ruby/internal/core/rbasic.h): flags, then
// klass.
#define OBJECT_TYPE_MASK 0x1f
#define RBASIC_KLASS_OFFSET 8
#define OBJECT_ENCODING_SHIFT 22
#define OBJECT_ENCODING_MASK 0x7f

// T_CLASS and the others, in the flags (include/ruby/internal/value_type.h).
enum object_type {
	OBJECT_PLAIN = 0x01,
	OBJECT_CLASS = 0x02,
	OBJECT_MODULE = 0x03,
	OBJECT_STRING = 0x05,
	OBJECT_REGEXP = 0x06,
	OBJECT_ARRAY = 0x07,
	OBJECT_HASH = 0x08,
	OBJECT_STRUCT = 0x09,
	OBJECT_FILE = 0x0b,
	OBJECT_DATA = 0x0c,
	OBJECT_MATCH = 0x0d,
	OBJECT_COMPLEX = 0x0e,
	OBJECT_RATIONAL = 0x0f,
	OBJECT_SYMBOL = 0x14,
	OBJECT_IMEMO = 0x1a,
	OBJECT_ICLASS = 0x1c,
	OBJECT_ZOMBIE = 0x1d, // dead, and waiting for its finalizer
	OBJECT_MOVED = 0x1e,
};

// In a Struct whose members are not embedded (internal/struct.h).
#define STRUCT_LENGTH_OFFSET 16
#define STRUCT_POINTER_OFFSET 24

// In a slot, after the RBasic: the ivars of a plain object or the members of a Struct, if embedded.
#define EMBEDDED_VALUES_OFFSET 16

#define SHAPE_ID_SHIFT 32
#define SHAPE_TYPE_IVAR 1

// A small Hash has an ar_table of pairs, and a larger one an st_table (internal/hash.h).
#define HASH_ST_TABLE_MASK (1 << 15)
#define HASH_AR_TABLE_BYTES 128
// How many pairs of an ar_table are in use, in a Hash's flags.
#define HASH_AR_BOUND_SHIFT 20
#define HASH_AR_BOUND_MASK 0xf

// st_table (include/ruby/st.h). Its entries are a hash, a key and a value each.
struct raw_st_table {
	unsigned char entry_power, bin_power, bin_width_power;
	unsigned int rebuilds;
	unsigned long type, entry_count, bins, entries_start, entries_bound, entries;
};

// struct rb_id_table and its item_t (id_table.c).
struct raw_id_table {
	unsigned int capacity, count;
	unsigned long used;
	unsigned long items;
};

struct raw_id_item {
	unsigned int serial; // of its ID; 0 in a free item
	unsigned int collision;
	unsigned long value;
};

// Some tables have changed their type between two patch releases. An st_table has a pointer where
// an id table has a count.
static inline _Bool is_id_table(const struct raw_id_table *table)
{
	return table->used <= table->capacity;
}

// A static Symbol is an ID with a tag. A dynamic one is a struct RSymbol (symbol.h), whose fstr is
// its name.
#define STATIC_SYMBOL_TAG 0x0c
#define STATIC_SYMBOL_MASK 0xff
#define STATIC_SYMBOL_SHIFT 8
#define RSYMBOL_FSTR_OFFSET 24
#define ID_ENTRY_WORDS 2 // in symbol.c's table of IDs: the name, then the Symbol

// An imemo is one of the VM's own objects (internal/imemo.h). Its flags have its enum imemo_type
// above T_IMEMO.
#define IMEMO_TYPE(subtype) ((subtype) << 12 | OBJECT_IMEMO)
#define IMEMO_TYPE_MASK (0xf << 12 | OBJECT_TYPE_MASK)
#define IMEMO_ENV IMEMO_TYPE(0)
#define IMEMO_CREF IMEMO_TYPE(1)
#define IMEMO_SVAR IMEMO_TYPE(2)
#define IMEMO_MENT IMEMO_TYPE(6)
#define IMEMO_ISEQ IMEMO_TYPE(7)

// How every rb_control_frame_t (vm_core.h) begins. Only walker/control_frame.h reads it.
struct raw_control_frame {
	unsigned long pc, sp, iseq, self, ep;
};

// VM_FRAME_MAGIC_METHOD and the others (vm_core.h), as the top byte of an env's flags.
enum frame_magic {
	FRAME_MAGIC_METHOD = 0x11,
	FRAME_MAGIC_BLOCK = 0x22,
	FRAME_MAGIC_CLASS = 0x33,
	FRAME_MAGIC_TOP = 0x44,
	FRAME_MAGIC_CFUNC = 0x55,
	FRAME_MAGIC_IFUNC = 0x66,
	FRAME_MAGIC_EVAL = 0x77,
	FRAME_MAGIC_RESCUE = 0x78,
	FRAME_MAGIC_DUMMY = 0x79,
};

#define FRAME_MAGIC_SHIFT 24
#define ENV_FLAG_FIXNUM 0x1
#define ENV_FLAG_LOCAL 0x2
#define FRAME_FLAG_FINISH 0x20
#define PREV_EP_TAG_MASK 0x3
#define ENV_ME_CREF_BELOW_EP 16 // in bytes; the locals end there

// ISEQ_TYPE_TOP and the others (vm_core.h).
enum ruby_iseq_type {
	ISEQ_TOP,
	ISEQ_METHOD,
	ISEQ_BLOCK,
	ISEQ_CLASS,
	ISEQ_RESCUE,
	ISEQ_ENSURE,
	ISEQ_EVAL,
	ISEQ_MAIN,
	ISEQ_PLAIN,
};

// From vm_core.h, method.h (VM_METHOD_TYPE_ISEQ) and id.h (RUBY_ID_SCOPE_SHIFT).
#define EC_TAG_OFFSET 24
#define METHOD_TYPE_MASK 0xf
#define METHOD_TYPE_ISEQ 0
#define PROC_ISEQ_OFFSET 16
#define THREAD_SELF_OFFSET 16
#define THREAD_WAITING_FOR_IO 0xa // in an M:N thread's sched.waiting_reason.flags
#define THREAD_WAITING_FOR_TIME 0x1
#define THREAD_STATUS_MASK 0x3
#define THREAD_STATUS_RUNNABLE 0
#define THREAD_STATUS_STOPPED_FOREVER 2
#define ID_SERIAL_SHIFT 4
