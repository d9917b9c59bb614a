/* Calls libaio, and says which copy of it was loaded. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <libaio.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

static int find_libaio(struct dl_phdr_info *library, size_t size, void *found)
{
    const char *name = strrchr(library->dlpi_name, '/');
    (void)size;
    if (name == NULL || strncmp(name, "/libaio.so", strlen("/libaio.so")) != 0)
        return 0;
    *(const char **)found = library->dlpi_name;
    return 1;
}

int main(void)
{
    io_context_t context = 0;
    const char *path = "a static copy";
    int result = io_setup(1, &context);
    dl_iterate_phdr(find_libaio, &path);
    printf("io_setup gave %d (%s) from %s\n", result, strerror(-result), path);
    return 0;
}
