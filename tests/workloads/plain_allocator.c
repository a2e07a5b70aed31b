// An allocator that rbloupe knows no cheap place in. It passes each call on to glibc.
#include <stddef.h>

// NOLINTBEGIN(*-reserved-identifier): glibc's own names
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
// NOLINTEND(*-reserved-identifier)

void *malloc(size_t size)
{
	return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
	return __libc_calloc(count, size);
}

void *realloc(void *block, size_t size)
{
	return __libc_realloc(block, size);
}
