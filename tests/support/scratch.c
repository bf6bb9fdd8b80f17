#include "tests/support/scratch.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/testing.h"

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status;
    (void)type;
    (void)walk;
    return remove(path);
}

static void remove_folder(void *path)
{
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

char *scratch_folder(void)
{
    const char *parent = getenv("TMPDIR");
    if (!parent || parent[0] != '/' || strlen(parent) > 50)
        parent = "/tmp";
    char *path = text_of("%s/poold-test.XXXXXX", parent);
    require(mkdtemp(path));
    return testing_defer(remove_folder, path);
}

char *scratch_write(const char *folder, const char *name, const char *text)
{
    char *path = text_of("%s/%s", folder, name);
    FILE *file = fopen(path, "we");
    require(file);
    int written = fputs(text, file);
    require(fclose(file) == 0 && written >= 0);
    return path;
}

char *scratch_read(const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        FAIL("cannot read %s", path);
    char *text = NULL;
    size_t size = 0;
    FILE *copy = open_memstream(&text, &size);
    require(copy);
    char block[4096];
    while (!feof(file) && !ferror(file))
        fwrite(block, 1, fread(block, 1, sizeof block, file), copy);
    fclose(file);
    require(fclose(copy) == 0);
    return testing_defer(free, text);
}

char *build_path(const char *name)
{
    const char *build = getenv("POOLD_BUILD");
    char *folder = realpath(build ? build : "build", NULL);
    if (!folder)
        FAIL("no build folder: set POOLD_BUILD");
    return text_of("%s/%s", (char *)testing_defer(free, folder), name);
}
