#include "client/ctl/symbols/symbols.h"

#include <dwarf.h>
#include <gelf.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/ctl/output/field.h"
#include "client/ctl/output/print.h"
#include "client/ctl/symbols/module.h"

#define NESTING_MAX 128
#define CACHED_FRAMES 4096

/* This lists the function at an address, then each call inlined there, outermost first. */
struct scopes {
    Dwarf_Die dies[NESTING_MAX];
    size_t count;
};

struct location {
    const char *file;
    int64_t line;
};

/* Resolved frames are cached, since the slots of a pool mostly share their stacks. */
static json_t *cache;

/* Walks the units, because clang writes no .debug_aranges for dwarf_addrdie(). */
static bool find_unit(Dwarf *dwarf, Dwarf_Addr address, Dwarf_Die *unit)
{
    Dwarf_CU *cursor = NULL;
    while (dwarf_get_units(dwarf, cursor, &cursor, NULL, NULL, unit, NULL) == 0) {
        if (dwarf_haspc(unit, address) > 0)
            return true;
    }
    return false;
}

static bool is_function_at(Dwarf_Die *die, Dwarf_Addr address)
{
    int tag = dwarf_tag(die);
    if (tag != DW_TAG_subprogram && tag != DW_TAG_inlined_subroutine)
        return false;
    Dwarf_Addr start;
    bool discarded_by_linker = dwarf_lowpc(die, &start) == 0 && start == 0;
    return !discarded_by_linker && dwarf_haspc(die, address) > 0;
}

/* Looks inside every entry: a lambda's code is not within that of the function around it. */
static bool find_scopes(Dwarf_Die *parent, Dwarf_Addr address, int depth, struct scopes *scopes)
{
    Dwarf_Die die;
    if (depth == NESTING_MAX || dwarf_child(parent, &die) != 0)
        return false;
    do {
        bool here = is_function_at(&die, address);
        if (here)
            scopes->dies[scopes->count++] = die;
        if (find_scopes(&die, address, depth + 1, scopes) || here)
            return true;
    } while (dwarf_siblingof(&die, &die) == 0);
    return false;
}

static struct location location_of_address(Dwarf_Die *unit, Dwarf_Addr address)
{
    Dwarf_Line *row = dwarf_getsrc_die(unit, address);
    int line = 0;
    if (!row || dwarf_lineno(row, &line) != 0)
        return (struct location){0};
    return (struct location){dwarf_linesrc(row, NULL, NULL), line};
}

static struct location location_of_call(Dwarf_Die *unit, Dwarf_Die *inlined)
{
    Dwarf_Attribute attribute;
    Dwarf_Word file;
    Dwarf_Word line;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) != 0 ||
        dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line) != 0 ||
        dwarf_getsrcfiles(unit, &files, NULL) != 0)
        return (struct location){0};
    return (struct location){dwarf_filesrc(files, file, NULL, NULL), (int64_t)line};
}

static const char *symbol_at(Elf *elf, GElf_Addr address)
{
    for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) ||
            (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        GElf_Sym symbol;
        for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
            if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF &&
                address - symbol.st_value < symbol.st_size)
                return elf_strptr(elf, header.sh_link, symbol.st_name);
        }
    }
    return NULL;
}

static void set_text(json_t *frame, const char *key, const char *text)
{
    char *escaped = escaped_copy(text, TEXT_CLEAN);
    json_object_set_new(frame, key, json_string(escaped));
    free(escaped);
}

static json_t *add_frame(json_t *frames, json_t *raw, const char *function,
                         struct location location, const char *problem)
{
    json_t *frame = allocated(json_copy(raw));
    if (function)
        set_text(frame, "function", function);
    if (location.file && location.line > 0) {
        set_text(frame, "file", location.file);
        json_object_set_new(frame, "line", json_integer(location.line));
    } else {
        set_text(frame, "unresolved", problem ? problem : "no line information");
    }
    json_array_append(frames, frame);
    json_decref(frame);
    return frame;
}

static json_t *resolve(json_t *raw)
{
    const struct module *module =
        module_find(field_text(raw, "module"), field_text(raw, "build_id"));
    /* Step back into the call, since its return address may be in the next line or function. */
    Dwarf_Addr address = (Dwarf_Addr)field_int(raw, "offset") - 1;
    json_t *frames = allocated(json_array());

    Dwarf_Die unit;
    struct scopes scopes = {.count = 0};
    struct location location = {0};
    if (module->dwarf && find_unit(module->dwarf, address, &unit)) {
        location = location_of_address(&unit, address);
        find_scopes(&unit, address, 0, &scopes);
    }
    for (; scopes.count > 1; scopes.count--) {
        Dwarf_Die *inlined = &scopes.dies[scopes.count - 1];
        /* The library's own frames are never shown, wherever its code ends up. */
        if (!location.file || !strstr(location.file, "poolclient_inline"))
            json_object_set_new(add_frame(frames, raw, dwarf_diename(inlined), location, NULL),
                                "inlined", json_true());
        location = location_of_call(&unit, inlined);
    }
    const char *function = scopes.count ? dwarf_diename(&scopes.dies[0]) : NULL;
    add_frame(frames, raw, function ? function : symbol_at(module->elf, address), location,
              module->problem);
    return frames;
}

static json_t *frames_for(json_t *raw)
{
    if (!cache)
        cache = allocated(json_object());
    struct strbuf key = strbuf_of("%" PRId64 " %s %s", field_int(raw, "offset"),
                                  field_text(raw, "build_id"), field_text(raw, "module"));
    if (!json_object_get(cache, key.text)) {
        if (json_object_size(cache) == CACHED_FRAMES)
            json_object_clear(cache);
        json_object_set_new_nocheck(cache, key.text, resolve(raw));
    }
    return json_object_get(cache, key.text);
}

static void annotate_stack(json_t *actor)
{
    json_t *stack = allocated(json_array());
    field_for_each(raw, actor, "stack") {
        if (json_is_object(raw))
            json_array_extend(stack, frames_for(raw));
    }
    json_object_set_new(actor, "stack", stack);
}

void symbols_annotate(json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        symbols_annotate(json_array_get(value, i));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        symbols_annotate(json_object_iter_value(at));
    if (field_length(value, "stack") > 0)
        annotate_stack(value);
}
