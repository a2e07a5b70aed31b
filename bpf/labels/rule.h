// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The words in which a row of frameworks.h says how a frame gives its label.
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#define LABEL_PARTS 2ULL
#define MAX_PATH_STEPS 4

union short_name {
	char text[32];
	__u64 words[4];
};

// Where a path starts, in the frame.
enum label_start {
	NOWHERE,
	SELF,
	FIRST_ARGUMENT,
	ONLY_ARGUMENT, // which is no Integer; the method may be declared with (...)
	LAST_LOCAL,
};

enum label_step_kind {
	PATH_END, // the value so far is the text: a String or a Symbol
	PATH_IVAR,
	PATH_KEY,
	PATH_CLASS_NAME,
	PATH_CLASS_NAME_IF_ANY,
};

struct label_step {
	union short_name name;
	__u32 length; // of the name
	__u32 kind; // enum label_step_kind
};

// clang-format off
#define IVAR(name) { { name }, sizeof(name) - 1, PATH_IVAR }
// The value in a Hash for the Symbol or String of this name.
#define KEY(name) { { name }, sizeof(name) - 1, PATH_KEY }
// The name of the object's class; of a class or module, its own. Having none counts as a loss.
#define CLASS_NAME { .kind = PATH_CLASS_NAME }
// The same, but a class with no name gives its @name, as one from Minitest's `describe` has, or
// else no text.
#define CLASS_NAME_IF_ANY { { "@name" }, sizeof("@name") - 1, PATH_CLASS_NAME_IF_ANY }
#define PATH(start, ...) { start, { __VA_ARGS__ } }
// clang-format on

// From a frame to a text. If it meets nil, or an object that lacks the ivar or key, the frame gives
// no label.
struct label_path {
	__u32 start; // enum label_start
	struct label_step steps[MAX_PATH_STEPS];
};

struct label_rule {
	// The value is the texts of `parts`, with `separator` between them. After the name of a
	// class that was itself the object, "#" becomes ".".
	char key[12];
	char separator[4];
	struct label_path parts[LABEL_PARTS];

	// Where the frame has an object that no other call has (enum label_start).
	__u8 call;
	bool has_pairs; // in place of `key`, that object is an Array: key, value, key, value
	// The label replaces one that the application has set further out. Without this, the
	// application's keeps the key, and this one is rbloupe_KEY.
	bool replaces_own;
	bool hides_action; // the next frame inside it that `is_action` gives no label
	bool is_action;
};
