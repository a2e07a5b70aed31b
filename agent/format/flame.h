// Where the frames of a flame graph go.
#pragma once

#include "agent/format/subject.h"

// The stacks merged by method. A frame comes after its parent, and the root is the first.
struct flame_frame {
	uint32_t parent;
	uint32_t method;
	uint32_t row;
	int64_t weights[2]; // by side
	double width; // in pixels, as is the next
	double left;
	double taken; // of its width, by the children that are placed
};

struct flame {
	GArray *frames;
	GPtrArray *shown; // those that are wide enough to see, row by row
};

struct flame flame_lay_out(const struct subject *subject, double left, double width);
void flame_clear(struct flame *flame);

// Of that side's whole, from 0 to 1.
double flame_share(const struct flame *flame, const struct flame_frame *frame, unsigned int side);

typedef struct flame flame_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(flame_t, flame_clear)
