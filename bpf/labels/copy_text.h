// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Copies the labels' text out of the frames that find_frames.h has noted, into
// walker->buffers.texts, innermost first.
#pragma once

#include "bpf/labels/match_method.h"
#include "bpf/labels/members.h"
#include "bpf/labels/request.h"
#include "bpf/walker/budget.h"
#include "bpf/walker/classes.h"
#include "bpf/walker/frame.h"

#define LABEL_CLASS_IVARS 96

// Where the next text goes, or NULL if one of MAX_LABEL_TEXT bytes would not fit.
WALKER_INLINE struct label_text *label_next(struct walker *walker)
{
	__u64 size = walker->labels.size;

	KEEP_IN_REGISTER(size);
	if (size > MAX_LABELS_SIZE - sizeof(struct label_text) - MAX_LABEL_TEXT)
		return NULL;
	return (struct label_text *)((char *)walker->buffers.texts + size);
}

// Appends the String at the address `string`, which is loaded.
WALKER_STEP int label_append_loaded(__u64 handle, __u64 string, int field)
{
	struct walker *walker = walker_of(handle);
	struct label_text *text = walker ? label_next(walker) : NULL;
	struct span bytes;

	if (!text || (loaded_flags(&walker->view) & OBJECT_TYPE_MASK) != OBJECT_STRING)
		return false;
	loaded_string_bytes(&walker->view, string, &bytes);

	__u64 *words = (__u64 *)(text + 1);
	__u64 length = bytes.length;

	KEEP_IN_REGISTER(length);
	if (length > MAX_LABEL_TEXT)
		length = MAX_LABEL_TEXT;
	*text = (struct label_text){ length, length < bytes.length, loaded_encoding(&walker->view),
				     field };
	if (!loaded_string_copy(&walker->view, string, (struct span){ bytes.address, length },
				words))
		return false;
	words[length / 8] &= (1ULL << length % 8 * 8) - 1;
	walker->labels.size += label_text_size(length);
	if (label_key_names_request(text))
		walker->labels.request = walker->labels.object;
	return true;
}

WALKER_INLINE bool label_append(struct walker *walker, __u64 handle, __u64 string, int field)
{
	return view_load(&walker->view, string, OBJECT_SLOT_SIZE) &&
	       label_append_loaded(handle, string, field);
}

// As label_append(), but `name` may be a Symbol too.
WALKER_STEP int label_append_name(__u64 handle, __u64 name, int field)
{
	struct walker *walker = walker_of(handle);

	if (!walker)
		return false;

	struct view *view = &walker->view;

	if ((name & STATIC_SYMBOL_MASK) == STATIC_SYMBOL_TAG)
		name = view_id_name(view, name >> STATIC_SYMBOL_SHIFT >> ID_SERIAL_SHIFT);
	else if (!view_load(view, name, OBJECT_SLOT_SIZE))
		return false;
	else if ((loaded_flags(view) & OBJECT_TYPE_MASK) == OBJECT_SYMBOL)
		name = loaded_word(view, RSYMBOL_FSTR_OFFSET);
	else
		return label_append_loaded(handle, name, field);
	return label_append(walker, handle, name, field);
}

WALKER_STEP int label_append_pairs(__u64 handle, __u64 array)
{
	struct walker *walker = walker_of(handle);
	struct span elements;

	if (!walker)
		return false;
	// The Array is nil until with_labels is ready to yield.
	if (!is_pointer(array))
		return true;
	if (!view_load_array(&walker->view, array, &elements))
		return false;

	__u64 *pairs = walker->buffers.pairs;
	__u64 size = elements.length * 8;

	KEEP_IN_REGISTER(size);
	if (size > sizeof(walker->buffers.pairs)) {
		size = sizeof(walker->buffers.pairs);
		walker->event.sample.flags |= SAMPLE_LABELS_LOST;
	}
	if (!view_read(&walker->view, elements.address, pairs, size))
		return false;
	for (__u64 i = 0; i < MAX_LABELS_PER_FRAME && i < size / 16; i++)
		if (!label_append_name(handle, pairs[2 * i], LABEL_KEY) ||
		    !label_append(walker, handle, pairs[2 * i + 1], LABEL_VALUE))
			return false;
	return true;
}

WALKER_STEP int label_next_ivar(__u64 handle)
{
	struct walker *walker = walker_of(handle);

	return walker ? (int)ivars_next(&walker->view) : SEARCH_FAILED;
}

// Replaces the class in walker->labels.found with its name, a String, if it has one. Gives an enum
// search_result.
WALKER_STEP int label_find_class_name(__u64 handle)
{
	struct walker *walker = walker_of(handle);
	const struct ivar_search search = { LABEL_CLASS_IVARS, label_next_ivar, handle };
	struct owner_name name = { 0 };

	if (!walker)
		return SEARCH_FAILED;

	const enum search_result result =
		owner_name_find(&walker->view, walker->labels.found, search, &name);

	if (result == SEARCH_FOUND)
		walker->labels.found = name.string;
	return result;
}

WALKER_INLINE bool label_append_empty(struct walker *walker, int field)
{
	struct label_text *text = label_next(walker);

	if (!text)
		return false;
	*text = (struct label_text){ .field = field };
	walker->labels.size += label_text_size(0);
	return true;
}

// Takes the step in walker->buffers.members.wanted, which asks for the name of the class of
// walker->labels.found, and appends that.
WALKER_INLINE bool label_append_class(struct walker *walker, __u64 handle, int field)
{
	if (!view_load(&walker->view, walker->labels.found, RBASIC_KLASS_OFFSET + 8))
		return false;

	if (is_class_or_module(loaded_flags(&walker->view)))
		field |= LABEL_OF_CLASS_ITSELF;
	else
		walker->labels.found = loaded_word(&walker->view, RBASIC_KLASS_OFFSET);

	int result = label_find_class_name(handle);

	// The singleton class of a plain object has no name, and hides the class that has.
	if (result != SEARCH_FOUND && !(field & LABEL_OF_CLASS_ITSELF)) {
		const __u64 klass = walker->labels.found;

		if (!label_find_class(handle, klass))
			return false;
		if (walker->labels.found != klass)
			result = label_find_class_name(handle);
	}
	if (result == SEARCH_ABSENT &&
	    walker->buffers.members.wanted.kind == PATH_CLASS_NAME_IF_ANY) {
		result = member_find(handle);
		if (result == SEARCH_ABSENT)
			return label_append_empty(walker, field);
	}
	return result == SEARCH_FOUND && label_append_name(handle, walker->labels.found, field);
}

// Follows the path of a rule's part from the object in walker->labels.found, and appends its text.
// Gives an enum search_result.
WALKER_STEP int label_append_part(__u64 handle, __u64 number, __u64 part)
{
	struct walker *walker = walker_of(handle);
	const struct label_rule *rule = label_rule_of(number);
	const int field = part ? LABEL_VALUE : LABEL_OF_RULE + (int)number;

	if (!walker || !rule)
		return SEARCH_FAILED;

	const struct label_step *step = rule->parts[part % LABEL_PARTS].steps;

	for (int i = 0; i < MAX_PATH_STEPS && step->kind != PATH_END; i++, step++) {
		walker->buffers.members.wanted = *step;
		if (step->kind == PATH_CLASS_NAME || step->kind == PATH_CLASS_NAME_IF_ANY)
			return label_append_class(walker, handle, field) ? SEARCH_FOUND
									 : SEARCH_FAILED;

		const int result = member_find(handle);

		if (result != SEARCH_FOUND)
			return result;
	}
	return label_append_name(handle, walker->labels.found, field) ? SEARCH_FOUND
								      : SEARCH_FAILED;
}

// Reads a word of the VM stack or of an escaped env: from the walk's copies, if they have it.
WALKER_INLINE bool stack_word_read(const struct walker *walker, __u64 address, __u64 *word)
{
	const __u64 in_chunk = address - walker->next_cfp;
	const __u64 ep = address + ENV_ME_CREF_BELOW_EP;

	if (in_chunk < walker->chunk_size)
		*word = *(const __u64 *)chunk_at(walker, in_chunk);
	else if (env_buffer_has(walker, ep))
		*word = env_buffer_at(walker, ep)->me_cref;
	else
		return view_read(&walker->view, address, word, sizeof(*word));
	return true;
}

// How many locals the method of a label frame has; 0 if that cannot be read. It is remembered in
// the low bits of the frame's fingerprint, which stands for one definition and its compiled code.
WALKER_INLINE __u64 local_count(struct walker *walker, __u64 fingerprint, __u64 iseq)
{
	const __u64 code = fingerprint >> FINGERPRINT_BITS;
	__u64 *known = &walker->buffers.local_counts[code % KNOWN_LOCAL_COUNTS];

	if (*known >> FINGERPRINT_BITS == code)
		return *known % (1 << FINGERPRINT_BITS);

	const __u32 count = iseq_local_count(&walker->view, iseq);

	if (count && count < 1 << FINGERPRINT_BITS)
		*known = code << FINGERPRINT_BITS | count;
	return count;
}

// Where `frame` has what `start`, an enum label_start, stands for; or 0.
WALKER_INLINE __u64 label_start_address(struct walker *walker, const struct label_frame *frame,
					__u32 start)
{
	const __u64 in_chunk = frame->cfp - walker->next_cfp;
	struct control_frame cfp;

	if (start == SELF)
		return control_frame_self_address(frame->cfp);
	if (in_chunk < walker->chunk_size)
		cfp = control_frame_at(walker, in_chunk);
	else if (!control_frame_read(&walker->view, frame->cfp, &cfp))
		return 0;
	return local_address(
		cfp.ep,
		start == LAST_LOCAL ? 1 : local_count(walker, frame->fingerprint, frame->iseq));
}

// The innermost label frame that is still to be read.
WALKER_INLINE const struct label_frame *label_frame_next(const struct walker *walker)
{
	return &walker->buffers.frames[(walker->labels.frame_count - 1) % MAX_LABEL_FRAMES];
}

// Leaves in walker->labels.found what label_frame_next() has at `start`. False if it cannot be
// read.
WALKER_STEP int label_find_start(__u64 handle, __u32 start)
{
	struct walker *walker = walker_of(handle);

	if (!walker)
		return false;

	struct labels *labels = &walker->labels;
	__u64 address = label_start_address(walker, label_frame_next(walker), start);

	if (!stack_word_read(walker, address, &labels->found))
		return false;
	// From 3.4, the first local of a (...) method describes the call, tagged as an Integer, and
	// the arguments lie below it (vm_call_iseq_forwardable() in vm_insnhelper.c).
	if (start == ONLY_ARGUMENT && labels->found & 1) {
		address -= 8;
		if (!stack_word_read(walker, address, &labels->found))
			return false;
	}
	if (!labels->innermost_address) {
		labels->innermost_address = address;
		labels->innermost_object = labels->found;
	}
	return true;
}

// Appends the texts of label_frame_next(), by its rule. False if any is lost.
WALKER_STEP int label_frame_read(__u64 handle)
{
	struct walker *walker = walker_of(handle);

	if (!walker)
		return false;

	const __u64 number = fingerprint_label_rule(label_frame_next(walker)->fingerprint);
	const struct label_rule *rule = label_rule_of(number);

	if (!rule || budget_is_spent(walker) || !label_find_start(handle, rule->call))
		return false;

	struct labels *labels = &walker->labels;
	const __u32 size_before = labels->size;

	labels->object = labels->found;
	if (rule->has_pairs)
		return label_append_pairs(handle, labels->object);
	for (__u64 part = 0; part < LABEL_PARTS && rule->parts[part].start; part++) {
		const __u32 start = rule->parts[part].start;

		labels->found = labels->object;

		const int result = start == rule->call || label_find_start(handle, start)
					   ? label_append_part(handle, number, part)
					   : SEARCH_FAILED;

		if (result != SEARCH_FOUND) {
			labels->size = size_before;
			return result == SEARCH_ABSENT;
		}
	}
	labels->request = labels->object;
	return true;
}

// While the heap is compacted, frames and text may be unreadable. But the previous sample's labels
// still hold if the thread stands where it stood, and the innermost label frame has the very same
// object: each call has its own, the stack pins it, and only the present sweep could have freed it.
WALKER_INLINE bool labels_still_hold(struct walker *walker)
{
	const struct labels *labels = &walker->labels;

	return walker->gc.compacting && labels->size &&
	       labels->read_in_process == walker->event.serial &&
	       labels->read_at_leaf == labels->leaf &&
	       walker->gc.epoch.any - labels->read_in_epoch <= 1 &&
	       view_read_word(&walker->view, labels->innermost_address) == labels->innermost_object;
}

WALKER_STEP int labels_read(__u64 handle)
{
	struct walker *walker = walker_of(handle);

	if (!walker)
		return 0;

	struct labels *labels = &walker->labels;
	struct sample_event *sample = &walker->event.sample;

	if (labels_still_hold(walker)) {
		sample->flags &= ~SAMPLE_LABELS_LOST;
		return 0;
	}
	labels->size = 0;
	labels->innermost_address = labels->request = 0;
	labels->read_in_process = walker->event.serial;
	labels->read_at_leaf = labels->leaf;
	labels->read_in_epoch = walker->gc.epoch.any;
	if (sample->flags & SAMPLE_UNREADABLE)
		label_frames_doubt(walker);

	budget_begin(walker, LABELS_BUDGET);
	// A frame that is lost may have replaced any label of the frames around it.
	for (__u64 i = 0; i < MAX_LABEL_FRAMES && labels->frame_count; i++) {
		if (!label_frame_read(handle))
			break;
		labels->frame_count--;
	}
	label_frames_doubt(walker);
	return 0;
}
