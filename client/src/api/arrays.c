/* Exports the functions of poolclient_array.h, for languages that cannot use a header's. */
#define POOLD_ARRAY_FUNCTION_
#pragma GCC diagnostic ignored "-Wmissing-prototypes" /* the definitions are the declarations */
#include <poolclient_array.h>
