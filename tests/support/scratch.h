/* These make and read files. Every string and every folder lasts until the test ends. */
#pragma once

/* Makes an empty, private folder, with a path short enough for a socket inside it. */
char *scratch_folder(void);
/* Writes folder/name and returns its path. */
char *scratch_write(const char *folder, const char *name, const char *text);
/* Returns the whole of any file, with a NUL added. */
char *scratch_read(const char *path);
/* Returns a path in $POOLD_BUILD, for a name such as "poolctl" or "tests/programs/NAME". */
char *build_path(const char *name);
