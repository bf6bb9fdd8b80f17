/* Files for tests. Every string returned here, and every folder, lasts until the test ends. */
#pragma once

/* A new, empty, private folder, with a path short enough for a socket inside it. */
char *scratch_folder(void);
/* Writes folder/name and returns its path. */
char *scratch_write(const char *folder, const char *name, const char *text);
/* The whole of any file, with a NUL added. */
char *scratch_read(const char *path);
/* A path in $POOLD_BUILD, such as "poolctl" or "tests/programs/NAME". */
char *build_path(const char *name);
