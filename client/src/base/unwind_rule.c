/* The formats are those of DWARF's call frame information, and of "Exception Frames" in the Linux
 * Standard Base. The tables are trusted, like the code that they describe. */
#include "client/src/base/unwind_rule.h"

#include <stdbool.h>
#include <string.h>

#define REMEMBERED_MOST 4

enum {
    FRAME_POINTER = 6,
    STACK_POINTER = 7,
    RETURN_ADDRESS = 16
};
enum {
    UDATA4 = 0x03,
    SDATA4 = 0x0b,
    PC_RELATIVE = 0x10,
    DATA_RELATIVE = 0x30
};
enum {
    CFA_NOP = 0x00,
    CFA_ADVANCE_LOC1 = 0x02,
    CFA_ADVANCE_LOC2 = 0x03,
    CFA_ADVANCE_LOC4 = 0x04,
    CFA_UNDEFINED = 0x07,
    CFA_REMEMBER_STATE = 0x0a,
    CFA_RESTORE_STATE = 0x0b,
    CFA_DEF_CFA = 0x0c,
    CFA_DEF_CFA_REGISTER = 0x0d,
    CFA_DEF_CFA_OFFSET = 0x0e,
    CFA_GNU_ARGS_SIZE = 0x2e,
    /* These have an operand in their low six bits. */
    CFA_ADVANCE_LOC = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
};

/* A register is saved this many words below the caller's stack pointer, or is one of these. */
#define NOT_SAVED 0
#define UNDEFINED UINT64_MAX

struct row {
    uint64_t base, offset;
    uint64_t saved[RETURN_ADDRESS + 1];
};

struct table {
    uintptr_t address; /* from which `row` holds */
    struct row row;
    struct row remembered[REMEMBERED_MOST];
    size_t depth;
};

static uint32_t read_fixed(const uint8_t **at, size_t size)
{
    uint32_t value = 0;
    memcpy(&value, *at, size);
    *at += size;
    return value;
}

static int32_t signed_at(const uint8_t *at)
{
    return (int32_t)read_fixed(&at, 4);
}

static uint64_t read_leb128(const uint8_t **at)
{
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
        uint8_t byte = *(*at)++;
        value |= (uint64_t)(byte & 0x7f) << shift % 64;
        if (byte < 0x80)
            return value;
    }
}

static void set_saved(struct row *row, uint64_t number, uint64_t place)
{
    if (number <= RETURN_ADDRESS)
        row->saved[number] = place;
}

static bool run_instruction(struct table *table, const uint8_t **at)
{
    struct row *row = &table->row;
    uint8_t code = *(*at)++, operand = code & 0x3f;
    switch (code < CFA_ADVANCE_LOC ? code : code - operand) {
    case CFA_NOP:
        return true;
    case CFA_ADVANCE_LOC:
        table->address += operand;
        return true;
    case CFA_ADVANCE_LOC1:
    case CFA_ADVANCE_LOC2:
    case CFA_ADVANCE_LOC4:
        table->address += read_fixed(at, (size_t)1 << (code - CFA_ADVANCE_LOC1));
        return true;
    case CFA_OFFSET: {
        uint64_t place = read_leb128(at);
        set_saved(row, operand, place);
        return place != NOT_SAVED;
    }
    case CFA_RESTORE:
        set_saved(row, operand, NOT_SAVED);
        return true;
    case CFA_UNDEFINED:
        set_saved(row, read_leb128(at), UNDEFINED);
        return true;
    case CFA_REMEMBER_STATE:
        if (table->depth == REMEMBERED_MOST)
            return false;
        table->remembered[table->depth++] = *row;
        return true;
    case CFA_RESTORE_STATE:
        if (table->depth == 0)
            return false;
        *row = table->remembered[--table->depth];
        return true;
    case CFA_DEF_CFA:
        row->base = read_leb128(at);
        row->offset = read_leb128(at);
        return true;
    case CFA_DEF_CFA_REGISTER:
        row->base = read_leb128(at);
        return true;
    case CFA_DEF_CFA_OFFSET:
        row->offset = read_leb128(at);
        return true;
    case CFA_GNU_ARGS_SIZE:
        read_leb128(at);
        return true;
    default:
        return false;
    }
}

/* Runs the instructions of a CIE or an FDE, which follow its augmentation data at `at`. */
static bool run_entry(struct table *table, const uint8_t *entry, const uint8_t *at, uintptr_t until)
{
    const uint8_t *end = entry + 4 + signed_at(entry);
    uint64_t skipped = read_leb128(&at);
    for (at += skipped; at < end && table->address < until;)
        if (!run_instruction(table, &at))
            return false;
    return true;
}

/* Returns the augmentation data of a CIE of the kind that compilers write, or else NULL. */
static const uint8_t *read_cie(const uint8_t *cie)
{
    static const uint8_t factors[] = {1, 0x78 /* -8 */, RETURN_ADDRESS};
    const char *augmentation = (const char *)cie + 9;
    if (cie[8] != 1 || (strcmp(augmentation, "zR") != 0 && strcmp(augmentation, "zPLR") != 0))
        return NULL;
    const uint8_t *at = cie + 9 + strlen(augmentation) + 1;
    if (memcmp(at, factors, sizeof factors) != 0)
        return NULL;
    at += sizeof factors;
    return *at < 0x80 && at[*at] == (PC_RELATIVE | SDATA4) ? at : NULL;
}

/* Returns the last FDE that starts below the address, or NULL. */
static const uint8_t *search_index(const uint8_t *index, uintptr_t address)
{
    static const uint8_t format[] = {1, PC_RELATIVE | SDATA4, UDATA4, DATA_RELATIVE | SDATA4};
    if (memcmp(index, format, sizeof format) != 0)
        return NULL;
    const uint8_t *pairs = index + 12;
    size_t low = 0, high = (uint32_t)signed_at(index + 8);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if ((uintptr_t)index + (uintptr_t)signed_at(pairs + 8 * middle) < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? index + signed_at(pairs + 8 * low - 4) : NULL;
}

static const uint8_t *find_fde(const struct dl_phdr_info *module, uintptr_t address)
{
    for (const ElfW(Phdr) *segment = module->dlpi_phdr;
         segment < module->dlpi_phdr + module->dlpi_phnum; segment++)
        if (segment->p_type == PT_GNU_EH_FRAME)
            // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers
            return search_index((const void *)(module->dlpi_addr + segment->p_vaddr), address);
    return NULL;
}

static struct unwind_rule rule_of(const struct row *row)
{
    if (row->saved[RETURN_ADDRESS] == UNDEFINED)
        return (struct unwind_rule){.kind = UNWIND_OUTERMOST};
    if ((row->base != STACK_POINTER && row->base != FRAME_POINTER) || row->offset > INT32_MAX ||
        row->saved[RETURN_ADDRESS] != 1 || row->saved[STACK_POINTER] != NOT_SAVED ||
        row->saved[FRAME_POINTER] > INT16_MAX / 8)
        return (struct unwind_rule){.kind = UNWIND_UNKNOWN};
    return (struct unwind_rule){
        (int32_t)row->offset, (int16_t)(-8 * (int)row->saved[FRAME_POINTER]),
        row->base == STACK_POINTER ? UNWIND_FROM_STACK_POINTER : UNWIND_FROM_FRAME_POINTER};
}

struct unwind_rule unwind_rule_find(const struct dl_phdr_info *module, uintptr_t return_address)
{
    const struct unwind_rule unknown = {.kind = UNWIND_UNKNOWN};
    /* An FDE has its length, its CIE, its code's start and its code's size, in four bytes each. */
    const uint8_t *fde = find_fde(module, return_address);
    if (!fde || signed_at(fde) < 0)
        return unknown;
    const uint8_t *cie = fde + 4 - signed_at(fde + 4), *common = read_cie(cie);
    struct table table = {.address = (uintptr_t)fde + 8 + (uintptr_t)signed_at(fde + 8)};
    if (!common || return_address - 1 - table.address >= (uint32_t)signed_at(fde + 12) ||
        !run_entry(&table, cie, common, return_address) ||
        !run_entry(&table, fde, fde + 16, return_address))
        return unknown;
    return rule_of(&table.row);
}
