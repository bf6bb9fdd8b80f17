/* `templates` lists the templates, after defining or removing one if it is asked to. */

#include <errno.h>
#include <stdlib.h>

#include "client/ctl/cli/command.h"
#include "client/ctl/output/units.h"
#include "client/ctl/reports/pools.h"
#include "client/ctl/requests/daemon.h"

/* This is one byte more than all templates may have, so that the library refuses a longer file. */
#define READ_AT_MOST (((size_t)64 << 20) + 1)

/* Prints an error and returns NULL on failure. The caller frees the bytes. */
static void *read_bytes(const char *path, size_t *length)
{
    void *bytes = allocated(malloc(READ_AT_MOST));
    FILE *file = fopen(path, "re");
    const char *problem = NULL;
    if (file)
        *length = fread(bytes, 1, READ_AT_MOST, file);
    if (!file || ferror(file))
        problem = strerror(errno);
    else if (*length == 0)
        problem = "it is empty";
    if (file)
        fclose(file);
    if (!problem)
        return bytes;
    print_error("cannot use \"%s\": %s", path, problem);
    free(bytes);
    return NULL;
}

/* Splits a list such as "flash,spark*3" in place. Prints an error on a mistake. */
static bool split_parts(char *list, const char *parts[POOLD_MAX_PARTS + 1])
{
    size_t count = 0;
    for (char *name; (name = strtok_r(list, ", ", &list));) {
        char *end = strchr(name, '*');
        unsigned long times = 1;
        if (end) {
            *end = '\0';
            times = strtoul(end + 1, &end, 10);
        }
        if (times == 0 || times > POOLD_MAX_PARTS - count || (end && *end)) {
            print_error("bad --parts at \"%s\": expected up to %d parts, such as flash,spark*3",
                        name, POOLD_MAX_PARTS);
            return false;
        }
        for (; times > 0; times--)
            parts[count++] = name;
    }
    parts[count] = NULL;
    return true;
}

static int define_with(const struct invocation *call, poold_client *client,
                       const char *const *parts)
{
    const char *path = invocation_value(call, "--file")->text;
    size_t length = 0;
    void *bytes = NULL;
    if (path)
        bytes = read_bytes(path, &length);
    if (path && !bytes)
        return STATUS_FINDINGS;
    poold_template_definition definition = {.size = sizeof definition,
                                            .pool_name = invocation_value(call, "--pool")->text,
                                            .bytes = bytes,
                                            .length = length,
                                            .parts = parts,
                                            .replace = invocation_has(call, "--replace")};
    int error =
        poold_template_define(client, invocation_value(call, "--define")->text, &definition);
    free(bytes);
    return daemon_report_error(error);
}

static int define(const struct invocation *call, poold_client *client)
{
    if (!invocation_has(call, "--file") && !invocation_has(call, "--pool")) {
        print_error("--define needs --file, --pool or both");
        return STATUS_USAGE;
    }
    const struct value *given = invocation_value(call, "--parts");
    char *list = allocated(strdup(given->given ? given->text : ""));
    const char *parts[POOLD_MAX_PARTS + 1];
    int status = STATUS_USAGE;
    if (split_parts(list, parts))
        status = define_with(call, client, parts);
    free(list);
    return status;
}

static int gather(const struct invocation *call, poold_client *client, json_t **result)
{
    const char *defined = invocation_value(call, "--define")->text;
    const char *removed = invocation_value(call, "--remove")->text;
    json_auto_t *stats = NULL;
    int status = STATUS_OK;
    if (removed)
        status = daemon_report_error(poold_template_remove(client, removed));
    else if (defined)
        status = define(call, client);
    if (status == STATUS_OK)
        status = invocation_ask(call, client, &stats);
    if (status == STATUS_OK)
        *result = allocated(json_pack("{s:O?, s:s*, s:s*}", "templates",
                                      json_object_get(stats, "templates"), "defined", defined,
                                      "removed", removed));
    return status;
}

static void show(const struct invocation *call, const json_t *result)
{
    (void)call;
    const json_t *defined = field_find(result, "templates", "name", field_text(result, "defined"));
    if (defined)
        print_line(stdout, "Defined template \"%s\" in pool \"%s\": %s, %s.",
                   field_text(defined, "name"), field_text(defined, "pool"),
                   field_size(defined, "template_bytes").text,
                   field_count(defined, "parts", "part").text);
    else if (field_has(result, "removed"))
        print_line(stdout, "Removed template \"%s\".", field_text(result, "removed"));
    else if (field_length(result, "templates") > 0)
        templates_print(result);
    else
        print_line(stdout, "No templates.");
}

const struct command templates_command = {
    .name = "templates",
    .summary = "List the templates and their use, or define or remove one",
    .details =
        "Templates share their pool's idle slots. BYTES is the template's own size, and MEMORY\n"
        "that of its slots in use. A reload restores the templates of the config file.",
    .parameters = {{"--define", VALUE_TEXT, "NAME",
                    .help = "define a template, from --file, --pool or both"},
                   {"--file", VALUE_TEXT, "FILE", .needs = "--define", .help = "its initial bytes"},
                   {"--pool", VALUE_TEXT, "POOL", .needs = "--define",
                    .help = "its pool; default: the smallest size class that fits"},
                   {"--parts", VALUE_TEXT, "LIST", .needs = "--define",
                    .help = "templates that are acquired with it, such as flash,spark*3"},
                   {"--replace", VALUE_FLAG, .needs = "--define",
                    .help = "replace another definition of that name"},
                   {"--remove", VALUE_TEXT, "NAME", .alone = true, .help = "remove a template"}},
    .examples = {{"templates", "how much is each template used?"},
                 {"templates --define spark --file spark.bin", "slots that start with these bytes"},
                 {"templates --define blast --pool fx --parts 'spark*3'", "an assembly"},
                 {"templates --remove blast", "slots already acquired stay"}},
    .method = "stats",
    .gather = gather,
    .show = show,
};
